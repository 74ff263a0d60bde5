package operator

import (
	"slices"

	"github.com/headwater/headwater/internal/progress"
)

const (
	// minOverlap is how many windows must hold each pane before it pays to keep merges of panes.
	minOverlap = 16
	// suffixSpacing is how many times its own size in panes lies between one suffix and the next.
	suffixSpacing = 4
)

// slider keeps merges of the panes of a hopping window, so that the next window costs a few times
// its own size to assemble, amortised, however many panes it has.
//
// It is the Two-Stacks algorithm (Tangwongsan, Hirzel and Schneider, "Low-Latency Sliding-Window
// Aggregation in Worst-Case Constant Time", DEBS 2017): a window is a suffix of the panes up to some
// middle, and all the panes after it. To keep every suffix would multiply memory by the number of
// panes when keys seldom repeat, so they are spaced by their size, and all the merges together are
// at most about 1 + 1/suffixSpacing times as large as the panes.
//
// A pane never changes once a window has held it, so a merge is good until one of its panes closes.
// Merges go from earlier to later, so groups come in the order in which they first appeared.
type slider struct {
	*pool // Of the merges, and of the window itself.
	merge func(dst *pane, parts ...*pane) error

	middle   progress.Time // progress.Start if there are no merges.
	suffixes []*pane       // Longest last. Each has the end of its first pane, and runs through middle.
	back     *pane         // The panes after middle, through its end. It is nil if there are none.
	parts    []*pane       // Scratch.
}

// cover returns a few panes that hold between them what a window's panes hold. The window must be
// later than the last one, and dropThrough must have been told of the panes before it.
func (s *slider) cover(window []*pane) ([]*pane, error) {
	if s.middle == progress.Start {
		if err := s.makeSuffixes(window); err != nil {
			return nil, err
		}
	}
	merged := s.middle
	if s.back != nil {
		merged = s.back.end
	}
	if err := s.extendBack(window[len(through(window, merged)):]); err != nil {
		return nil, err
	}
	clear(s.parts)
	if n := len(s.suffixes); n > 0 {
		longest := s.suffixes[n-1]
		s.parts = append(append(s.parts[:0], through(window, longest.end-1)...), longest)
	} else {
		s.parts = append(s.parts[:0], through(window, s.middle)...)
	}
	if s.back != nil {
		s.parts = append(s.parts, s.back)
	}
	return s.parts, nil
}

// makeSuffixes puts the middle at the end of a window's panes.
func (s *slider) makeSuffixes(window []*pane) error {
	last := len(window) - 1
	s.middle = window[last].end
	shorter, gap := window[last], 0 // The gap is the size of the panes from i up to last.
	for i := last - 1; i >= 0; i-- {
		if gap += window[i].stateSize(); gap < suffixSpacing*shorter.stateSize() {
			continue
		}
		suffix := s.fresh()
		suffix.end = window[i].end
		s.suffixes = append(s.suffixes, suffix)
		if err := s.merge(suffix, append(slices.Clip(window[i:last]), shorter)...); err != nil {
			return err
		}
		shorter, gap, last = suffix, 0, i
	}
	return nil
}

func (s *slider) extendBack(panes []*pane) error {
	if len(panes) == 0 {
		return nil
	}
	if s.back == nil {
		s.back = s.fresh()
	}
	s.back.end = panes[len(panes)-1].end
	return s.merge(s.back, panes...)
}

// dropThrough frees the merges that are of no use without the panes that end at or before end.
func (s *slider) dropThrough(end progress.Time) {
	clear(s.parts)
	for n := len(s.suffixes) - 1; n >= 0 && s.suffixes[n].end <= end; n-- {
		s.free(s.suffixes[n])
		s.suffixes[n], s.suffixes = nil, s.suffixes[:n]
	}
	if s.middle > end {
		return
	}
	if s.back != nil {
		s.free(s.back)
	}
	s.middle, s.back = progress.Start, nil
}
