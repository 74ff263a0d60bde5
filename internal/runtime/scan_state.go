package runtime

import (
	"maps"
	"slices"

	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/progress"
)

type savedSplit struct {
	watermark progress.Time
	done      int64
	position  []byte
}

// save writes where the splits are: all of them, or those that have moved since the last save.
func (s *scan) save(w *codec.Writer, all bool) {
	splits := s.changed
	if all {
		splits = s.splits
	}
	for _, sp := range splits {
		w.String(sp.Name())
		w.Int(sp.time.Watermark)
		w.Int(sp.done)
		w.Bytes(sp.position)
		sp.changed = false
	}
	s.changed = s.changed[:0]
}

func readSplits(saved [][]byte) (map[string]savedSplit, error) {
	splits := map[string]savedSplit{}
	for _, data := range slices.Backward(saved) {
		r := codec.NewReader(data)
		for r.Len() > 0 && r.Err() == nil {
			name := r.String()
			splits[name] = savedSplit{watermark: r.Int(), done: r.Int(), position: r.Bytes()}
		}
		if r.Err() != nil {
			return nil, r.Err()
		}
	}
	return splits, nil
}

// load puts each split back where it was, given what save wrote, newest first.
// One that is new starts at the watermark already
// reached, so its rows for closed windows are late.
func (s *scan) load(saved [][]byte) error {
	splits, err := readSplits(saved)
	if err != nil {
		return err
	}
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
