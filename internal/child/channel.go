package child

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
)

const (
	// A message starts with the version, its verb, id, on and number, and the length of its body.
	headerBytes = 1 + 1 + 4 + 4 + 8 + 4
	// maxBodyBytes is that of the largest checkpoint record.
	maxBodyBytes = math.MaxInt32
	bufferBytes  = 64 << 10 // What a pipe holds.
)

// errGone is why a channel ends when the other process has closed it, or died.
var errGone = errors.New("the other process has gone")

// message is a call, a reply or a note. Its verb gives on and number their meanings.
type message struct {
	verb   verb
	id     uint32 // Pairs a reply with its call. It is 0 in a note.
	on     uint32
	number uint64
	body   []byte
}

// channel carries calls both ways between two processes. A large body is copied only by the kernel.
type channel struct {
	// ctx ends with the channel, for a cause. ended is closed once no handler runs any more.
	ctx   context.Context
	end   context.CancelCauseFunc
	ended chan struct{}

	writing sync.Mutex
	out     *bufio.Writer

	mu      sync.Mutex
	lastID  uint32
	waiting map[uint32]chan message       // This end's calls.
	serving map[uint32]context.CancelFunc // The other's.
}

// handler answers a message. Notes come in order, before any later message, and their handler must
// neither wait nor send. An error ends the channel. Each call has a goroutine of its own.
type handler func(ctx context.Context, m message) (message, error)

func newChannel(out io.Writer) *channel {
	c := &channel{
		ended: make(chan struct{}), out: bufio.NewWriterSize(out, bufferBytes),
		waiting: map[uint32]chan message{}, serving: map[uint32]context.CancelFunc{},
	}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	return c
}

// listen handles messages until in ends.
func (c *channel) listen(in io.Reader, handle handler) {
	var handling sync.WaitGroup
	for r := bufio.NewReaderSize(in, bufferBytes); c.ctx.Err() == nil; {
		m, err := readMessage(r, maxBodyBytes)
		if err == nil {
			err = c.dispatch(m, handle, &handling)
		}
		if err != nil {
			c.end(err)
		}
	}
	handling.Wait()
	close(c.ended)
}

func (c *channel) dispatch(m message, handle handler, handling *sync.WaitGroup) error {
	if m.id == 0 {
		_, err := handle.safely(c.ctx, m)
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch m.verb {
	case verbReply, verbRefuse:
		if replied := c.waiting[m.id]; replied != nil {
			delete(c.waiting, m.id)
			replied <- m
		}
	case verbCancel:
		if cancel := c.serving[m.id]; cancel != nil {
			cancel()
		}
	default:
		ctx, cancel := context.WithCancel(c.ctx)
		c.serving[m.id] = cancel
		handling.Go(func() {
			defer cancel()
			reply, err := handle.safely(ctx, m)
			if err != nil {
				reply = refuse(err)
			}
			c.mu.Lock()
			delete(c.serving, m.id)
			c.mu.Unlock()
			reply.id = m.id
			c.send(reply)
		})
	}
	return nil
}

// safely keeps a message that makes no sense from ending the process that gets it.
func (h handler) safely(ctx context.Context, m message) (_ message, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: a message with verb %d: %v", m.verb, cause)
		}
	}()
	return h(ctx, m)
}

func readMessage(r io.Reader, limit uint32) (message, error) {
	var h [headerBytes]byte
	if _, err := io.ReadFull(r, h[:1]); err != nil {
		return message{}, errGone
	}
	if h[0] != version {
		return message{}, fmt.Errorf("a program and its node talk in versions %d and %d; %s", h[0], version, sameRelease)
	}
	if _, err := io.ReadFull(r, h[1:]); err != nil {
		return message{}, errGone
	}
	le := binary.LittleEndian
	size := le.Uint32(h[18:])
	if size > limit {
		return message{}, errTooLarge(int64(size))
	}
	m := message{verb(h[1]), le.Uint32(h[2:]), le.Uint32(h[6:]), le.Uint64(h[10:]), make([]byte, size)}
	if _, err := io.ReadFull(r, m.body); err != nil {
		return message{}, errGone
	}
	return m, nil
}

func errTooLarge(size int64) error {
	return fmt.Errorf("a message between a program and its node has %d bytes, and the limit is %d", size, maxBodyBytes)
}

// send does not keep the body. A failure ends the channel.
func (c *channel) send(m message) {
	if size := int64(len(m.body)); size > maxBodyBytes {
		c.end(errTooLarge(size))
		return
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	le := binary.LittleEndian
	h := le.AppendUint32(append(c.out.AvailableBuffer(), version, byte(m.verb)), m.id)
	_, _ = c.out.Write(le.AppendUint32(le.AppendUint64(le.AppendUint32(h, m.on), m.number), uint32(len(m.body))))
	_, _ = c.out.Write(m.body) // Flush has the error.
	if c.out.Flush() != nil {
		c.end(errGone)
	}
}

// call returns the reply to m. The end of ctx ends the handler's context, and the handler decides what
// comes of that, so that a call behaves as it would within one process.
func (c *channel) call(ctx context.Context, m message) (message, error) {
	replied := make(chan message, 1)
	c.mu.Lock()
	for m.id == 0 || c.waiting[m.id] != nil {
		c.lastID++
		m.id = c.lastID
	}
	c.waiting[m.id] = replied
	c.mu.Unlock()
	c.send(m)
	for cancelled := ctx.Done(); ; {
		select {
		case reply := <-replied:
			return reply, reply.err()
		case <-cancelled:
			cancelled = nil
			c.send(message{verb: verbCancel, id: m.id})
		case <-c.ctx.Done():
			return message{}, context.Cause(c.ctx)
		}
	}
}

// ask is call for what cannot be given up.
func (c *channel) ask(m message) (message, error) { return c.call(context.Background(), m) }
