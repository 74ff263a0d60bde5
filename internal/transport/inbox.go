package transport

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/link"
)

// Inbox is the receiving end of a channel. One goroutine at a time may call Next.
type Inbox struct {
	channel Channel
	stream  box
	life    lifetime

	stored                     atomic.Uint64 // The last record.
	arrived, releasing, broken wakeup

	// These belong to Next.
	loaded uint64   // The last record.
	unread []entry  // The rest of that.
	parts  [][]byte // Of a frame that has not all arrived.
	holed  bool     // A record was lost, and the sender has not started over yet.

	mu       sync.Mutex
	read     place  // Of the last frame that Next has returned.
	released uint64 // A position.
	foreign  uint64 // The position at which it was opened, if the stream does not have that.
	// Nothing but broken frames lies between these positions, so releasing one releases the other.
	skipFrom, skipTo uint64

	gap atomic.Bool // Whether ReportGap has something to tell.
}

// OpenInbox opens the channel's inbox, on any node of the hub, before or after the sender starts.
// The sender pauses while it is closed, or the frames that are not released come to limitBytes. Any
// other Inbox of the channel fails.
//
// after is the position that the receiver's checkpoint covers, or 0: reading resumes there, and it
// counts as released. If the stream does not have it, reading starts at the oldest frame.
func OpenInbox(local *broker.Broker, c Channel, after uint64, limitBytes int64) (*Inbox, error) {
	i := &Inbox{channel: c, life: newLifetime(), arrived: newWakeup(), releasing: newWakeup(), broken: newWakeup()}
	if err := i.open(local, after, limitBytes); err != nil {
		i.life.end(err)
		return nil, c.explain(err)
	}
	return i, nil
}

func (i *Inbox) open(local *broker.Broker, after uint64, limitBytes int64) (err error) {
	if err := i.channel.check(limitBytes); err != nil {
		return err
	}
	if i.stream, err = openBox(local, InboxStream(i.channel)); err != nil {
		return err
	}
	d := &desk{inbox: i, limit: uint64(limitBytes)}
	first, err := d.findEnd()
	if err != nil {
		return err
	}
	if err := i.seek(after, first); err != nil {
		return err
	}
	d.reported = i.read
	if d.port, err = link.OpenPort(i.stream.account, i.channel.From, i.channel.ID); err != nil {
		return err
	}
	i.life.start(i.stream.account, d.run, func(error) { d.port.Close() })
	return nil
}

// ReportGap tells of frames that had left the inbox, though they follow the position that it was
// opened at. Call it once the task has committed: one that has been replaced sees such a gap too.
func (i *Inbox) ReportGap() {
	if i.gap.Swap(false) {
		i.stream.lost("frames from site %s that the checkpoint does not cover have left the inbox, and are lost unless the site still has them", i.channel.From)
	}
}

// seek goes to just after a position. first is the stream's first record.
func (i *Inbox) seek(after, first uint64) error {
	if seq := recordOf(after); seq >= first && seq <= i.stored.Load() {
		entries, err := loadFrom(i.stream, after)
		if err != nil {
			return err
		}
		if len(entries) > 0 {
			i.loaded, i.unread, i.read, i.released = seq, entries[1:], entries[0].place, after
			return i.stream.TrimBefore(seq)
		}
	}
	if first > max(recordOf(after), 1) {
		i.gap.Store(true)
		i.meetHole()
	}
	i.foreign, i.loaded = after, first-1
	for len(i.unread) == 0 && i.loaded < i.stored.Load() {
		if err := i.loadNext(); err != nil {
			return err
		}
	}
	if len(i.unread) > 0 {
		i.read.offset = i.unread[0].offset - cost(i.unread[0].data)
	}
	return nil
}

// Next waits for the next frame, and returns it with its position. The caller owns the frame.
// It reads at most 300 KiB ahead, so unread frames wait in the stream. If ctx ends first, no frame is
// lost and Next may be called again.
func (i *Inbox) Next(ctx context.Context) (frame []byte, position uint64, err error) {
	for {
		switch {
		case ctx.Err() != nil:
			return nil, 0, ctx.Err()
		case i.life.ctx.Err() != nil:
			return nil, 0, i.channel.explain(context.Cause(i.life.ctx))
		case len(i.unread) > 0:
			e := i.unread[0]
			if i.unread[0], i.unread = (entry{}), i.unread[1:]; i.collect(e) {
				return i.join(e.place), e.position, nil
			}
		case i.loaded < i.stored.Load():
			if err := i.loadNext(); err != nil {
				i.life.end(err)
			}
		default:
			select {
			case <-i.arrived:
			case <-i.life.ctx.Done():
			case <-ctx.Done():
			}
		}
	}
}

func (i *Inbox) loadNext() (err error) {
	i.loaded++
	if i.unread, err = loadRecord(i.stream, i.loaded); i.stream.skips(err) {
		i.meetHole()
		return nil
	}
	return err
}

// meetHole has the sender send again all that it holds. To keep the order, what the inbox has until
// then is passed over.
func (i *Inbox) meetHole() {
	if !i.holed {
		i.broken.signal()
	}
	i.parts, i.holed = nil, true
}

// collect takes a part, and reports whether that completes a frame.
func (i *Inbox) collect(e entry) bool {
	if i.holed = i.holed && !e.void(); i.holed {
		return false
	}
	if e.first || e.void() {
		i.parts = nil
	}
	if len(i.parts) == MaxFrameBytes/partBytes {
		i.stream.lost("a frame from site %s is dropped, as it is over the limit of %d MiB", i.channel.From, MaxFrameBytes>>20)
		i.parts = nil
	}
	if e.first || len(i.parts) > 0 {
		i.parts = append(i.parts, e.data)
		return !e.sender.more
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.skipFrom, i.skipTo = i.read.position, e.position
	i.releasing.signal()
	return false
}

func (i *Inbox) join(end place) []byte {
	frame := i.parts[0]
	if len(i.parts) > 1 {
		frame = slices.Concat(i.parts...)
	}
	i.parts = nil
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.read = end; i.foreign == end.position {
		i.foreign = 0
	}
	return frame
}

// Release says that the receiver's checkpoint covers a position that Next has returned, so both
// ends can trim up to it. It never blocks, and any goroutine may call it. A receiver must release
// what it has read without waiting for more, since a sender at either limit sends no more.
func (i *Inbox) Release(position uint64) {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch {
	case position == i.foreign:
	case position > i.read.position:
		i.life.end(fmt.Errorf("position %d was released, but only %d has been read", position, i.read.position))
	case position > i.released:
		i.released = position
		i.releasing.signal()
	}
}

// Discard takes the place of Next, and releases all frames until ctx ends or the inbox fails.
func (i *Inbox) Discard(ctx context.Context) {
	i.mu.Lock()
	position := i.read.position
	i.mu.Unlock()
	for err := error(nil); err == nil; _, position, err = i.Next(ctx) {
		i.Release(position)
	}
}

// progress returns the position up to which nothing is needed, and how far Next has come.
func (i *Inbox) progress() (released, readOffset uint64) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.released == i.skipFrom {
		return max(i.released, i.skipTo), i.read.offset
	}
	return i.released, i.read.offset
}

// Close stops the inbox, and makes Next fail.
func (i *Inbox) Close() { i.life.close() }
