package filesystem

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/headwater/headwater/internal/connector"
)

const (
	pipeChunkBytes = 64 << 10 // What a Linux pipe holds by default.
	pipeChunks     = 8        // How many reads a pipe may run ahead; then its writer waits.
	// A read of so many bytes shows that the pipe was full, or nearly.
	fullPipeBytes = 16 << 10

	// A stop gives up on a pump that brings nothing for this long. One with a watch ends by itself,
	// so its limit is generous; one without may be in a call that only the writer can end.
	watchedStopTime = time.Second
	blindStopTime   = 2 * finishTime
)

// pipe is a stream whose open and read calls may block for ever. A goroutine makes them, into
// buffers of its own, so that a caller can give up waiting and keep its block.
type pipe struct {
	full    chan chunk
	empty   chan []byte
	ctx     context.Context
	stop    context.CancelFunc // Abandons the pipe.
	taking  context.Context
	shut    context.CancelCauseFunc // Makes the pump take no more, but pass on what it has.
	ended   chan struct{}           // Closed when the pump has let go of what it opened.
	watch   atomic.Pointer[watch]   // The latest, if the pump has one.
	recode  recoder
	current chunk
	offset  int // How much of current.data is used.
	first   time.Time
	lag     connector.Lag // Of what has been filled since takeLag.

	// The rest concerns a node.
	resumed chan context.Context // The next taking, for a pump that was shut.
	endless fs.FileInfo          // The named pipe, if one writer may follow another.
}

type chunk struct {
	data []byte
	at   time.Time
	held time.Duration // How long the writer had to wait before it.
	err  error         // What follows data.
}

// openPipe starts reading stdin or, if that is nil, the named pipe or device at path.
func openPipe(stdin io.Reader, path string, recode recoder) *pipe {
	p := newPipe(recode)
	p.start(stdin, path)
	return p
}

func newPipe(recode recoder) *pipe {
	p := &pipe{recode: recode, full: make(chan chunk, pipeChunks), empty: make(chan []byte, pipeChunks), ended: make(chan struct{})}
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.taking, p.shut = context.WithCancelCause(p.ctx)
	for range pipeChunks {
		p.empty <- make([]byte, pipeChunkBytes+1) // With room for a line ending.
	}
	return p
}

func (p *pipe) start(stdin io.Reader, path string) {
	in := &tap{raw: stdin, shut: p.taking}
	if p.resumed != nil {
		in.rest = p.rest
	}
	go func() {
		err := p.pump(in, path)
		close(p.ended)
		p.send(chunk{err: err})
	}()
}

func (p *pipe) send(c chunk) {
	select {
	case p.full <- c:
	case <-p.ctx.Done():
	}
}

// close abandons the pipe. It lets the pump end first if it can, so that the next reader of the
// same pipe loses nothing to it.
func (p *pipe) close(named bool) {
	p.stop()
	if !named && p.watch.Load() == nil {
		return
	}
	select {
	case <-p.ended:
	case <-time.After(watchedStopTime):
	}
}

// pump passes chunks on, and returns the error that ends them.
func (p *pipe) pump(in *tap, path string) error {
	if in.raw != nil {
		return p.pass(in, false)
	}
	early := opensEarly(path)
	file, err := openWhenWritten(in.shut, path, early)
	for err == nil {
		opened := file
		shut := sync.OnceValue(opened.Close) // A second Close would not wait for the first.
		keep := context.AfterFunc(p.ctx, func() { _ = shut() })
		if in.raw = opened; p.endless != nil {
			in.look = func() error { return p.checkPath(path) }
		}
		if err = p.pass(in, early); errors.Is(err, io.EOF) && p.endless != nil {
			file, err = p.reopen(in.shut, path)
		}
		keep()
		_ = shut()
	}
	return err
}

// pass passes on the text of one writer.
func (p *pipe) pass(in *tap, needsWatch bool) error {
	if in.watch, in.midLine = newWatch(in.shut, in.raw), false; in.watch != nil {
		defer in.watch.close()
		p.watch.Store(in.watch)
	} else if needsWatch {
		return errors.New("cannot wait for the pipe's writer, as too many files are open")
	}
	text, kind, err := decompress(in)
	if in.lines = kind == plain; p.recode != nil && err == nil {
		text = p.recode(text)
	}
	for midLine := false; err == nil; {
		began := time.Now()
		select {
		case buf := <-p.empty:
			n, held := 0, time.Since(began)
			for n == 0 && err == nil {
				n, err = text.Read(buf[:len(buf)-1])
			}
			if n > 0 {
				midLine = buf[n-1] != '\n'
			}
			if midLine && errors.Is(err, io.EOF) && p.endless != nil { // The next writer starts a line of its own.
				buf[n] = '\n'
				n++
			}
			if n < fullPipeBytes {
				held = 0
			}
			p.send(chunk{data: buf[:n], at: time.Now(), held: held})
		case <-p.ctx.Done():
			return p.ctx.Err()
		}
	}
	if in.stopped {
		return connector.ErrStopped // Whatever a decompressor has made of that.
	}
	return explainRead(err, kind)
}

