package runtime

import (
	"container/heap"
	"slices"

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
	place    int           // Its index in the heap, or -1.
}

// cursors holds the splits that have not ended, and finds the one furthest behind in logarithmic time.
type cursors struct {
	free cursorHeap
	busy []*cursor // At most one for each worker.
}

func (cs *cursors) empty() bool { return len(cs.free)+len(cs.busy) == 0 }

// take makes the free cursor that is furthest behind busy. It returns nil if there is none, or if
// hold is set and that one leads a busy one by more than so many of the latter's blocks.
func (cs *cursors) take(hold bool, leadBlocks int64) *cursor {
	if len(cs.free) == 0 {
		return nil
	}
	next := cs.free[0]
	if hold && slices.ContainsFunc(cs.busy, func(c *cursor) bool { return next.latest > c.latest+leadBlocks*c.stride }) {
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

// drop forgets a busy cursor.
func (cs *cursors) drop(c *cursor) {
	if i := slices.Index(cs.busy, c); i >= 0 {
		cs.busy = slices.Delete(cs.busy, i, i+1)
	}
}

// raise moves a cursor on, whether it is free, busy or dropped.
func (cs *cursors) raise(c *cursor, latest progress.Time) {
	c.latest = max(c.latest, latest)
	if c.place >= 0 {
		heap.Fix(&cs.free, c.place)
	}
}

// cursorHeap orders cursors by event time, and then as their splits are listed.
type cursorHeap []*cursor

func (h cursorHeap) Len() int { return len(h) }

func (h cursorHeap) Less(i, j int) bool {
	return h[i].latest < h[j].latest || h[i].latest == h[j].latest && h[i].index < h[j].index
}

func (h cursorHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i, j
}

func (h *cursorHeap) Push(x any) {
	c := x.(*cursor)
	c.place, *h = len(*h), append(*h, c)
}

func (h *cursorHeap) Pop() any {
	c := (*h)[len(*h)-1]
	c.place, *h = -1, (*h)[:len(*h)-1]
	return c
}
