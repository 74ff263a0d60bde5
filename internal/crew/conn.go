// Package crew carries conversations between the nodes of a site, over core NATS on the store's
// connection. A conversation is ordered, flow-controlled and bounded. Nothing is sent twice: any
// loss, or a few seconds of silence, ends it with an error at both ends.
package crew

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// MaxMessageBytes bounds one message.
	MaxMessageBytes = 1 << 30
	// maxPartBytes bounds the body of a packet, well within the broker's 1 MiB.
	maxPartBytes = 256 << 10
	// windowBytes is the cost of the packets that may be sent and not yet taken by a Receive.
	windowBytes = 2 << 20
	packetCost  = 4 << 10

	beatEvery = time.Second
	// maxSilentBeats counts beats rather than time, so a process that was starved blames nobody.
	maxSilentBeats = 5
)

// ErrClosed is what Send and Receive return after Close.
var ErrClosed = errors.New("the conversation is closed")

// Conn is one end of a conversation. One goroutine may Send while another does Receive.
type Conn struct {
	conn *nats.Conn
	sub  *nats.Subscription
	to   string // The other end's subject.
	peer string // The other end, for messages.

	ctx context.Context // Its cause is why the conversation has ended.
	end context.CancelCauseFunc

	arrived  chan packet // The window keeps it from filling.
	answered chan struct{}
	credited chan struct{} // Holds a token if acknowledged may have risen.
	silence  atomic.Int32

	expected     uint64 // Only the subscription's goroutine uses it.
	spent        uint64 // Only Send uses it.
	acknowledged atomic.Uint64
	taken        atomic.Uint64

	mu       sync.Mutex // Keeps packets in the order of their numbers.
	number   uint64
	reported uint64 // taken, as the other end last heard it.
	buffer   []byte
}

// open subscribes to this end's subject. The caller must go on to run keep.
func open(conn *nats.Conn, from, to, peer string) (*Conn, error) {
	c := &Conn{
		conn: conn, to: to, peer: peer,
		arrived: make(chan packet, windowBytes/packetCost), answered: make(chan struct{}), credited: make(chan struct{}, 1),
	}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	var err error
	if c.sub, err = conn.Subscribe(from, c.handle); err != nil {
		c.end(err)
		return nil, fmt.Errorf("cannot talk to %s: %w", peer, err)
	}
	return c, nil
}

// keep sends beats and listens for the other end's, until the conversation ends.
func (c *Conn) keep() {
	ticker := time.NewTicker(beatEvery)
	defer ticker.Stop()
	for {
		select {
		case <-c.ctx.Done():
			_ = c.sub.Unsubscribe() // It fails only if the connection has closed, which does the same.
			return
		case <-ticker.C:
		}
		if c.silence.Add(1) > maxSilentBeats {
			c.fail(fmt.Errorf("nothing came for %s", maxSilentBeats*beatEvery))
		} else {
			c.publish(kindBeat, nil)
		}
	}
}

func (c *Conn) handle(m *nats.Msg) {
	if len(m.Data) == 0 { // The server's word that nobody listens for calls.
		c.end(fmt.Errorf("%s %w", c.peer, errNoAnswer))
		return
	}
	p, err := parsePacket(m.Data)
	if err == nil && p.number != c.expected {
		err = fmt.Errorf("packet %d came where %d was due", p.number, c.expected)
	}
	if err != nil {
		c.fail(err)
		return
	}
	if c.expected++; c.expected == 1 {
		close(c.answered)
	}
	c.silence.Store(0)
	c.acknowledged.Store(p.taken)
	select {
	case c.credited <- struct{}{}:
	default:
	}
	switch {
	case p.kind == kindEnd && len(p.body) == 0:
		c.end(io.EOF)
	case p.kind == kindEnd:
		c.end(errors.New(string(p.body)))
	case p.kind == kindPart, p.kind == kindLast:
		select {
		case c.arrived <- p:
		default:
			c.fail(errors.New("more came than was allowed"))
		}
	}
}

// publish sends a packet, unless the conversation has ended. A failure ends it.
func (c *Conn) publish(k kind, body []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.publishLocked(k, body)
}

func (c *Conn) publishLocked(k kind, body []byte) {
	if c.ctx.Err() != nil {
		return
	}
	c.reported = c.taken.Load()
	c.buffer = packet{kind: k, number: c.number, taken: c.reported, body: body}.append(c.buffer[:0])
	c.number++
	if err := c.conn.Publish(c.to, c.buffer); err != nil {
		c.end(fmt.Errorf("lost touch with %s: %w", c.peer, err))
	}
}

// finish ends the conversation: with cause at this end, and with text at the other.
func (c *Conn) finish(cause error, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.publishLocked(kindEnd, []byte(text[:min(len(text), maxPartBytes)]))
	c.end(cause)
}

func (c *Conn) fail(why error) {
	c.finish(fmt.Errorf("lost touch with %s: %w", c.peer, why), "the other end lost touch: "+why.Error())
}

// Send copies a message to the other end, and waits while that has too much that it has not taken.
// An error, even of ctx, ends the conversation.
func (c *Conn) Send(ctx context.Context, message []byte) error {
	if len(message) > MaxMessageBytes {
		c.fail(fmt.Errorf("a message has %d bytes, and the limit is %d", len(message), MaxMessageBytes))
	}
	for k := kindPart; k == kindPart; {
		body := message[:min(len(message), maxPartBytes)]
		if message = message[len(body):]; len(message) == 0 {
			k = kindLast
		}
		c.spent += cost(body)
		for c.ctx.Err() == nil && c.spent > c.acknowledged.Load()+windowBytes {
			select {
			case <-c.credited:
			case <-c.ctx.Done():
			case <-ctx.Done():
				c.abandon(ctx)
			}
		}
		if c.ctx.Err() != nil {
			return context.Cause(c.ctx)
		}
		c.publish(k, body)
	}
	return nil
}

// Receive returns the next message, which the caller owns. Those that came before the conversation
// ended come before its error, which is io.EOF if the other end has closed it. An error, even of
// ctx, ends the conversation.
func (c *Conn) Receive(ctx context.Context) ([]byte, error) {
	var parts [][]byte
	for size := 0; ; {
		p, err := c.take(ctx)
		if err != nil {
			return nil, err
		}
		if size += len(p.body); size > MaxMessageBytes {
			c.fail(fmt.Errorf("a message has more than %d bytes", MaxMessageBytes))
			return nil, context.Cause(c.ctx)
		}
		switch {
		case p.kind != kindLast:
			parts = append(parts, p.body)
		case parts == nil:
			return p.body, nil
		default:
			return slices.Concat(append(parts, p.body)...), nil
		}
	}
}

func (c *Conn) take(ctx context.Context) (p packet, err error) {
	select {
	case p = <-c.arrived:
	case <-ctx.Done():
		c.abandon(ctx)
		return p, ctx.Err()
	case <-c.ctx.Done():
		select {
		case p = <-c.arrived:
		default:
			return p, context.Cause(c.ctx)
		}
	}
	taken := c.taken.Add(cost(p.body))
	c.mu.Lock()
	defer c.mu.Unlock()
	if taken >= c.reported+windowBytes/4 {
		c.publishLocked(kindBeat, nil)
	}
	return p, nil
}

func (c *Conn) abandon(ctx context.Context) { c.finish(ctx.Err(), "the other end has given up") }

// Close ends the conversation. The other end still receives what was sent. It may be called again.
func (c *Conn) Close() { c.finish(ErrClosed, "") }