func isNamedPipe(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&fs.ModeNamedPipe != 0
}

// opensEarly reports whether a watch, unlike a read, waits for the first writer of the pipe at path.
func opensEarly(path string) bool { return runtime.GOOS == "linux" && isNamedPipe(path) }

// openWhenWritten opens a named pipe, which waits for a writer unless early is set. If ctx ends
// first, opening the other end for a moment releases the call.
func openWhenWritten(ctx context.Context, path string, early bool) (*os.File, error) {
	if early {
		return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	}
	opened, released := make(chan struct{}), make(chan struct{})
	keep := context.AfterFunc(ctx, func() {
		defer close(released)
		if !isNamedPipe(path) {
			return
		}
		if other, err := os.OpenFile(path, os.O_RDWR, 0); err == nil {
			<-opened
			other.Close()
		}
	})
	file, err := os.Open(path)
	if close(opened); !keep() {
		<-released
	}
	return file, err
}

// explainRead words the error that ended a stream. io.EOF stays as it is.
func explainRead(err error, kind compression) error {
	_, fromFile := errors.AsType[*fs.PathError](err)
	if err == nil || kind == plain || fromFile || errors.Is(err, io.EOF) {
		return cause(err)
	}
	return explainDamage(err)
}

func (p *pipe) arrived() time.Time { return p.first }

func (p *pipe) takeLag() connector.Lag {
	lag := p.lag
	if p.lag.Held = 0; len(p.full) > 0 || p.offset < len(p.current.data) {
		lag.Left = 1
	}
	return lag
}

func (p *pipe) fill(ctx context.Context, buf []byte, patience time.Duration) (int, error) {
	if connector.Stopping(ctx) {
		p.shut(connector.ErrStopped)
	}
	var deadline time.Time
	n := 0
	for n < len(buf) && p.current.err == nil {
		if p.offset == len(p.current.data) {
			if ok, err := p.advance(ctx, n == 0, time.Until(deadline)); !ok {
				return n, err
			}
			if errors.Is(p.current.err, connector.ErrStopped) && !connector.Stopping(ctx) {
				p.current = chunk{} // That stop was an earlier task's.
			}
			p.lag.Last, p.lag.Held = p.current.at, p.lag.Held+p.current.held
		}
		if n == 0 {
			p.first, deadline = p.current.at, time.Now().Add(patience)
		}
		copied := copy(buf[n:], p.current.data[p.offset:])
		p.offset += copied
		n += copied
	}
	err := p.current.err
	if (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) && connector.Stopping(ctx) {
		err = connector.ErrStopped // The signal that stops this process often ends the writer too.
	}
	return n, err
}

// advance makes the next chunk current, if it comes within the time given or wait is set.
func (p *pipe) advance(ctx context.Context, wait bool, within time.Duration) (bool, error) {
	if p.current.data != nil {
		p.empty <- p.current.data[:pipeChunkBytes+1]
	}
	p.current, p.offset = chunk{}, 0
	var timeout <-chan time.Time
	switch {
	case len(p.full) > 0 || wait:
	case within > 0:
		timeout = time.After(within)
	default:
		return false, nil
	}
	select {
	case p.current = <-p.full:
		return true, nil
	case <-timeout:
		return false, nil
	case <-ctx.Done():
		if !connector.Stopping(ctx) {
			return false, ctx.Err()
		}
		p.current = p.drain()
		return true, nil
	}
}

// drain shuts the tap, and returns the next of the chunks that remain.
func (p *pipe) drain() chunk {
	p.shut(connector.ErrStopped)
	limit := blindStopTime
	if p.watch.Load() != nil {
		limit = watchedStopTime
	}
	select {
	case c := <-p.full:
		return c
	case <-time.After(limit):
		if len(p.full) > 0 {
			return <-p.full
		}
		return chunk{err: connector.ErrStopped}
	}
}
