package runtime

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
)

// reader reads and decodes the splits of one source on several cores, and queues the blocks of each
// split in order. It reads the split that is furthest behind, so that windows close as it goes.
type reader struct {
	live    bool
	newSlot func() *slot
	horizon func() progress.Time // The latest event time that is not in the future.
	notify  func()

	free    chan *slot // Bounds the blocks in flight. A nil slot has not been needed yet.
	queue   chan *slot // In the order in which they were read; perhaps not yet decoded.
	working atomic.Int32

	mu      sync.Mutex
	changed sync.Cond // A cursor is no longer busy, or has moved.
	cursors []*cursor // The splits that have not ended.

	aligning bool // Only the task changes it.
}

// cursor is how far the reader has got in a split, which is ahead of the task.
type cursor struct {
	*split
	busy   bool
	latest progress.Time // The greatest event time so far.
	stride int64         // How far that moved with the last block.
}

// slot is one block on its way to the task.
type slot struct {
	block   connector.Block
	intake  *operator.Intake
	split   *split
	extent  connector.Extent
	err     error // io.EOF at the split's end.
	decoded atomic.Bool
}

// maxLeadBlocks is about how far one split may be read ahead of another. It lets two cores unpack
// two compressed files at once.
const maxLeadBlocks = 4

func (r *reader) start(ctx context.Context, workers int, running *sync.WaitGroup) {
	r.changed.L = &r.mu
	slots := 2*workers + 2
	r.free, r.queue = make(chan *slot, slots), make(chan *slot, slots)
	for range slots {
		r.free <- nil
	}
	context.AfterFunc(ctx, func() { r.update(func() {}) })
	r.working.Store(int32(workers))
	for range workers {
		running.Go(func() {
			for r.readBlock(ctx) {
				r.notify()
			}
			r.working.Add(-1)
			r.notify()
		})
	}
}

// readBlock queues one block, and reports whether there may be more.
func (r *reader) readBlock(ctx context.Context) bool {
	var s *slot
	select {
	case s = <-r.free:
	case <-ctx.Done():
		return false
	}
	c := r.claim(ctx)
	if c == nil {
		r.free <- s
		return false
	}
	if s == nil {
		s = r.newSlot()
	}
	c.waitingSince.Store(time.Now().UnixNano())
	s.extent, s.err = c.Read(ctx, s.block)
	c.waitingSince.Store(0)
	if s.err != nil && ctx.Err() != nil {
		return false
	}
	// Queueing the block before letting go of the split is what keeps its blocks in order.
	failed := s.err != nil
	s.split = c.split
	s.decoded.Store(failed)
	r.queue <- s
	if failed {
		r.update(func() { r.drop(c) })
		return true
	}
	r.update(func() { c.busy = false })

	latest := s.intake.Prepare(s.block.Decode(), r.horizon())
	s.decoded.Store(true)
	r.update(func() {
		if latest > c.latest && c.latest != progress.Start {
			c.stride = latest - c.latest
		}
		c.latest = max(c.latest, latest)
	})
	return true
}

func (r *reader) update(change func()) {
	r.mu.Lock()
	change()
	r.mu.Unlock()
	r.changed.Broadcast()
}

func (r *reader) drop(ended *cursor) {
	for i, c := range r.cursors {
		if c == ended {
			r.cursors = append(r.cursors[:i], r.cursors[i+1:]...)
			return
		}
	}
}

// claim waits for a split to read, and returns nil if there will be none.
func (r *reader) claim(ctx context.Context) *cursor {
	r.mu.Lock()
	defer r.mu.Unlock()
	for ; len(r.cursors) > 0 && ctx.Err() == nil; r.changed.Wait() {
		var last, lastFree *cursor
		for _, c := range r.cursors {
			if last == nil || c.latest < last.latest {
				last = c
			}
			if !c.busy && (lastFree == nil || c.latest < lastFree.latest) {
				lastFree = c
			}
		}
		if lastFree != nil && (r.live && !r.aligning || lastFree.latest <= last.latest+maxLeadBlocks*last.stride) {
			lastFree.busy = true
			return lastFree
		}
	}
	return nil
}

// ended reports whether s marks the end of its split.
func (s *slot) ended() bool { return errors.Is(s.err, io.EOF) }
