// Package transport carries opaque frames between sites, in order and exactly once.
//
// A channel is an outbox stream at the sender and an inbox stream at the receiver. A frame is split
// into messages, and a message has the same number in both streams; a frame's position is the
// number of its last message. The sender pushes message n with the condition that the inbox ends at
// n-1, so a repeat or a gap is refused. After any doubt it asks where the inbox ends, and goes on
// from there. Both streams keep a frame until the receiver releases it.
package transport

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/headwater/headwater/internal/broker"
)

// MaxFrameBytes is the size of the largest frame.
const MaxFrameBytes = 64 << 20

// ErrClosed is the cause of a failure on an Inbox, Outbox or Peer that has been closed.
var ErrClosed = errors.New("it has been closed")

// Channel names one ordered flow of frames.
type Channel struct {
	ID       string // Of a-z, 0-9 and '-', and unique in the run. Each message carries it three times.
	From, To string // Sites.
}

func (c Channel) outbox() string { return "o-" + c.ID }
func (c Channel) inbox() string  { return "i-" + c.ID }

// hellos is the subject on which the receiver hears from the sender.
func (c Channel) hellos() string { return "h-" + c.ID }

// replies is the subject of both acknowledgements and statuses, which keeps them in order.
func (c Channel) replies() string { return "r-" + c.ID }

func (c Channel) explain(err error) error {
	return fmt.Errorf("channel %s from %s to %s: %w", c.ID, c.From, c.To, err)
}

func checkLimit(limitBytes int64) error {
	if limitBytes <= 0 {
		return fmt.Errorf("its limit must be positive, not %d bytes", limitBytes)
	}
	return nil
}

// lifetime is the background work of an Inbox or Outbox. The cause of ctx says why it ended.
type lifetime struct {
	ctx   context.Context
	end   context.CancelCauseFunc
	ended chan struct{}
}

func newLifetime() lifetime {
	ctx, end := context.WithCancelCause(context.Background())
	return lifetime{ctx, end, make(chan struct{})}
}

// start runs work until it fails, the broker stops or close is called, and then calls after.
func (l lifetime) start(account *broker.Account, work func() error, after func(cause error)) {
	go func() {
		select {
		case <-account.Done():
			l.end(broker.ErrClosed)
		case <-l.ctx.Done():
		}
	}()
	go func() {
		defer close(l.ended)
		l.end(work())
		after(context.Cause(l.ctx))
	}()
}

func (l lifetime) close() {
	l.end(ErrClosed)
	<-l.ended
}

// wakeup tells one goroutine to look again at some state. Signals that it has not seen yet merge.
type wakeup chan struct{}

func newWakeup() wakeup { return make(wakeup, 1) }

func (w wakeup) signal() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// stoppedTimer returns a timer that waits for Reset.
func stoppedTimer() *time.Timer {
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	return timer
}
