package operator

import "github.com/headwater/headwater/internal/progress"

// Spiller is an aggregate that makes partials, and can part with them before their pane closes.
type Spiller interface {
	// SpillThrough emits the open panes that end at or before end, and goes on with them empty.
	SpillThrough(end progress.Time) error
	// CountArrivals turns on or off the counting of the rows behind each partial.
	CountArrivals(on bool)
	// Arrivals returns that count for each row of the batch that the next operator is being given, or
	// nil while counting is off. A group that takes several rows has 0 in all but the first. No
	// checkpoint holds the counts, so they may be too low, but a group has at least 1.
	Arrivals() []uint32
}

// SpillThrough implements Spiller.
func (a *Aggregate) SpillThrough(end progress.Time) error {
	if len(through(a.panes.sorted(), end)) == 0 {
		return nil
	}
	a.spilled = max(a.spilled, end)
	if err := a.closePanes(end); err != nil {
		return err
	}
	return a.flush()
}

// CountArrivals implements Spiller.
func (a *Aggregate) CountArrivals(on bool) { a.counting = on }

// Arrivals implements Spiller.
func (a *Aggregate) Arrivals() []uint32 {
	if !a.counting || len(a.arrivals) != a.out.Len {
		return nil
	}
	return a.arrivals
}

// count notes one arrival for each of groups.
func (p *pane) count(groups []uint32) {
	p.arrivals = append(p.arrivals, make([]uint32, p.keys.Len()-len(p.arrivals))...)
	arrivals := p.arrivals
	for _, group := range groups {
		arrivals[group]++
	}
}

// appendArrivals appends to dst the count of each of groups.
func (p *pane) appendArrivals(dst, groups []uint32) []uint32 {
	for _, group := range groups {
		n := uint32(1)
		if int(group) < len(p.arrivals) {
			n = max(n, p.arrivals[group])
		}
		dst = append(dst, n)
	}
	return dst
}
