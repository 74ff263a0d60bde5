// Package progress owns what can still arrive: watermarks, panes and windows.
package progress

import (
	"math"
	"slices"
)

// Time is an event time, in microseconds since the Unix epoch; never the wall clock.
// As a watermark, it is the time before which a stream will bring nothing more.
type Time = int64

// The watermarks of a stream that has shown nothing, and of one that has ended.
const (
	Start Time = math.MinInt64
	End   Time = math.MaxInt64
)

// Frontier is the watermark of several streams taken together: the least of theirs.
// A stream that is cut off still counts, as closing a window without it would give a wrong total.
type Frontier struct {
	marks []Time
	low   Time
}

// NewFrontier returns a frontier over n streams that have shown nothing.
func NewFrontier(n int) *Frontier {
	if n == 0 {
		return &Frontier{low: End}
	}
	return &Frontier{marks: slices.Repeat([]Time{Start}, n), low: Start}
}

// Low returns the least watermark.
func (f *Frontier) Low() Time { return f.low }

// Advance raises one stream's watermark and reports whether Low rose. A watermark never falls.
func (f *Frontier) Advance(stream int, to Time) bool {
	from := f.marks[stream]
	if to <= from {
		return false
	}
	f.marks[stream] = to
	if from > f.low {
		return false
	}
	f.low = slices.Min(f.marks)
	return f.low > from
}

// Split tracks the watermark of one split: the largest event time that it has shown, less Delay.
type Split struct {
	Delay     int64 // Microseconds.
	Watermark Time
}

// Observe moves the watermark past each of times in turn. It returns, reusing marks, the watermark
// that each row found if it was behind it and Start if not; or an empty slice if none was behind.
func (s *Split) Observe(marks, times []Time) []Time {
	marks = marks[:0]
	mark := s.Watermark
	for row, t := range times {
		if t < mark {
			for len(marks) < len(times) {
				marks = append(marks, Start)
			}
			marks[row] = mark
		}
		mark = max(mark, t-s.Delay)
	}
	s.Watermark = mark
	return marks
}
