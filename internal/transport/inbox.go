package transport

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/headwater/headwater/internal/broker"
)

// Inbox is the receiving end of a channel. One goroutine at a time may call Next.
type Inbox struct {
	channel Channel
	stream  *broker.Stream
	life    lifetime

	stored, position, readOffset, released atomic.Uint64
	arrived, releasing                     wakeup

	read  point    // Belongs to Next, as does parts.
	parts [][]byte // Of a frame that has not all arrived.
}

// OpenInbox opens the channel's inbox, before or after the sender starts. after is the position
// that the receiver's checkpoint covers, or 0: reading resumes there, and it counts as released.
// The sender pauses while the frames that are not released come to limitBytes.
func OpenInbox(local *broker.Broker, c Channel, after uint64, limitBytes int64) (*Inbox, error) {
	i := &Inbox{channel: c, life: newLifetime(), arrived: newWakeup(), releasing: newWakeup()}
	if err := i.open(local, after, limitBytes); err != nil {
		i.life.end(err)
		return nil, c.explain(err)
	}
	return i, nil
}

func (i *Inbox) open(local *broker.Broker, after uint64, limitBytes int64) error {
	if err := checkLimit(limitBytes); err != nil {
		return err
	}
	account, err := local.Remote(i.channel.From)
	if err != nil {
		return err
	}
	var unwatch func()
	i.stream, unwatch, err = account.WatchStream(i.channel.inbox(), func(seq uint64) {
		raise(&i.stored, seq)
		i.arrived.signal()
	})
	if err != nil {
		return err
	}
	if err := i.seek(after); err != nil {
		unwatch()
		return err
	}
	r := reporter{inbox: i, conn: account.Conn(), limit: uint64(limitBytes), reported: i.read}
	i.life.start(account, r.run, func(error) { unwatch() })
	return nil
}

func (i *Inbox) seek(after uint64) error {
	first, last, err := i.stream.Bounds()
	switch {
	case err != nil:
		return err
	case after > last:
		return fmt.Errorf("the inbox ends at %d but the receiver had reached %d, so %w", last, after, broker.ErrDamaged)
	case first > max(after, 1):
		return fmt.Errorf("the inbox is trimmed to %d but the receiver resumes at %d, so %w", first, after, broker.ErrDamaged)
	}
	m, err := load(i.stream, after)
	if err != nil {
		return err
	}
	if m.more {
		return fmt.Errorf("position %d is inside a frame", after)
	}
	i.read = m.point
	raise(&i.stored, last)
	i.position.Store(after)
	i.readOffset.Store(m.offset)
	i.released.Store(after)
	return i.stream.TrimBefore(after)
}

// Next waits for the next frame, and returns it with its position. The caller owns the frame.
// It reads nothing ahead, so unread frames wait in the stream. If ctx ends first, no frame is lost
// and Next may be called again.
func (i *Inbox) Next(ctx context.Context) (frame []byte, position uint64, err error) {
	for {
		switch {
		case ctx.Err() != nil:
			return nil, 0, ctx.Err()
		case i.life.ctx.Err() != nil:
			return nil, 0, i.channel.explain(context.Cause(i.life.ctx))
		case i.read.seq == i.stored.Load():
			select {
			case <-i.arrived:
			case <-i.life.ctx.Done():
			case <-ctx.Done():
			}
		default:
			if err := i.readPart(); err != nil {
				i.life.end(err)
			} else if !i.read.more {
				return i.join(), i.read.seq, nil
			}
		}
	}
}

func (i *Inbox) readPart() error {
	m, err := load(i.stream, i.read.seq+1)
	switch {
	case err != nil:
		return err
	case !m.follows(i.read):
		return fmt.Errorf("message %d has the wrong checksum, so %w", m.seq, broker.ErrDamaged)
	case len(i.parts) == MaxFrameBytes/partBytes:
		return fmt.Errorf("the frame at message %d is over the limit of %d MiB", m.seq, MaxFrameBytes>>20)
	}
	i.read, i.parts = m.point, append(i.parts, m.data)
	return nil
}

func (i *Inbox) join() []byte {
	frame := i.parts[0]
	if len(i.parts) > 1 {
		frame = slices.Concat(i.parts...)
	}
	clear(i.parts)
	i.parts = i.parts[:0]
	i.position.Store(i.read.seq)
	i.readOffset.Store(i.read.offset)
	return frame
}

// Release says that the receiver's checkpoint covers a position that Next has returned, so both
// ends can trim up to it. It never blocks, and any goroutine may call it. A receiver must release
// what it has read without waiting for more, since a sender at either limit sends no more.
func (i *Inbox) Release(position uint64) {
	if read := i.position.Load(); position > read {
		i.life.end(fmt.Errorf("position %d was released, but only %d has been read", position, read))
	} else if raise(&i.released, position) {
		i.releasing.signal()
	}
}

// Close stops the inbox, and makes Next fail. The stream goes on taking frames up to its limit.
func (i *Inbox) Close() { i.life.close() }

// raise sets v to n if that is greater, and reports whether it was.
func raise(v *atomic.Uint64, n uint64) bool {
	for old := v.Load(); n > old; old = v.Load() {
		if v.CompareAndSwap(old, n) {
			return true
		}
	}
	return false
}
