package transport

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/headwater/headwater/internal/broker"
)

const (
	// maxRefusals is how often in a row the inbox may refuse a message before the outbox fails.
	maxRefusals = 10
	// refusalWait is the pause after the second refusal. It grows by as much with each one.
	refusalWait = 200 * time.Millisecond
)

var errSessionLost = errors.New("the connection is lost")

// ship sends an outbox's messages over each of the peer's sessions in turn.
func ship(o *Outbox, peer *Peer) (err error) {
	var current *session
	for {
		if current, err = peer.await(o.life.ctx, current); err != nil {
			return err
		}
		s := shipper{outbox: o, peer: peer, session: current, timer: stoppedTimer()}
		if err := s.run(); !errors.Is(err, errSessionLost) {
			return err
		}
	}
}

// shipper serves one outbox over one session.
//
// It starts out of step, and falls out of step on any refusal or long silence. It then sends
// nothing but a hello. The status that answers it comes after the replies to all earlier messages,
// and puts it in step again at the inbox's end.
type shipper struct {
	outbox  *Outbox
	peer    *Peer
	session *session
	timer   *time.Timer // Runs while a reply is due, or a hello is put off.

	inStep     bool
	nonce      uint64
	refusals   int
	inboxLimit uint64
	acked      point
	flight     []point // Sent after acked.
}

func (s *shipper) run() error {
	ctx, cancel := context.WithCancel(s.outbox.life.ctx)
	defer cancel()
	defer s.timer.Stop()
	replies := make(chan []byte)
	sub, err := s.session.conn.Subscribe(s.outbox.channel.replies(), func(m *nats.Msg) {
		select {
		case replies <- m.Data:
		case <-ctx.Done():
		}
	})
	if err != nil {
		return s.lose()
	}
	defer func() { _ = sub.Unsubscribe() }() // It fails only on a lost session.
	s.fallOutOfStep()
	for err = s.hello(); err == nil; {
		select {
		case reply := <-replies:
			err = s.handle(reply)
		case <-s.outbox.added:
		case <-s.timer.C:
			if s.inStep {
				s.fallOutOfStep()
			}
			err = s.hello()
		case <-s.session.lost:
			return errSessionLost
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if err == nil && s.inStep {
			err = s.send()
		}
	}
	return err
}

// lose ends a session that has failed to take a message, so that the peer opens another.
func (s *shipper) lose() error {
	s.session.conn.Close()
	return errSessionLost
}

func (s *shipper) fallOutOfStep() {
	s.inStep, s.flight, s.nonce = false, nil, uint64(rand.Uint32())
}

func (s *shipper) hello() error {
	s.timer.Reset(s.peer.patience)
	hello := control{kind: kindHello, nonce: s.nonce, limit: s.outbox.limit}
	if s.session.conn.Publish(s.outbox.channel.hellos(), hello.encode()) != nil {
		return s.lose()
	}
	return nil
}

// send fills the window, as far as the inbox has room. Like the outbox, the inbox takes the whole
// of any frame that starts below its limit.
func (s *shipper) send() error {
	last, released := s.outbox.span()
	for len(s.flight) < maxWindowMessages {
		sent := s.acked
		if len(s.flight) > 0 {
			sent = s.flight[len(s.flight)-1]
		}
		if sent.seq == last.seq || sent.offset-s.acked.offset >= s.peer.windowBytes ||
			!sent.more && sent.offset-released.offset >= s.inboxLimit {
			break
		}
		m, err := s.outbox.take(sent.seq + 1)
		if err != nil {
			return err
		}
		if s.session.conn.PublishMsg(&nats.Msg{
			Subject: s.outbox.channel.inbox(),
			Reply:   s.outbox.channel.replies(),
			Header:  nats.Header{jetstream.ExpectedLastSeqHeader: {strconv.FormatUint(sent.seq, 10)}},
			Data:    m.encoded,
		}) != nil {
			return s.lose()
		}
		if s.flight = append(s.flight, m.point); len(s.flight) == 1 {
			s.timer.Reset(s.peer.patience)
		}
	}
	return nil
}

func (s *shipper) handle(reply []byte) error {
	if len(reply) == 0 || reply[0] == '{' { // From the remote broker, not from the receiver.
		return s.handleAck(reply)
	}
	c, err := parseControl(reply)
	switch {
	case err != nil:
		return fmt.Errorf("cannot read the receiver's status: %w", err)
	case c.kind == kindOpened:
		s.fallOutOfStep()
		return s.hello()
	case c.kind == kindStatus && !s.inStep && c.nonce == s.nonce:
		return s.resume(c)
	case s.inStep: // Out of step, the inbox is not known to be ours, and a status is on its way.
		return s.outbox.release(c.released)
	}
	return nil
}

func (s *shipper) handleAck(reply []byte) error {
	if !s.inStep || len(s.flight) == 0 {
		return nil
	}
	var ack struct {
		Seq   uint64              `json:"seq"`
		Error *jetstream.APIError `json:"error"`
	}
	switch {
	case json.Unmarshal(reply, &ack) != nil:
		return s.refused(errors.New("nothing stores its messages"))
	case ack.Error != nil:
		return s.refused(ack.Error)
	case ack.Seq != s.flight[0].seq:
		return s.refused(fmt.Errorf("it stored message %d as %d", s.flight[0].seq, ack.Seq))
	}
	s.acked, s.flight, s.refusals = s.flight[0], s.flight[1:], 0
	if len(s.flight) == 0 {
		s.timer.Stop()
	} else {
		s.timer.Reset(s.peer.patience)
	}
	return nil
}

// refused puts off a hello. One refusal is normal: a lost session's last messages can reach the
// inbox after the next session's hello.
func (s *shipper) refused(cause error) error {
	if s.refusals == maxRefusals {
		return fmt.Errorf("the inbox keeps refusing messages: %w", cause)
	}
	s.fallOutOfStep()
	s.timer.Reset(time.Duration(s.refusals) * refusalWait)
	s.refusals++
	return nil
}

// resume goes on from the inbox's end, if that is a point of this outbox.
func (s *shipper) resume(status control) error {
	last, released := s.outbox.span()
	if status.last > last.seq {
		return fmt.Errorf("the inbox ends at %d, ahead of the outbox at %d, so at the sender %w", status.last, last.seq, broker.ErrDamaged)
	}
	if status.last < released.seq {
		return fmt.Errorf("the inbox ends at %d, behind the outbox's trim at %d, so at the receiver %w", status.last, released.seq, broker.ErrDamaged)
	}
	m, err := s.outbox.take(status.last)
	if err != nil {
		return err
	}
	if uint64(m.sum) != status.sum {
		return fmt.Errorf("up to position %d the inbox holds other frames than the outbox, so at one end %w", status.last, broker.ErrDamaged)
	}
	s.timer.Stop()
	s.inStep, s.acked, s.inboxLimit = true, m.point, status.limit
	s.outbox.link()
	return s.outbox.release(status.released)
}
