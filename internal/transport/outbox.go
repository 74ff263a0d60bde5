package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/headwater/headwater/internal/broker"
)

// maxFreshMessages is how many new messages wait in memory, which spares a shipper that is
// caught up from reading them back.
const maxFreshMessages = 4

// Outbox is the sending end of a channel. One goroutine at a time may call Append.
type Outbox struct {
	channel        Channel
	stream         *broker.Stream
	limit          uint64
	life           lifetime
	failure        chan error
	added, trimmed wakeup
	linked         chan struct{}
	link           func() // Closes linked, once.

	mu       sync.Mutex
	last     point
	released point // The stream keeps this message, so it always knows where it stands.
	fresh    []message
}

// OpenOutbox opens the channel's outbox, and ships what it holds to peer until Close. It is full
// while the frames that the receiver has not released come to limitBytes.
func OpenOutbox(local *broker.Broker, peer *Peer, c Channel, limitBytes int64) (*Outbox, error) {
	o := &Outbox{channel: c, limit: uint64(limitBytes), failure: make(chan error, 1), added: newWakeup(), trimmed: newWakeup()}
	o.linked = make(chan struct{})
	o.link = sync.OnceFunc(func() { close(o.linked) })
	account, err := local.Local()
	if err == nil {
		err = checkLimit(limitBytes)
	}
	if err == nil {
		err = o.open(account)
	}
	if err != nil {
		return nil, c.explain(err)
	}
	o.life = newLifetime()
	o.life.start(account, func() error { return ship(o, peer) }, func(cause error) {
		if !errors.Is(cause, ErrClosed) {
			o.failure <- c.explain(cause)
		}
	})
	return o, nil
}

func (o *Outbox) open(account *broker.Account) (err error) {
	if o.stream, err = account.OpenStream(o.channel.outbox()); err != nil {
		return err
	}
	first, last, err := o.stream.Bounds()
	if err != nil {
		return err
	}
	if first > 1 {
		m, err := load(o.stream, first)
		if err != nil {
			return err
		}
		o.released = m.point
	}
	m, err := load(o.stream, last)
	o.last = m.point
	return err
}

// Append stores frame as the one that follows position after, which is 0 at first, and returns its
// position. It does not keep frame.
//
// It is idempotent: after a crash or an error, repeat the last calls with the same arguments, and
// what is stored or released already is not stored again. A repeat that differs from what the
// outbox still holds is an error.
//
// While the outbox is full it waits, until ctx ends. Otherwise it takes a frame of any size up to
// MaxFrameBytes, so the outbox can exceed its limit by one frame.
func (o *Outbox) Append(ctx context.Context, after uint64, frame []byte) (uint64, error) {
	position, err := o.append(ctx, after, frame)
	if err != nil {
		return 0, o.channel.explain(err)
	}
	return position, nil
}

func (o *Outbox) append(ctx context.Context, after uint64, frame []byte) (uint64, error) {
	if o.life.ctx.Err() != nil {
		return 0, context.Cause(o.life.ctx)
	}
	if len(frame) > MaxFrameBytes {
		return 0, fmt.Errorf("a frame of %d bytes is over the limit of %d MiB", len(frame), MaxFrameBytes>>20)
	}
	last, _ := o.span()
	switch {
	case after > last.seq:
		return 0, fmt.Errorf("the outbox ends at %d but the sender had reached %d, so %w", last.seq, after, broker.ErrDamaged)
	case after == last.seq && last.more:
		return 0, fmt.Errorf("position %d is inside a frame", after)
	case after == last.seq:
		if err := o.awaitRoom(ctx); err != nil {
			return 0, err
		}
	}
	for seq := after + 1; ; seq++ {
		data := frame[:min(len(frame), partBytes)]
		frame = frame[len(data):]
		more := len(frame) > 0
		if seq <= last.seq {
			if err := o.compare(seq, data, more); err != nil {
				return 0, err
			}
		} else {
			m := last.next(data, more)
			if err := o.store(m); err != nil {
				return 0, err
			}
			last = m.point
		}
		if !more {
			return seq, nil
		}
	}
}

func (o *Outbox) span() (last, released point) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.last, o.released
}

func (o *Outbox) awaitRoom(ctx context.Context) error {
	for {
		if last, released := o.span(); last.offset-released.offset < o.limit {
			return nil
		}
		select {
		case <-o.trimmed:
		case <-o.life.ctx.Done():
			return context.Cause(o.life.ctx)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// compare checks a repeated part against the stored one, unless that is gone.
func (o *Outbox) compare(seq uint64, data []byte, more bool) error {
	m, err := load(o.stream, seq)
	if _, released := o.span(); errors.Is(err, broker.ErrMissing) && seq < released.seq {
		return nil
	}
	if err == nil && (m.more != more || !bytes.Equal(m.data, data)) {
		return fmt.Errorf("the frame repeated at position %d differs from the one that was sent", seq)
	}
	return err
}

// store makes m durable before the shipper sees it, so no crash leaves the inbox ahead.
func (o *Outbox) store(m message) error {
	if err := o.stream.Append(m.seq-1, m.encoded); err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.last = m.point
	if len(o.fresh) < maxFreshMessages {
		o.fresh = append(o.fresh, m)
	}
	o.added.signal()
	return nil
}

// take returns message seq for shipping, and forgets the fresh messages up to it.
func (o *Outbox) take(seq uint64) (message, error) {
	var m message
	o.mu.Lock()
	for len(o.fresh) > 0 && o.fresh[0].seq <= seq {
		m, o.fresh[0], o.fresh = o.fresh[0], message{}, o.fresh[1:]
	}
	o.mu.Unlock()
	if m.seq == seq {
		return m, nil
	}
	return load(o.stream, seq)
}

// release trims what the receiver's checkpoint covers.
func (o *Outbox) release(position uint64) error {
	if _, released := o.span(); position <= released.seq {
		return nil
	}
	m, err := load(o.stream, position)
	if err != nil {
		return err
	}
	o.mu.Lock()
	o.released = m.point
	o.mu.Unlock()
	defer o.trimmed.signal()
	return o.stream.TrimBefore(position)
}

// Linked is closed once the outbox has first reached its inbox, so that a frame can leave at once.
func (o *Outbox) Linked() <-chan struct{} { return o.linked }

// Err delivers one error, if shipping fails in a way that retrying cannot mend. Append then fails too.
func (o *Outbox) Err() <-chan error { return o.failure }

// Close stops shipping at once. What has not arrived stays in the outbox for the next OpenOutbox.
func (o *Outbox) Close() { o.life.close() }
