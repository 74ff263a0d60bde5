package operator

import (
	"math"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/progress"
)

// Draft works out what open windows of an aggregate would give if no more rows came, and leaves the
// aggregate as it is. It copies the panes of those windows for the length of one Emit.
type Draft struct {
	// Inner holds drafts of the aggregates that feed this one. Their output must lead to Rows.
	Inner []*Draft

	of, copy *Aggregate
}

// NewDraft returns a draft of a, whose output goes to next.
func (a *Aggregate) NewDraft(next Operator) *Draft {
	c, role := a.Context, a.role
	c.Discards, c.Budget, c.Next, role.Checkpointed = Ignore{}, &Budget{Limit: math.MaxInt}, next, false
	return &Draft{of: a, copy: NewAggregate(c, a.op, role)}
}

// Ignore is the Discards of provisional rows. Whatever is still bad in the final ones counts then.
type Ignore struct{}

// Reject implements Discards.
func (Ignore) Reject(*batch.Batch, batch.Schema, int, string) error { return nil }

// Late implements Discards.
func (Ignore) Late(*batch.Batch, batch.Schema, int, string) error { return nil }

// Rows implements Operator.
func (d *Draft) Rows(b *batch.Batch) error { return d.copy.Rows(b) }

// Advance implements Operator. Only Emit makes a draft's output.
func (*Draft) Advance(progress.Time) error { return nil }

// Emit passes on the open windows that end after one time and by another, in order.
// Both times are finite.
func (d *Draft) Emit(after, through progress.Time) error {
	a := d.copy
	if after = max(after, d.of.watermark); after >= through {
		return nil
	}
	defer d.clear()
	a.watermark, a.announced = d.of.watermark, progress.End
	for _, p := range between(d.of.panes.sorted(), a.spent(after), through) {
		if err := a.mergeInto(a.panes.pool, a.panes.at(p.end), p); err != nil {
			return err
		}
	}
	for _, inner := range d.Inner {
		if err := inner.Emit(d.startAfter(after), through); err != nil {
			return err
		}
	}
	a.dropThrough(a.spent(after))
	a.watermark = after
	return a.Advance(through)
}

func (d *Draft) clear() {
	d.copy.dropThrough(progress.End)
	d.copy.panes.shed()
	d.copy.slider.shed()
}

// between returns those of some sorted panes that end after one time and by another.
func between(sorted []*pane, after, end progress.Time) []*pane {
	sorted = through(sorted, end)
	return sorted[len(through(sorted, after)):]
}

// startAfter returns the start of the first window that ends after t.
func (d *Draft) startAfter(t progress.Time) progress.Time {
	if t == progress.Start {
		return t
	}
	return d.of.op.Windows.StartOf(d.of.op.Windows.NextEnd(t))
}

// NextEnd returns the end of the first open window after t that may have rows, or progress.End.
func (d *Draft) NextEnd(t progress.Time) progress.Time {
	if t = max(t, d.of.watermark); t == progress.End {
		return t
	}
	first, ok := d.of.endAfter(t)
	if !ok {
		first = progress.End
	}
	for _, inner := range d.Inner {
		if end := inner.NextEnd(d.startAfter(t)); end != progress.End {
			first = min(first, d.of.op.Windows.NextEnd(max(t, end-1)))
		}
	}
	return first
}

// LastEnd returns the end of the last open window that may have rows, or progress.Start.
func (d *Draft) LastEnd() progress.Time {
	last := progress.Start
	if open := d.of.panes.sorted(); len(open) > 0 {
		last = open[len(open)-1].end
	}
	for _, inner := range d.Inner {
		last = max(last, inner.LastEnd())
	}
	if last == progress.Start || d.of.role.MakesPartials {
		return last
	}
	windows := d.of.op.Windows
	end := windows.NextEnd(last - 1)
	for d.of.overlapping() && d.startAfter(end) < last {
		end = windows.NextEnd(end)
	}
	return end
}
