package runtime

import (
	"slices"

	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/progress"
)

// maxGoneSplits is how many finished splits a scan remembers after they have left its source, so
// that one that comes back is not read twice. Beyond it, those gone longest are forgotten.
const maxGoneSplits = 100_000

type savedSplit struct {
	name      string
	watermark progress.Time
	done      int64
	position  []byte
}

func (was savedSplit) write(w *codec.Writer) {
	w.String(was.name)
	w.Int(was.watermark)
	w.Int(was.done)
	w.Bytes(was.position)
}

// save writes where the splits are: all of them, or those that have moved since the last save.
func (s *scan) save(w *codec.Writer, all bool) {
	splits := s.changed
	if all {
		splits = s.splits
		for _, was := range s.gone {
			was.write(w)
		}
	}
	for _, sp := range splits {
		savedSplit{sp.Name(), sp.time.Watermark, sp.done, sp.position}.write(w)
		sp.changed = false
	}
	s.changed = s.changed[:0]
}

// readSplits returns the latest state of each split, in the order of the base record, and the
// index of each name.
func readSplits(saved [][]byte) (splits []savedSplit, index map[string]int, err error) {
	index = map[string]int{}
	for _, data := range slices.Backward(saved) {
		r := codec.NewReader(data)
		for r.Len() > 0 && r.Err() == nil {
			was := savedSplit{name: r.String(), watermark: r.Int(), done: r.Int(), position: slices.Clone(r.Bytes())}
			if i, seen := index[was.name]; seen {
				splits[i] = was
			} else {
				index[was.name], splits = len(splits), append(splits, was)
			}
		}
		if r.Err() != nil {
			return nil, nil, r.Err()
		}
	}
	return splits, index, nil
}

// load puts each split back where it was, given what save wrote, newest first. One that is new
// starts at the watermark already reached, so its rows for closed windows are late.
func (s *scan) load(saved [][]byte) error {
	splits, unseen, err := readSplits(saved)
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
	var added []*split
	for _, sp := range s.splits {
		was := savedSplit{watermark: reached}
		if i, known := unseen[sp.Name()]; known {
			was = splits[i]
			delete(unseen, sp.Name())
			if err := s.resume(sp, was); err != nil {
				return err
			}
		} else {
			added = append(added, sp)
		}
		sp.time.Watermark, sp.done, sp.position = was.watermark, was.done, was.position
		s.task.Stats.Done.Add(sp.done)
		s.frontier.Advance(sp.index, was.watermark)
	}
	for _, was := range splits {
		if _, gone := unseen[was.name]; !gone {
			continue
		}
		if was.watermark != progress.End {
			return s.mismatch("%s is gone from table %q, but the run in this data directory has not read all of it", was.name, s.op.Table.Name).
				WithHint("put it back, or use an empty data directory to start again")
		}
		s.gone = append(s.gone, was)
	}
	if err := s.refuseRenamed(added); err != nil {
		return err
	}
	if len(added) > 0 && reached == progress.End {
		return s.mismatch("%s is new, but the run in this data directory has read table %q to its end", added[0].Name(), s.op.Table.Name).
			WithHint(againHint)
	}
	s.gone = s.gone[max(len(s.gone)-maxGoneSplits, 0):]
	s.watermark = s.frontier.Low()
	return nil
}

func (s *scan) resume(sp *split, was savedSplit) error {
	if was.watermark == progress.End && sp.Size() >= 0 && sp.Size() != was.done {
		return s.mismatch("%s has changed since the run in this data directory read it to its end", sp.Name()).WithHint(againHint)
	}
	if len(was.position) == 0 {
		return nil
	}
	return sp.Resume(was.position) // Also if it has ended, so that a file that was replaced is noticed.
}

// refuseRenamed looks among new splits for one that has been read under another name.
func (s *scan) refuseRenamed(added []*split) error {
	source, ok := s.source.(connector.Identifier)
	if !ok || len(s.gone) == 0 {
		return nil
	}
	type content struct {
		size     int64
		identity string
	}
	names := map[content]string{}
	for _, was := range s.gone {
		if identity := source.IdentityAt(was.position); identity != "" {
			names[content{was.done, identity}] = was.name
		}
	}
	for _, sp := range added {
		if old, found := names[content{sp.Size(), source.IdentityOf(sp.Split)}]; found {
			return s.mismatch("%s has the size and the beginning of %s, which the run in this data directory has read and which is gone; "+
				"if it was renamed, its rows would count twice", sp.Name(), old).
				WithHint("give it its old name, or move it out of the table's path; if it is another file, put %s back for one run", old)
		}
	}
	return nil
}

const againHint = "use an empty data directory to run again over all of the input"

func (s *scan) mismatch(format string, args ...any) *diag.Error {
	return diag.Errorf(s.op.Table.Pos, format, args...)
}
