package operator

import (
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/progress"
)

// Save implements Stateful. It writes the watermark and then batches of partials. Closed panes need
// no entry, as the watermark says which they are.
func (a *Aggregate) Save(w *codec.Writer, all bool) {
	w.Int(a.watermark)
	a.transit.Reset()
	for _, p := range a.panes.sorted() {
		groups := p.changed
		if all {
			groups = a.first(p.keys.Len())
		}
		for chunk := range chunks(p, groups) {
			a.export(a.transit, p, chunk)
			if a.transit.Len >= maxOutputRows || a.transit.Size() >= maxOutputBytes {
				w.Batch(a.transit)
				a.transit.Reset()
			}
		}
		p.forgetChanges()
	}
	if a.transit.Len > 0 {
		w.Batch(a.transit)
	}
}

// Load implements Stateful. The newest Save that holds a group has all of its state.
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
	return nil
}

// loadPane merges those of the rows in transit whose keys the pane does not have yet.
func (a *Aggregate) loadPane(end progress.Time, rows []uint32) error {
	if end <= a.spent(a.watermark) {
		return nil
	}
	p := a.panes.at(end)
	known := uint32(p.keys.Len())
	var newGroups, newRows []uint32
	for i, group := range a.assign(p, a.keysOf(a.transit), rows) {
		if group >= known {
			newGroups, newRows = append(newGroups, group), append(newRows, rows[i])
		}
	}
	err := a.merge(p, newGroups, a.transit, newRows)
	a.panes.measure(p)
	return err
}
