package transport

import (
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// releaseInterval is the longest that a release is held back to be merged with later ones.
	releaseInterval = time.Second
	// A release goes at once when 1/urgentShare of the smaller box has been read since the last.
	urgentShare = 4
)

// reporter is an inbox's voice: it trims the inbox, announces releases and answers hellos. An
// announcement is lost only with its connection, and the sender starts each with a hello.
type reporter struct {
	inbox       *Inbox
	conn        *nats.Conn
	limit       uint64
	senderLimit uint64 // 0 until a hello has come.
	reported    point
}

func (r *reporter) run() error {
	ctx := r.inbox.life.ctx
	hellos := make(chan []byte)
	sub, err := r.conn.Subscribe(r.inbox.channel.hellos(), func(m *nats.Msg) {
		select {
		case hellos <- m.Data:
		case <-ctx.Done():
		}
	})
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }() // It fails only once the broker has stopped.
	timer, held := stoppedTimer(), false
	defer timer.Stop()
	for err = r.say(control{kind: kindOpened}); err == nil; {
		select {
		case hello := <-hellos:
			err = r.answer(hello)
		case <-r.inbox.releasing:
			if r.urgent() {
				err = r.announce()
			} else if !held {
				held = true
				timer.Reset(releaseInterval)
			}
		case <-timer.C:
			held, err = false, r.announce()
		case <-ctx.Done():
			return r.announce()
		}
	}
	return err
}

func (r *reporter) urgent() bool {
	limit := r.limit
	if r.senderLimit > 0 {
		limit = min(limit, r.senderLimit)
	}
	return r.inbox.readOffset.Load()-r.reported.offset >= limit/urgentShare
}

// announce trims before it speaks, so the room that the sender hears of is there.
func (r *reporter) announce() error {
	released := r.inbox.released.Load()
	if released == r.reported.seq {
		return nil
	}
	m, err := load(r.inbox.stream, released)
	if err != nil {
		return err
	}
	if err := r.inbox.stream.TrimBefore(released); err != nil {
		return err
	}
	r.reported = m.point
	return r.say(control{kind: kindReleased, released: released})
}

func (r *reporter) answer(encoded []byte) error {
	hello, err := parseControl(encoded)
	if err != nil {
		return fmt.Errorf("cannot read the sender's hello: %w", err)
	}
	r.senderLimit = hello.limit
	_, last, err := r.inbox.stream.Bounds()
	if err != nil {
		return err
	}
	m, err := load(r.inbox.stream, last)
	if err != nil {
		return err
	}
	return r.say(control{kind: kindStatus, released: r.reported.seq, nonce: hello.nonce, limit: r.limit, last: last, sum: uint64(m.sum)})
}

func (r *reporter) say(c control) error {
	return r.conn.Publish(r.inbox.channel.replies(), c.encode())
}
