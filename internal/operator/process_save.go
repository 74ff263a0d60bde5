package operator

import (
	"fmt"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/usercode"
)

// processVersion is that of what a Process saves, packed keys included.
const processVersion = 1

// What follows a key in a save.
const (
	keyGone   = 0
	keyTimers = 1 // Its timers.
	keyState  = 2 // Its timers and its state.
)

// Save implements Stateful. It writes the times and the counter, the held rows, the keys, and last
// the keys that are gone. Nothing in it depends on the number of instances but the order of keys.
func (p *Process) Save(w *codec.Writer, all bool) {
	w.Uint(processVersion)
	w.Int(p.watermark)
	w.Int(p.latest)
	w.Int(p.position)
	w.Section(func() {
		if p.sorter != nil {
			p.sorter.save(w, all)
		}
	})
	var state []byte
	for _, l := range p.lanes {
		if all {
			l.dirty, l.gone = len(l.all), nil
		}
		for _, k := range l.all[:l.dirty] {
			state = p.saveKey(w, k, state[:0])
		}
		for _, key := range l.gone {
			w.String(key)
			w.Uint(keyGone)
		}
		l.dirty, l.gone = 0, nil
	}
}

// saveKey returns its scratch space.
func (p *Process) saveKey(w *codec.Writer, k *keyed, state []byte) []byte {
	k.saved = true
	w.String(k.key)
	form := uint64(keyState)
	if k.cell.Empty() {
		form = keyTimers
	}
	w.Uint(form)
	w.Uint(uint64(len(k.timers)))
	var before progress.Time
	for _, at := range k.timers {
		w.Int(at - before)
		before = at
	}
	if form == keyState {
		var err error
		if state, err = k.cell.Save(state); err != nil {
			panic(usercode.Fault{Err: fmt.Errorf("%s: cannot save the state of %s: %w", p.Node.Pos, p.title(), err)})
		}
		w.Bytes(state)
	}
	return state
}

// Load implements Stateful. A key is as the newest Save that names it says.
func (p *Process) Load(saved [][]byte) error {
	var rows [][]byte
	gone := map[string]bool{}
	for i, data := range saved {
		r := codec.NewReader(data)
		if version := r.Uint(); version != processVersion {
			r.Failf("the state of %s has version %d, and this build knows only %d", p.title(), version, processVersion)
		}
		watermark, latest, position := r.Int(), r.Int(), r.Int()
		if i == 0 {
			p.watermark, p.latest, p.position = watermark, latest, position
		}
		if rows = append(rows, r.Bytes()); p.sorter == nil && len(rows[i]) > 0 {
			r.Failf("%s takes rows as they come, but its state holds some", p.title())
		}
		for p.watermark != progress.End && r.Len() > 0 {
			p.loadKey(r, gone)
		}
		if r.Err() != nil {
			return r.Err()
		}
	}
	for _, l := range p.lanes {
		l.dirty = 0
	}
	if p.sorter != nil {
		if err := p.sorter.load(rows, p.watermark); err != nil {
			return err
		}
	}
	return p.charge()
}

func (p *Process) loadKey(r *codec.Reader, gone map[string]bool) {
	key, form := r.Bytes(), r.Uint()
	if form == keyGone {
		gone[string(key)] = true
		return
	}
	var timers []progress.Time
	for left, at := r.Uint(), progress.Time(0); left > 0 && r.Err() == nil; left-- {
		step := r.Int()
		if at += step; at < batch.MinTimestamp || at > batch.MaxTimestamp || step <= 0 && len(timers) > 0 {
			r.Failf("a timer is out of range or out of order")
		}
		timers = append(timers, at)
	}
	var state []byte
	if form == keyState {
		state = r.Bytes()
	} else if form != keyTimers {
		r.Failf("a key has the form %d", form)
	}
	l := p.lanes[p.laneOf(key)]
	if r.Err() != nil || gone[string(key)] || l.byKey[string(key)] != nil {
		return
	}
	k, err := l.open(key)
	if err == nil && form == keyState {
		err = k.cell.Load(state)
	}
	if err != nil {
		r.Failf("a key of %s: %v", p.title(), err)
		return
	}
	k.timers, k.saved = timers, true
	k.touched()
	if l.settle(k); k.index < 0 { // Its state was nothing but, say, a map without entries.
		gone[k.key] = true
	}
}
