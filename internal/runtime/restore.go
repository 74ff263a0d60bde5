package runtime

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/rejects"
)

// saved is what a task's checkpoint says of the things that are opened with it.
type saved struct {
	splits  [][][]byte
	states  [][][]byte // For each holder, newest first.
	sinks   [][]byte   // Nil for a fresh start.
	rejects int64
}

// Restore goes back to the task's last checkpoint, if it has one, and opens its sinks and channels.
func (t *Task) Restore(stores Stores) error {
	t.commits = commits{log: stores.Log, incarnation: uint64(rand.Uint32()), resumed: len(stores.Records) > 0}
	t.wire(stores.Log != nil)
	state, err := t.load(stores.Records)
	if err != nil {
		return fmt.Errorf("cannot read the checkpoint of %q at %s: %w", t.Plan.Name, t.Plan.Site.Name, err)
	}
	for i, s := range t.scans {
		if err := s.load(state.splits[i]); err != nil {
			return err
		}
	}
	for i, s := range t.sinks {
		if err := s.Open(state.sinks[i]); err != nil {
			return err
		}
		s.opened = true
	}
	t.discards.task = t
	if t.discards.file, err = rejects.Open(stores.Rejects, state.rejects); err != nil {
		return err
	}
	for _, s := range t.senders {
		if s.outbox, err = stores.Outbox(s.channel); err != nil {
			return err
		}
	}
	for _, r := range t.receivers {
		if r.inbox, err = stores.Inbox(r.channel, r.position); err != nil {
			return err
		}
	}
	return nil
}

// Resumed reports whether Restore found a checkpoint.
func (t *Task) Resumed() bool { return t.commits.resumed }

func (t *Task) load(records [][]byte) (saved, error) {
	state := saved{states: make([][][]byte, len(t.holders)), sinks: make([][]byte, len(t.sinks))}
	for range t.scans {
		state.splits = append(state.splits, nil)
	}
	for i, record := range slices.Backward(records) {
		r := codec.NewReader(record)
		if version := r.Uint(); r.Err() == nil && version != recordVersion {
			return state, fmt.Errorf("it has format version %d, and this build reads version %d; use a newer headwater", version, recordVersion)
		}
		t.loadChanges(r, &state)
		if i == len(records)-1 {
			t.loadPositions(r, &state)
		}
		if r.Err() != nil {
			return state, r.Err()
		}
	}
	for i, h := range t.holders {
		if err := h.Load(state.states[i]); err != nil {
			return state, err
		}
	}
	return state, nil
}

func (t *Task) loadChanges(r *codec.Reader, state *saved) {
	for i := range t.scans {
		state.splits[i] = append(state.splits[i], r.Bytes())
	}
	for i := range t.holders {
		state.states[i] = append(state.states[i], r.Bytes())
	}
}

func (t *Task) loadPositions(r *codec.Reader, state *saved) {
	t.commits.incarnation = r.Uint()
	for _, counter := range t.counters() {
		counter.Store(r.Int())
	}
	for _, in := range t.receivers {
		in.position, in.sequence, in.incarnation = r.Uint(), r.Uint(), r.Uint()
		for _, e := range in.all {
			e.watermark = r.Int()
		}
	}
	for _, s := range t.senders {
		s.position, s.sequence = r.Uint(), r.Uint()
		for i := range s.watermarks {
			s.watermarks[i] = r.Int()
		}
		for n := r.Uint(); n > 0 && r.Err() == nil; n-- {
			s.pending = append(s.pending, r.Bytes())
		}
	}
	for i := range t.sinks {
		state.sinks[i] = append([]byte{}, r.Bytes()...)
	}
	state.rejects = r.Int()
}

// resume finishes what the last checkpoint left to do, and tells the operators the watermarks that
// their inputs had reached. It then commits, so that no sink is written before a checkpoint says
// where it started.
func (t *Task) resume() error {
	if err := t.handOver(); err != nil {
		return err
	}
	for _, in := range t.inputs {
		for _, e := range in.entries() {
			if err := e.next.Advance(e.watermark); err != nil {
				return err
			}
		}
	}
	if t.commits.log == nil {
		return nil
	}
	return t.commit()
}
