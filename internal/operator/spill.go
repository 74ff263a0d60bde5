package operator

import (
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/progress"
)

// maxCombinedBytes is the state at which a combiner spills unasked.
const maxCombinedBytes = 4 << 20

// combiner is the Front of an aggregate that takes rows. It discards the late ones and turns the
// others into partials, of which one group may make many: so it needs no checkpoint.
type combiner struct{ a *Aggregate }

func newCombiner(c Context, op *graph.Aggregate) combiner {
	return combiner{NewAggregate(c, op, Role{MakesPartials: true})}
}

func (c combiner) Rows(b *batch.Batch) error { return c.someRows(b, c.a.first(b.Len)) }

func (c combiner) someRows(b *batch.Batch, rows []uint32) error {
	if err := c.a.someRows(b, rows); err != nil || c.a.Size() < maxCombinedBytes {
		return err
	}
	return c.Spill()
}

func (c combiner) Advance(to progress.Time) error {
	c.a.watermark = max(c.a.watermark, to)
	return nil
}

func (c combiner) Spill() error {
	if err := c.a.closePanes(progress.End); err != nil {
		return err
	}
	return c.a.flush()
}

// passage is the Front of an operator whose input is items already.
type passage struct{ next Operator }

func (p passage) Rows(b *batch.Batch) error { return p.next.Rows(b) }
func (passage) Advance(progress.Time) error { return nil }
func (passage) Spill() error                { return nil }
