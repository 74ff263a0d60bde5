package runtime

import (
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/progress"
)

// attendance follows the sites that feed a query's last aggregate.
type attendance struct {
	windows progress.Windows
	// lookBack is how long before its start a window may have rows, as hopping windows feed it.
	lookBack int64
	all      []*attendee // In order of their names.
}

type attendee struct {
	name  string
	feeds []feed
	// passed is the time through which it holds up no window, as of the last update.
	passed progress.Time
	// revised is what passed was when the provisional windows last took account of it.
	revised progress.Time
}

// feed is one way from an entry to the aggregate.
type feed struct {
	*entry
	through []progress.Windows // Those of the aggregates on the way, the last first.

	seen, passed progress.Time // A watermark of the entry, and what that is at the aggregate.
}

func (a *attendance) add(site string, e *entry, through []progress.Windows) {
	i, found := slices.BinarySearchFunc(a.all, site, func(s *attendee, name string) int { return strings.Compare(s.name, name) })
	if !found {
		a.all = slices.Insert(a.all, i, &attendee{name: site, passed: progress.Start, revised: progress.Start})
	}
	a.all[i].feeds = append(a.all[i].feeds, feed{e, through, progress.Start, progress.Start})
}

// update brings passed up to date.
func (s *attendee) update() {
	s.passed = progress.End
	for i := range s.feeds {
		f := &s.feeds[i]
		if f.seen != f.watermark {
			f.seen, f.passed = f.watermark, f.watermark
			for _, windows := range slices.Backward(f.through) {
				if f.passed != progress.End {
					f.passed = progress.RowTime(windows.NextEnd(f.passed))
				}
			}
		}
		s.passed = min(s.passed, f.passed)
	}
}

// missing returns MISSING_SITES() for the window that ends at end: the sites that another version
// counts for some of it and, unless it is final, those that have not passed it.
func (a *attendance) missing(end progress.Time, final bool) string {
	start := a.windows.StartOf(end) - a.lookBack
	elsewhere := func(f feed) bool { return start < f.from || end > f.until }
	var names []string
	for _, s := range a.all {
		if !final && s.passed < end || slices.ContainsFunc(s.feeds, elsewhere) {
			names = append(names, s.name)
		}
	}
	return strings.Join(names, ",")
}

// lookBack returns how long before its start a window of the aggregate last may have rows.
func lookBack(g *graph.Graph, last *graph.Node) int64 {
	overlap := func(w progress.Windows) int64 { return w.Size - w.Slide }
	spans := make([]int64, len(g.Nodes)) // For a row of each node.
	for _, n := range g.Nodes[:last.ID+1] {
		for _, in := range n.Inputs {
			spans[n.ID] = max(spans[n.ID], spans[in.ID])
		}
		// An aggregate with an End takes rows that are in its windows already.
		switch op := n.Op.(type) {
		case *graph.Window:
			spans[n.ID] = min(spans[n.ID]+overlap(op.Windows), progress.MaxSpan)
		case *graph.Aggregate:
			if op.End < 0 {
				spans[n.ID] = min(spans[n.ID]+overlap(op.Windows), progress.MaxSpan)
			}
		}
	}
	return max(spans[last.ID]-overlap(last.Op.(*graph.Aggregate).Windows), 0)
}
