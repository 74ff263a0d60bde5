package operator

import (
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/progress"
)

// Advance implements Operator. It emits every pane or window that the watermark has passed.
func (a *Aggregate) Advance(to progress.Time) error {
	if to > a.watermark {
		closeThrough := a.closePanes
		if a.overlapping() {
			closeThrough = a.closeWindows
		}
		if err := closeThrough(to); err != nil {
			return err
		}
		a.watermark = to
		if err := a.flush(); err != nil {
			return err
		}
	}
	if mark := a.outputWatermark(); mark > a.announced {
		a.announced = mark
		return a.Next.Advance(mark)
	}
	return nil
}

// overlapping reports whether the output needs windows that are not simply the panes.
func (a *Aggregate) overlapping() bool {
	return !a.role.MakesPartials && a.op.End < 0 && a.op.Windows.Size != a.op.Windows.Slide
}

// outputWatermark moves only once a pane or window, so that no frame is spent on the steps between.
func (a *Aggregate) outputWatermark() progress.Time {
	switch {
	case a.watermark == progress.Start || a.watermark == progress.End:
		return a.watermark
	case a.role.MakesPartials:
		start, _ := a.op.Windows.PaneOf(a.watermark)
		return start
	default:
		return progress.RowTime(a.op.Windows.NextEnd(a.watermark))
	}
}

// spent returns the end of the last pane that no output will need once the watermark is at mark.
func (a *Aggregate) spent(mark progress.Time) progress.Time {
	if !a.overlapping() || mark == progress.Start || mark == progress.End {
		return mark
	}
	return min(mark, a.op.Windows.StartOf(a.op.Windows.NextEnd(mark)))
}

func (a *Aggregate) closePanes(to progress.Time) error {
	for open := a.panes.sorted(); len(open) > 0 && open[0].end <= to; open = a.panes.sorted() {
		if err := a.emit(open[0], open[0].end); err != nil {
			return err
		}
		a.panes.dropThrough(open[0].end)
	}
	return nil
}

// closeWindows emits the windows that end by to, and jumps over those that hold no pane.
func (a *Aggregate) closeWindows(to progress.Time) error {
	windows := a.op.Windows
	for done := a.watermark; len(a.panes.sorted()) > 0; {
		first := a.panes.all[0].end
		end := windows.NextEnd(max(done, first-1))
		if end > to {
			break
		}
		if start := windows.StartOf(end); first <= start {
			a.dropThrough(start)
			continue
		}
		if err := a.emitWindow(end); err != nil {
			return err
		}
		done = end
	}
	a.dropThrough(a.spent(to))
	return nil
}

// dropThrough closes the panes that end at or before end, and forgets the merges that hold them.
func (a *Aggregate) dropThrough(end progress.Time) {
	a.panes.dropThrough(end)
	a.slider.dropThrough(end)
}

// emitWindow merges the open panes up to end, and emits the result.
func (a *Aggregate) emitWindow(end progress.Time) (err error) {
	if a.op.Windows.Cumulative {
		return a.emitTotal(end)
	}
	parts := through(a.panes.sorted(), end)
	if a.op.Windows.Size/a.op.Windows.Slide >= minOverlap {
		if parts, err = a.slider.cover(parts); err != nil {
			return err
		}
	}
	window := a.slider.take()
	defer a.slider.release(window)
	if err := a.mergePanes(window, parts...); err != nil {
		return err
	}
	return a.emit(window, end)
}

// emit adds the groups of p to the output, as partials or as the results of the window that ends at
// end. Small panes share a batch.
func (a *Aggregate) emit(p *pane, end progress.Time) error {
	all := a.first(p.keys.Len())
	if a.role.MakesPartials {
		return a.export(a.out, p, all, nil, a.flush)
	}
	for groups := range chunks(p, all) {
		a.finish(p, groups, end)
		if err := flushIfFull(a.out, a.flush); err != nil {
			return err
		}
	}
	return nil
}

func (a *Aggregate) finish(p *pane, groups []uint32, end progress.Time) {
	appendBounds(a.out.Columns, a.op.Windows, end, len(groups))
	rest := a.out.Columns[len(graph.WindowColumns):]
	p.keys.AppendKeys(rest[:len(a.op.Keys)], groups)
	for i, state := range p.states {
		known := len(a.sieve.failed)
		state.Finish(groups, rest[len(a.op.Keys)+i], &a.sieve.failed)
		for j := known; j < len(a.sieve.failed); j++ {
			a.sieve.failed[j].Reason = a.op.Calls[i].Text + ": " + a.sieve.failed[j].Reason
		}
	}
	a.out.Len += len(groups)
}

func (a *Aggregate) flush() error {
	if a.out.Len == 0 {
		return nil
	}
	defer func() {
		a.out.Reset()
		a.arrivals = a.arrivals[:0]
	}()
	if len(a.sieve.failed) == 0 {
		return a.Next.Rows(a.out)
	}
	kept, err := a.sieve.reject(a.out, a.Node.Schema, a.Discards)
	if err != nil {
		return err
	}
	return forward(a.Next, a.out, kept, a.kept)
}
