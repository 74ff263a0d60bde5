package operator

import (
	"slices"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/progress"
)

// Gatherer merges what the shards of an operator make of one watermark after another, so that
// windows come in the order of their ends, as they do from one operator.
type Gatherer struct {
	next      Operator
	order     int
	heads     []head
	out       *batch.Batch
	sequence  []uint32
	announced progress.Time // The last watermark given to next.
}

// head is what one shard has given of its answer to the watermark in hand.
type head struct {
	rows     *batch.Batch
	taken    int // Of rows.
	finished bool
	mark     progress.Time
}

// NewGatherer returns a gatherer that feeds next.
func NewGatherer(k Keyed, shards int, next Operator) *Gatherer {
	schema, order := k.Output()
	g := &Gatherer{next: next, order: order, out: batch.New(schema), announced: progress.Start}
	for range shards {
		g.heads = append(g.heads, head{rows: batch.New(schema)})
	}
	return g
}

// Awaited returns the shard to hear from next. Rows and Finish take what that one says.
func (g *Gatherer) Awaited() int {
	return slices.IndexFunc(g.heads, func(h head) bool { return !h.finished && h.taken == h.rows.Len })
}

// Rows takes more output, which fill puts in an empty batch.
func (g *Gatherer) Rows(fill func(*batch.Batch)) error {
	h := &g.heads[g.Awaited()]
	h.rows.Reset()
	h.taken = 0
	fill(h.rows)
	return g.merge()
}

// Finish takes the end of an answer, and the watermark of the shard's output. It reports whether
// all shards have answered, and all of their output has been passed on.
func (g *Gatherer) Finish(mark progress.Time) (all bool, err error) {
	h := &g.heads[g.Awaited()]
	h.finished, h.mark = true, mark
	if err := g.merge(); err != nil || g.Awaited() >= 0 {
		return false, err
	}
	for i := range g.heads {
		g.heads[i].finished, mark = false, min(mark, g.heads[i].mark)
	}
	if err := g.flush(); err != nil {
		return false, err
	}
	if mark <= g.announced {
		return true, nil
	}
	g.announced = mark
	return true, g.next.Advance(mark)
}

// merge passes rows on until it needs more from some shard, or has none left.
func (g *Gatherer) merge() error {
	for g.Awaited() < 0 {
		var first *head
		var least progress.Time
		for i := range g.heads {
			if h := &g.heads[i]; !h.finished && (first == nil || h.rows.Columns[g.order].Ints[h.taken] < least) {
				first, least = h, h.rows.Columns[g.order].Ints[h.taken]
			}
		}
		if first == nil {
			return nil
		}
		g.sequence = batch.Sequence(g.sequence, first.rows.Len)
		rows := g.sequence[first.taken:]
		rows = rows[:within(first.rows.Columns[g.order].Ints, rows, least, least+1)]
		for i, c := range g.out.Columns {
			c.AppendRows(first.rows.Columns[i], rows)
		}
		g.out.Len, first.taken = g.out.Len+len(rows), first.taken+len(rows)
		if err := flushIfFull(g.out, g.flush); err != nil {
			return err
		}
	}
	return nil
}

func (g *Gatherer) flush() error {
	if g.out.Len == 0 {
		return nil
	}
	defer g.out.Reset()
	return g.next.Rows(g.out)
}
