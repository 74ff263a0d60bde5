package operator

import (
	"slices"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/progress"
)

// minHalvedGroups take about a millisecond to save, which is worth waking another core for.
const minHalvedGroups = 1 << 15

// Save implements Stateful. It writes the watermark and then batches of partials. Closed panes need
// no entry, as the watermark says which they are. After a spill, an empty batch and a time say that
// older saves are void for the panes through that time.
func (a *Aggregate) Save(w *codec.Writer, all bool) {
	w.Int(a.watermark)
	write := func() error {
		w.Batch(a.transit)
		a.transit.Reset()
		return nil
	}
	a.transit.Reset()
	if a.spilled != progress.Start && !all {
		w.Batch(a.transit)
		w.Int(a.spilled)
	}
	a.spilled = progress.Start
	for _, p := range a.panes.sorted() {
		groups, since := a.unsaved(p, all)
		if len(groups) >= minHalvedGroups && a.blank == nil {
			a.saveHalves(w, p, groups)
		} else {
			_ = a.export(a.transit, p, groups, since, write) // It fails only if write does.
		}
		p.forgetChanges()
	}
	if a.transit.Len > 0 {
		w.Batch(a.transit)
	}
}

// unsaved returns the groups of p to save, and the positions from which to save their sets.
func (a *Aggregate) unsaved(p *pane, all bool) (groups []uint32, since []int) {
	switch {
	case all:
		return a.first(p.keys.Len()), nil
	case p.changed.most:
		return a.first(p.keys.Len()), p.saved
	default:
		return p.changed.sorted(), p.saved
	}
}

// saveHalves writes groups that have no sets, on two cores. The input waits meanwhile, so the
// core that decodes it is idle.
func (a *Aggregate) saveHalves(w *codec.Writer, p *pane, groups []uint32) {
	var second codec.Writer
	half, panicked := len(groups)/2, make(chan any, 1)
	go func() {
		defer func() { panicked <- recover() }()
		a.saveGroups(&second, p, groups[half:], len(groups)-half)
	}()
	a.saveGroups(w, p, groups[:half], len(groups))
	if cause := <-panicked; cause != nil {
		panic(cause)
	}
	w.Buf = append(w.Buf, second.Buf...)
}

// saveGroups changes nothing but w, in which it makes room for about so many groups at once.
func (a *Aggregate) saveGroups(w *codec.Writer, p *pane, groups []uint32, room int) {
	b, start := batch.New(PartialSchema(a.op, a.input())), len(w.Buf)
	write := func() error {
		w.Batch(b)
		if room > 0 {
			guess := min((len(w.Buf)-start)/b.Len+2, p.stateSize()/p.keys.Len())
			w.Buf, room = slices.Grow(w.Buf, guess*room), 0
		}
		b.Reset()
		return nil
	}
	if _ = a.export(b, p, groups, nil, write); b.Len > 0 {
		w.Batch(b)
	}
}

// Load implements Stateful. A group's sets are the union of what every Save holds. The rest of its
// state is in the newest Save that holds the group.
func (a *Aggregate) Load(saved [][]byte) error {
	spilled := progress.Start
	for i, data := range saved {
		r, void := codec.NewReader(data), spilled
		load := func(end progress.Time, rows []uint32) error {
			if end <= void {
				return nil
			}
			return a.loadPane(end, rows)
		}
		if mark := r.Int(); i == 0 {
			a.watermark = mark
		}
		for r.Err() == nil && r.Len() > 0 {
			if r.Batch(a.transit); r.Err() != nil {
				break
			}
			if a.transit.Len == 0 {
				spilled = max(spilled, r.Int())
			}
			if err := eachPane(a.transit, a.first(a.transit.Len), load); err != nil {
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
	if a.closed(end) {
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
