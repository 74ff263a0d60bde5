package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// dialTimeout bounds a PeerConfig.Dial that has no bound of its own.
const dialTimeout = 45 * time.Second

// Session is one connection of a peer. What is sent on it arrives in order, up to some point.
type Session struct {
	ctx      context.Context
	end      context.CancelCauseFunc
	stirred  chan<- struct{} // Tells the peer that an answer is due.
	asker    asker
	answerer answerer
	overdue  time.Time // When the keeper first found the hub so, or zero.

	mu        sync.Mutex
	listeners map[string]*func([]byte)
	dialled   bool
	dialTook  time.Duration
	heard     time.Time
	spoke     time.Time
	waiting   time.Time // Of the first write since the last read, or zero.
}

// Done is closed when the session has ended.
func (s *Session) Done() <-chan struct{} { return s.ctx.Done() }

// Listen gives a channel's notices to notice, which must not block, until stop is called. An empty
// notice says that a request which failed may succeed.
func (s *Session) Listen(channel string, notice func([]byte)) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners[channel] = &notice
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.listeners[channel] == &notice {
			delete(s.listeners, channel)
		}
	}
}

// run dials, calls admitted if the hub admits it, and returns why the session has ended.
func (s *Session) run(c PeerConfig, admitted func()) error {
	began := time.Now()
	ctx, cancel := context.WithTimeout(s.ctx, dialTimeout)
	defer cancel()
	conn, err := c.Dial(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.dialled, s.dialTook = true, time.Since(began)
	s.mu.Unlock()
	context.AfterFunc(s.ctx, func() { conn.Close() }) // Also frees a write that is blocked.
	client, err := join(socket{conn, s}, s.end)
	if err != nil {
		return err
	}
	s.asker.exchange = newExchange(client, "")
	s.end(s.converse(c.Boot, admitted))
	err = disconnected(context.Cause(s.ctx))
	s.asker.out.close(err)
	s.asker.in.close(err)
	s.asker.exchange.close(err)
	s.answerer.close()
	client.Close()
	return context.Cause(s.ctx)
}

func (s *Session) converse(boot string, admitted func()) error {
	if err := receive(s.asker.exchange.conn, s.take); err != nil {
		return err
	}
	began := time.Now()
	reply, err := s.asker.exchange.call(subjectHello, encodeHello(boot)).wait(s.ctx)
	if err != nil {
		return err
	}
	if len(reply) == 0 || reply[0]&takesPieces == 0 {
		s.asker.out.setCoarse()
	}
	s.asker.observe(time.Since(began))
	admitted()
	<-s.ctx.Done()
	return nil
}

// take serves a message from the hub.
func (s *Session) take(m *nats.Msg) {
	channel, isNotice := strings.CutPrefix(m.Subject, subjectChannel)
	switch {
	case m.Subject == subjectAsk:
		s.answerer.take(m.Data, responder(s.asker.exchange.conn, m))
	case isNotice || m.Subject == subjectResume:
		s.mu.Lock()
		defer s.mu.Unlock()
		for name, notice := range s.listeners {
			if name == channel || !isNotice {
				(*notice)(m.Data)
			}
		}
	default:
		s.asker.exchange.settle(m)
	}
}

// socket is a session's connection, and notes when it carries anything.
type socket struct {
	net.Conn
	session *Session
}

func (c socket) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	s := c.session
	if n > 0 {
		s.mu.Lock()
		s.heard, s.waiting = time.Now(), time.Time{}
		s.mu.Unlock()
	}
	if errors.Is(err, io.EOF) {
		s.end(errors.New("the hub has hung up"))
	} else if err != nil {
		s.end(fmt.Errorf("the connection has failed: %w", err))
	}
	return n, err
}

func (c socket) Write(p []byte) (int, error) {
	s := c.session
	s.mu.Lock()
	if s.spoke = time.Now(); s.waiting.IsZero() {
		s.waiting = s.spoke
	}
	s.mu.Unlock()
	signal(s.stirred)
	return c.Conn.Write(p)
}

// Close leaves the connection to the session's end, as closing it may block.
func (c socket) Close() error { return nil }
