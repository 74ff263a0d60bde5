package operator

import (
	"cmp"
	"slices"
	"sort"

	"github.com/headwater/headwater/internal/aggregate"
	"github.com/headwater/headwater/internal/keys"
	"github.com/headwater/headwater/internal/progress"
)

// paneBytes is about what an empty pane takes, so that many small ones count against the budget.
const paneBytes = 512

// pane holds the groups of one pane. Each has its own table, so closing one frees it whole.
type pane struct {
	end    progress.Time
	keys   *keys.Table
	states []aggregate.State // For each call.
	size   int               // As last measured.

	rows     []uint32 // Those of the batch in hand that belong here.
	arrivals []uint32 // For each group, or for the first few, while the aggregate counts.

	changed changes
	saved   []int // For each call whose state is an aggregate.Set, its position at the last checkpoint.
}

// stateSize returns the bytes of the pane without its book-keeping, which depends on timing.
func (p *pane) stateSize() int {
	size := paneBytes + p.keys.Size()
	for _, state := range p.states {
		size += state.Size()
	}
	return size
}

// measure brings size up to date, and returns by how much it has grown.
func (p *pane) measure() int {
	before := p.size
	p.size = p.stateSize() + 4*(cap(p.rows)+cap(p.arrivals)) + p.changed.size()
	return p.size - before
}

// reset drops every group and keeps the memory.
func (p *pane) reset() {
	p.keys.Reset()
	for _, state := range p.states {
		state.Reset()
	}
	p.changed.reset()
	clear(p.saved)
	p.arrivals = p.arrivals[:0]
}

// trim frees the memory that the groups do not need.
func (p *pane) trim() {
	p.keys.Trim()
	for _, state := range p.states {
		state.Trim()
	}
	p.changed.trim()
	p.rows, p.arrivals = slices.Clone(p.rows), slices.Clone(p.arrivals)
}

// grow makes room for the groups that the key table has gained.
func (p *pane) grow() {
	for _, state := range p.states {
		state.Grow(p.keys.Len())
	}
}

func (p *pane) forgetChanges() {
	p.changed.forget()
	for call, state := range p.states {
		if set, ok := state.(aggregate.Set); ok {
			p.saved[call] = set.Position()
		}
	}
}

// panes is the open panes of one aggregate.
type panes struct {
	*pool
	byEnd    map[progress.Time]*pane
	all      []*pane // In order of their ends, unless shuffled.
	shuffled bool
}

// at returns the pane that ends at end, and opens it if need be.
func (ps *panes) at(end progress.Time) *pane {
	if p := ps.byEnd[end]; p != nil {
		return p
	}
	p := ps.take()
	p.end = end
	ps.shuffled = ps.shuffled || len(ps.all) > 0 && ps.all[len(ps.all)-1].end > end
	ps.byEnd[end], ps.all = p, append(ps.all, p)
	return p
}

// sorted returns the open panes, earliest first.
func (ps *panes) sorted() []*pane {
	if ps.shuffled {
		slices.SortFunc(ps.all, func(a, b *pane) int { return cmp.Compare(a.end, b.end) })
		ps.shuffled = false
	}
	return ps.all
}

// through returns those of some sorted panes that end at or before end.
func through(sorted []*pane, end progress.Time) []*pane {
	return sorted[:sort.Search(len(sorted), func(i int) bool { return sorted[i].end > end })]
}

// dropThrough closes the panes that end at or before end.
func (ps *panes) dropThrough(end progress.Time) {
	for len(ps.sorted()) > 0 && ps.all[0].end <= end {
		p := ps.all[0]
		ps.all[0], ps.all = nil, ps.all[1:]
		delete(ps.byEnd, p.end)
		ps.release(p)
	}
}
