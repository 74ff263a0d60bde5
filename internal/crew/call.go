package crew

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// maxConversations bounds those that one listener serves at once.
	maxConversations = 4096
	// A call that finds no listener is repeated for a while, as the node may be about to listen.
	redialEvery = 50 * time.Millisecond
	redialFor   = 2 * time.Second
)

var errNoAnswer = errors.New("does not answer")

func callSubject(node string) string { return fmt.Sprintf("crew.call.n%x", node) }

// calleeSubject returns the subject of the end that answers, given that of the end that calls.
func calleeSubject(caller string) string { return caller + ".callee" }

// Listen answers the calls to node, each on a goroutine of its own. The context of serve ends with
// the conversation, and the conversation when serve returns; the caller gets its error as text.
// stop ends all conversations, and waits until each serve has returned.
func Listen(conn *nats.Conn, node string, serve func(ctx context.Context, c *Conn, hello []byte) error) (stop func(), err error) {
	l := &listener{conn: conn, serve: serve, serving: map[*Conn]bool{}}
	sub, err := conn.Subscribe(callSubject(node), l.answer)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for the site's other nodes: %w", err)
	}
	return func() {
		_ = sub.Unsubscribe() // It fails only if that has been done, or the connection has closed.
		l.stop()
	}, nil
}

type listener struct {
	conn    *nats.Conn
	serve   func(context.Context, *Conn, []byte) error
	running sync.WaitGroup

	mu      sync.Mutex
	serving map[*Conn]bool // Nil once it has stopped.
}

func (l *listener) answer(m *nats.Msg) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c, err := open(l.conn, calleeSubject(m.Reply), m.Reply, "the calling node")
	if err != nil {
		return // The caller finds out by the silence.
	}
	go c.keep()
	call, err := parsePacket(m.Data)
	switch {
	case err != nil:
		c.fail(err)
	case l.serving == nil:
		c.finish(ErrClosed, stoppingText)
	case len(l.serving) >= maxConversations:
		c.finish(ErrClosed, fmt.Sprintf("it is in %d conversations already", maxConversations))
	default:
		l.serving[c] = true
		c.publish(kindBeat, nil)
		l.running.Go(func() { l.converse(c, call.body) })
	}
}

func (l *listener) converse(c *Conn, hello []byte) {
	if err := l.serve(c.ctx, c, hello); err != nil {
		c.finish(ErrClosed, cmp.Or(err.Error(), "it has failed"))
	}
	c.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.serving, c)
}

const stoppingText = "it is stopping"

func (l *listener) stop() {
	l.mu.Lock()
	for c := range l.serving {
		c.finish(ErrClosed, stoppingText)
	}
	l.serving = nil
	l.mu.Unlock()
	l.running.Wait()
}

// Call starts a conversation with node, which may be this one. ctx bounds only the call; the caller
// must Close the result. An error of the node's serve comes from Receive or Send.
func Call(ctx context.Context, conn *nats.Conn, node string, hello []byte) (*Conn, error) {
	if len(hello) > maxPartBytes {
		return nil, fmt.Errorf("a hello has %d bytes, and the limit is %d", len(hello), maxPartBytes)
	}
	for began := time.Now(); ; {
		c, err := dial(ctx, conn, node, hello)
		if !errors.Is(err, errNoAnswer) || time.Since(began) > redialFor {
			return c, err
		}
		select {
		case <-time.After(redialEvery):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func dial(ctx context.Context, conn *nats.Conn, node string, hello []byte) (*Conn, error) {
	self := "crew.talk." + rand.Text()
	c, err := open(conn, self, calleeSubject(self), "node "+node)
	if err != nil {
		return nil, err
	}
	if err := conn.PublishRequest(callSubject(node), self, packet{kind: kindCall, body: hello}.append(nil)); err != nil {
		c.end(fmt.Errorf("cannot call node %s: %w", node, err))
	}
	go c.keep()
	select {
	case <-c.answered:
	case <-c.ctx.Done():
	case <-ctx.Done():
		c.abandon(ctx)
	}
	select {
	case <-c.answered:
		return c, nil
	default:
		return nil, context.Cause(c.ctx)
	}
}
