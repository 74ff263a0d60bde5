package operator

import (
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/progress"
)

// Merger folds partials of any panes into one for each pane and key, once.
type Merger struct{ a *Aggregate }

// NewMerger returns an empty merger, which has a budget of its own, as large as c's.
func NewMerger(c Context, op *graph.Aggregate) *Merger {
	c.Budget = &Budget{Limit: c.Budget.Limit}
	return &Merger{NewAggregate(c, op, Role{TakesPartials: true, MakesPartials: true})}
}

// Add folds in some rows of a batch of partials.
func (m *Merger) Add(b *batch.Batch, rows []uint32) error { return m.a.mergePartials(b, rows) }

// Drain lends the merged partials to take, in the order of their panes.
func (m *Merger) Drain(take func(*batch.Batch) error) error {
	m.a.Next = rowTaker(take)
	return m.a.Advance(progress.End)
}

type rowTaker func(*batch.Batch) error

func (t rowTaker) Rows(b *batch.Batch) error { return t(b) }
func (rowTaker) Advance(progress.Time) error { return nil }
