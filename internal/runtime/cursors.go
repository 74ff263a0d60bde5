package runtime

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"github.com/headwater/headwater/internal/progress"
)

// maxLeadBlocks is about how far one split of a finite source may be read ahead of another. It lets
// two cores unpack two compressed files at once.
const maxLeadBlocks = 4

// cursor is how far the reader has got in a split, which is ahead of the task.
type cursor struct {
	*split
	unpeeked bool          // Its next turn is a peek. Only the worker that has claimed it looks.
	latest   progress.Time // The greatest event time so far.
	stride   int64         // How far that moved with the last block.
	turn     uint64        // Orders those that are level: the lowest goes first.
	heap     *cursorHeap   // The one that it is in, or nil.
	place    int           // Its index there.
	resting  bool          // Whether it is in no heap until it is woken.

	// For shedding. Only the worker that has claimed it looks.
	wait      wait
	sampledAt time.Time
}

// cursors holds the splits that have not ended, and finds the one furthest behind in logarithmic time.
type cursors struct {
	free  cursorHeap
	busy  []*cursor  // At most one for each worker.
	quiet cursorHeap // Until they are woken.
}

func (cs *cursors) empty() bool { return len(cs.free)+len(cs.busy) == 0 }

// take makes the free cursor that is furthest behind busy. It returns nil if there is none, or if
// hold is set and that one leads a quiet one, or a busy one by more than so many of the latter's blocks.
func (cs *cursors) take(hold bool, leadBlocks int64) *cursor {
	if len(cs.free) == 0 {
		return nil
	}
	next := cs.free[0]
	if hold && slices.ContainsFunc(cs.busy, func(c *cursor) bool { return next.latest > c.latest+leadBlocks*c.stride }) {
		return nil
	}
	if hold && len(cs.quiet) > 0 && next.latest > cs.quiet[0].latest {
		return nil
	}
	heap.Pop(&cs.free)
	cs.busy = append(cs.busy, next)
	return next
}

// put makes a new or busy cursor free.
func (cs *cursors) put(c *cursor) {
	cs.drop(c)
	heap.Push(&cs.free, c)
}

// park makes a busy cursor wait to be woken. If it rests, it holds no other back.
func (cs *cursors) park(c *cursor, rests bool) {
	cs.drop(c)
	if c.resting = rests; !rests {
		heap.Push(&cs.quiet, c)
	}
}

// wake makes a cursor free if it is parked, and reports whether it was.
func (cs *cursors) wake(c *cursor) bool {
	if c.heap == &cs.quiet {
		heap.Remove(c.heap, c.place)
	} else if !c.resting {
		return false
	}
	c.resting = false
	cs.put(c)
	return true
}

// drop forgets a busy cursor.
func (cs *cursors) drop(c *cursor) {
	if i := slices.Index(cs.busy, c); i >= 0 {
		cs.busy = slices.Delete(cs.busy, i, i+1)
	}
}

// raise moves a cursor on, wherever it is.
func (cs *cursors) raise(c *cursor, latest progress.Time) {
	c.latest = max(c.latest, latest)
	if c.heap != nil {
		heap.Fix(c.heap, c.place)
	}
}

// cursorHeap orders cursors by event time, then by turn, and then as their splits are listed.
type cursorHeap []*cursor

func (h cursorHeap) Len() int { return len(h) }

func (h cursorHeap) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(h[i].latest, h[j].latest), cmp.Compare(h[i].turn, h[j].turn), h[i].index-h[j].index) < 0
}

func (h cursorHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i, j
}

func (h *cursorHeap) Push(x any) {
	c := x.(*cursor)
	c.heap, c.place, *h = h, len(*h), append(*h, c)
}

func (h *cursorHeap) Pop() any {
	c := (*h)[len(*h)-1]
	c.heap, *h = nil, (*h)[:len(*h)-1]
	return c
}
