package filesystem

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"
)

const (
	pipeChunkBytes = 64 << 10 // What a Linux pipe holds by default.
	pipeChunks     = 8        // How many reads a pipe may run ahead; then its writer waits.
)

// pipe is a stream whose open and read calls may block for ever. A goroutine makes them, into
// buffers of its own, so that a caller can give up waiting and keep its block.
type pipe struct {
	full    chan chunk
	empty   chan []byte
	stop    context.CancelFunc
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
	p := &pipe{full: make(chan chunk, pipeChunks), empty: make(chan []byte, pipeChunks), stop: stop}
	for range pipeChunks {
		p.empty <- make([]byte, pipeChunkBytes)
	}
	go func() {
		err := p.pump(ctx, stdin, path)
		select {
		case p.full <- chunk{err: err}:
		case <-ctx.Done():
		}
	}()
	return p
}

// pump passes chunks on, and returns the error that ends them.
func (p *pipe) pump(ctx context.Context, raw io.Reader, path string) error {
	if raw == nil {
		file, err := openWhenWritten(ctx, path)
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { file.Close() })
		raw = file
	}
	text, kind, err := decompress(raw)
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
	return explainRead(err, kind)
}

// openWhenWritten opens a named pipe, which waits for a writer. If ctx ends first, opening the
// other end for a moment releases the call.
func openWhenWritten(ctx context.Context, path string) (*os.File, error) {
	opened := make(chan struct{})
	defer close(opened)
	defer context.AfterFunc(ctx, func() {
		if info, err := os.Stat(path); err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
			return
		}
		if other, err := os.OpenFile(path, os.O_RDWR, 0); err == nil {
			<-opened
			other.Close()
		}
	})()
	return os.Open(path)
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
	return n, p.current.err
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
		return false, ctx.Err()
	}
}
