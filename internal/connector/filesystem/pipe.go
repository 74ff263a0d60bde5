package filesystem

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/headwater/headwater/internal/connector"
)

const (
	pipeChunkBytes = 64 << 10 // What a Linux pipe holds by default.
	pipeChunks     = 8        // How many reads a pipe may run ahead; then its writer waits.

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
	stop    context.CancelFunc      // Abandons the pipe.
	shut    context.CancelCauseFunc // Makes the pump take no more, but pass on what it has.
	ended   chan struct{}           // Closed when the pump has let go of what it opened.
	watched atomic.Bool
	current chunk
	offset  int // How much of current.data is used.
	first   time.Time
}

type chunk struct {
	data []byte
	at   time.Time
	err  error // What follows data.
}

// openPipe starts reading stdin or, if that is nil, the named pipe or device at path.
func openPipe(stdin io.Reader, path string) *pipe {
	ctx, stop := context.WithCancel(context.Background())
	taking, shut := context.WithCancelCause(ctx)
	p := &pipe{full: make(chan chunk, pipeChunks), empty: make(chan []byte, pipeChunks), stop: stop, shut: shut, ended: make(chan struct{})}
	for range pipeChunks {
		p.empty <- make([]byte, pipeChunkBytes)
	}
	go func() {
		err := p.pump(ctx, taking, stdin, path)
		close(p.ended)
		select {
		case p.full <- chunk{err: err}:
		case <-ctx.Done():
		}
	}()
	return p
}

// close abandons the pipe. It lets the pump end first if it can, so that the next reader of the
// same pipe loses nothing to it.
func (p *pipe) close(named bool) {
	p.stop()
	if !named && !p.watched.Load() {
		return
	}
	select {
	case <-p.ended:
	case <-time.After(watchedStopTime):
	}
}

// pump passes chunks on, and returns the error that ends them.
func (p *pipe) pump(ctx, taking context.Context, raw io.Reader, path string) error {
	early := raw == nil && opensEarly(path)
	if raw == nil {
		file, err := openWhenWritten(taking, path, early)
		if err != nil {
			return err
		}
		defer file.Close()
		context.AfterFunc(ctx, func() { file.Close() })
		raw = file
	}
	in := &tap{raw: raw, shut: taking, watch: newWatch(taking, raw)}
	if in.watch != nil {
		defer in.watch.close()
		p.watched.Store(true)
	} else if early {
		return errors.New("cannot wait for the pipe's writer, as too many files are open")
	}
	text, kind, err := decompress(in)
	in.lines = kind == plain
	for err == nil {
		select {
		case buf := <-p.empty:
			n := 0
			for n == 0 && err == nil {
				n, err = text.Read(buf)
			}
			p.full <- chunk{data: buf[:n], at: time.Now()} // It has room for every buffer.
		case <-ctx.Done():
			return ctx.Err()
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
		p.empty <- p.current.data[:pipeChunkBytes]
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
	if p.watched.Load() {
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
