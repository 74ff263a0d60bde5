package runtime

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/rejects"
)

// saved is what a task's checkpoint says of the things that are opened with it.
type saved struct {
	splits  []map[string]savedSplit // For each scan, by name.
	states  [][][]byte              // For each holder, newest first.
	sinks   [][]byte                // Nil for a fresh start.
	rejects int64
}

type savedSplit struct {
	watermark progress.Time
	done      int64
	position  []byte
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
		if err := s.restore(state.splits[i]); err != nil {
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
		state.splits = append(state.splits, map[string]savedSplit{})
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
	for _, splits := range state.splits {
		for n := r.Uint(); n > 0 && r.Err() == nil; n-- {
			name := r.String()
			older := savedSplit{watermark: r.Int(), done: r.Int(), position: r.Bytes()}
			if _, known := splits[name]; !known {
				splits[name] = older
			}
		}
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

// restore puts each split back where it was. One that is new starts at the watermark already
// reached, so its rows for closed windows are late.
func (s *scan) restore(splits map[string]savedSplit) error {
	reached := progress.Start
	if len(splits) > 0 {
		reached = progress.End
	}
	for _, was := range splits {
		reached = min(reached, was.watermark)
	}
	for _, sp := range s.splits {
		was, known := splits[sp.Name()]
		delete(splits, sp.Name())
		if !known && reached == progress.End {
			return s.mismatch("%s is new, but the run in this data directory has read table %q to its end", sp.Name(), s.op.Table.Name).
				WithHint(againHint)
		}
		if !known {
			was.watermark = reached
		}
		if was.watermark == progress.End && sp.Size() >= 0 && sp.Size() != was.done {
			return s.mismatch("%s has changed since the run in this data directory read it to its end", sp.Name()).WithHint(againHint)
		}
		if len(was.position) > 0 { // Also if it has ended, so that a file that was replaced is noticed.
			if err := sp.Resume(was.position); err != nil {
				return err
			}
		}
		sp.time.Watermark, sp.done, sp.position = was.watermark, was.done, slices.Clone(was.position)
		s.task.Stats.Done.Add(sp.done)
		s.frontier.Advance(sp.index, was.watermark)
	}
	for _, name := range slices.Sorted(maps.Keys(splits)) {
		if splits[name].watermark != progress.End {
			return s.mismatch("%s is gone from table %q, but the run in this data directory has not read all of it", name, s.op.Table.Name).
				WithHint("put it back, or use an empty data directory to start again")
		}
	}
	s.watermark = s.frontier.Low()
	return nil
}

const againHint = "use an empty data directory to run again over all of the input"

func (s *scan) mismatch(format string, args ...any) *diag.Error {
	return diag.Errorf(s.op.Table.Pos, format, args...)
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
