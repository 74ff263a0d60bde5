package operator

import (
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/progress"
)

// Save implements Stateful. It writes the watermark and then batches of partials. Closed panes need
// no entry, as the watermark says which they are.
func (a *Aggregate) Save(w *codec.Writer, all bool) {
	w.Int(a.watermark)
	write := func() error {
		w.Batch(a.transit)
		a.transit.Reset()
		return nil
	}
	a.transit.Reset()
	for _, p := range a.panes.sorted() {
		switch { // An export fails only if write does.
		case all:
			_ = a.export(a.transit, p, a.first(p.keys.Len()), nil, write)
		case p.changed.most:
			_ = a.export(a.transit, p, a.first(p.keys.Len()), p.saved, write)
		default:
			for groups := range p.changed.sorted() {
				_ = a.export(a.transit, p, groups, p.saved, write)
			}
		}
		p.forgetChanges()
	}
	if a.transit.Len > 0 {
		w.Batch(a.transit)
	}
}

// Load implements Stateful. A group's sets are the union of what every Save holds. The rest of its
// state is in the newest Save that holds the group.
func (a *Aggregate) Load(saved [][]byte) error {
	for i, data := range saved {
		r := codec.NewReader(data)
		if mark := r.Int(); i == 0 {
			a.watermark = mark
		}
		for r.Err() == nil && r.Len() > 0 {
			if r.Batch(a.transit); r.Err() != nil {
				break
			}
			if err := eachPane(a.transit, a.first(a.transit.Len), a.loadPane); err != nil {
				return err
			}
		}
		if r.Err() != nil {
			return r.Err()
		}
	}
	for _, p := range a.panes.all {
		p.forgetChanges()
	}
	return nil
}

// loadPane merges the sets of some rows in transit, and the other states of those whose keys the
// pane does not have yet.
func (a *Aggregate) loadPane(end progress.Time, rows []uint32) error {
	if end <= a.spent(a.watermark) {
		return nil
	}
	p := a.panes.at(end)
	known := uint32(p.keys.Len())
	groups := a.assign(p, a.keysOf(a.transit), rows)
	var newGroups, newRows []uint32
	for i, group := range groups {
		if group >= known {
			newGroups, newRows = append(newGroups, group), append(newRows, rows[i])
		}
	}
	for call, columns := range a.statesOf(a.transit) {
		groups, rows := groups, rows
		if !isSet(p.states[call]) {
			groups, rows = newGroups, newRows
		}
		if err := p.states[call].Merge(groups, rows, columns); err != nil {
			return err
		}
	}
	return a.panes.charge(p)
}
