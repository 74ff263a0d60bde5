package operator

import (
	"cmp"
	"slices"

	"github.com/headwater/headwater/internal/aggregate"
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/keys"
	"github.com/headwater/headwater/internal/progress"
)

const (
	// maxSparePanes is how many closed panes keep their memory for the next ones to open.
	maxSparePanes = 2
	// paneBytes is about what an empty pane takes, so that many small ones count against the budget.
	paneBytes = 512
)

// PartialSchema returns the columns in which an aggregate's partials travel and are saved: the end
// of the pane, the keys, then the state of each call.
func PartialSchema(op *graph.Aggregate, input batch.Schema) batch.Schema {
	schema := batch.Schema{{Name: "pane", Type: batch.Of(batch.Timestamp)}}
	for _, key := range op.Keys {
		schema = append(schema, input[key])
	}
	for _, call := range op.Calls {
		for _, field := range call.Function.Partial() {
			schema = append(schema, batch.Field{Name: call.Text + "." + field.Name, Type: field.Type})
		}
	}
	return schema
}

// pane holds the groups of one pane. Each has its own table, so closing one frees it whole.
type pane struct {
	end    progress.Time
	keys   *keys.Table
	states []aggregate.State // For each call.
	size   int               // As last measured.

	rows []uint32 // Those of the batch in hand that belong here.

	changed   []uint32 // The groups that have changed since the last checkpoint.
	isChanged []bool
}

// grow makes room for the groups that the key table has gained.
func (p *pane) grow() {
	for _, state := range p.states {
		state.Grow(p.keys.Len())
	}
}

func (p *pane) noteChanges(groups []uint32) {
	p.isChanged = append(p.isChanged, make([]bool, p.keys.Len()-len(p.isChanged))...)
	for _, group := range groups {
		if !p.isChanged[group] {
			p.isChanged[group] = true
			p.changed = append(p.changed, group)
		}
	}
}

func (p *pane) forgetChanges() {
	for _, group := range p.changed {
		p.isChanged[group] = false
	}
	p.changed = p.changed[:0]
}

// panes is the open panes of one aggregate.
type panes struct {
	calls    []graph.Call
	keyTypes []batch.Type
	byEnd    map[progress.Time]*pane
	all      []*pane // In order of their ends, unless shuffled.
	shuffled bool
	spare    []*pane
	size     int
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

// dropThrough closes the panes that end at or before end.
func (ps *panes) dropThrough(end progress.Time) {
	for len(ps.sorted()) > 0 && ps.all[0].end <= end {
		p := ps.all[0]
		ps.all[0], ps.all = nil, ps.all[1:]
		delete(ps.byEnd, p.end)
		ps.release(p)
	}
}

// take returns an empty pane that is not among the open ones.
func (ps *panes) take() *pane {
	if n := len(ps.spare); n > 0 {
		p := ps.spare[n-1]
		ps.spare = ps.spare[:n-1]
		return p
	}
	p := &pane{keys: keys.NewTable(ps.keyTypes)}
	for _, call := range ps.calls {
		p.states = append(p.states, call.Function.NewState())
	}
	return p
}

func (ps *panes) release(p *pane) {
	ps.size -= p.size
	if len(ps.spare) == maxSparePanes {
		return
	}
	p.keys.Reset()
	for _, state := range p.states {
		state.Reset()
	}
	p.size, p.changed, p.isChanged = 0, p.changed[:0], p.isChanged[:0]
	ps.spare = append(ps.spare, p)
}

// measure brings the total size up to date after p has changed.
func (ps *panes) measure(p *pane) {
	size := paneBytes + p.keys.Size() + 4*(cap(p.rows)+cap(p.changed)) + cap(p.isChanged)
	for _, state := range p.states {
		size += state.Size()
	}
	ps.size += size - p.size
	p.size = size
}
