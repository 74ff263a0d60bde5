package cell

import (
	"encoding/binary"

	"github.com/headwater/headwater/internal/format/scan"
)

// shape is what lies between the fields of a line: its keys, quotes, delimiters and spaces. Most
// lines of a stream have the same shape, and so the same number of stops. Checking that a line has
// it takes one comparison for each gap between fields, and finds the fields as well.
type shape struct {
	steps  []step
	stops  int   // In one line.
	tokens []int // The steps that a skipped token follows.
	absent []int // The slots that have no field.
}

// step checks a gap, or 32 bytes of a longer one. Vector code relies on its fields' types.
type step struct {
	text, mask [32]byte
	// The text lies at offset from a stop, which is counted from the line feed before the line.
	stop, offset int32
	// Each step writes two halves of the row's spans: where the field before it ends, and where the
	// one after it starts. The first step starts the whole line instead, and the last one ends it.
	halves [2]half
	length uint16
}

// half says that the text's position plus add is a row's index'th 16 bits.
type half struct{ index, add uint16 }

func startOf(slot, add int) half { return half{uint16(2 * slot), uint16(add)} }

func endOf(slot, add int, kind Kind) half {
	return half{uint16(2*slot + 1), NewSpan(0, add, kind).end}
}

// learn takes the shape of the table's next row, which has been placed. A line has no shape if a
// field holds a stop or a gap holds none; nor if it has one field, as a blank line would match it.
func (s *shape) learn(t *Table, fields []Field) {
	if len(fields) < 2 {
		return
	}
	stop := t.next
	for i, f := range fields {
		start, end := f.Span.Bounds()
		if i > 0 && t.Stop(stop) >= start {
			return
		}
		for t.Stop(stop) < start {
			stop++
		}
		if t.Stop(stop) < end || f.Span.Kind() == Nested {
			return
		}
	}
	s.steps, s.tokens, s.absent = s.steps[:0], s.tokens[:0], s.absent[:0]
	for slot := range t.skip {
		if t.Span(t.Rows, slot).Kind() == Missing {
			s.absent = append(s.absent, slot)
		}
	}
	// The first gap starts with the line feed before it, which ties it to the line's start.
	at, before := t.at-1, startOf(t.skip+1, 1)
	for _, f := range fields {
		start, end := f.Span.Bounds()
		s.addGap(t, at, start, before, startOf(int(f.Slot), 0))
		if int(f.Slot) == t.skip && f.Span.Kind() == Token {
			s.tokens = append(s.tokens, len(s.steps)-1)
		}
		at, before = end, endOf(int(f.Slot), 0, f.Span.Kind())
	}
	_, end := t.line(t.Rows)
	feed := end + asInt(t.Byte(end) == '\r')
	s.addGap(t, at, feed+1, before, endOf(t.skip+1, end-feed-1, Missing))
	for s.stops = stop - t.next + 1; t.Stop(t.next+s.stops-1) < feed; {
		s.stops++
	}
}

// addGap adds the steps for the text from start to end, which holds a stop. before counts from
// start, and after from end.
func (s *shape) addGap(t *Table, start, end int, before, after half) {
	stop, anchor := 0, start
	if len(s.steps) > 0 {
		for stop = max(1, int(s.steps[len(s.steps)-1].stop)); t.Stop(t.next+stop-1) < start; {
			stop++
		}
		anchor = t.Stop(t.next + stop - 1)
	}
	unused := startOf(t.skip, 0)
	for at := start; at < end; before = unused {
		next := step{stop: int32(stop), offset: int32(at - anchor), halves: [2]half{before, unused}}
		for ; at < end && int(next.length) < len(next.text); at, next.length = at+1, next.length+1 {
			next.text[next.length], next.mask[next.length] = t.Byte(at), 0xff
		}
		if len(s.steps) == 0 {
			next.text[0] = '\n' // A window's first line has none before it.
		}
		if at == end {
			next.halves[1] = half{after.index, after.add + next.length}
		}
		s.steps = append(s.steps, next)
	}
}

// position returns where the step's text belongs in the line that follows a line feed's stop.
func (s *step) position(w *scan.Window, feed int) int {
	return (w.Stop(feed+int(s.stop)) + int(s.offset)) & (scan.Size - 1)
}

// matchShape adds the next lines for as long as they have the shape, and says how many. A line
// precedes them in the window.
func (t *Table) matchShape() int {
	s := &t.shape
	if len(s.steps) == 0 {
		return 0
	}
	feed := t.next - 1
	rows := min(t.limit-t.Rows, (t.Stops-t.next)/s.stops)
	rows = matchLines(&t.Window, s, feed, run{t.spans[t.Rows*t.width:], t.width, rows})
	for _, i := range s.tokens {
		left, right := &s.steps[i], &s.steps[i+1]
		for row := 0; row < rows; row++ {
			start := left.position(&t.Window, feed+row*s.stops) + int(left.length)
			if end := right.position(&t.Window, feed+row*s.stops); end < start || !t.isToken(NewSpan(start, end, Token)) {
				rows = row
			}
		}
	}
	for _, slot := range s.absent {
		for row := range rows {
			*t.Span(t.Rows+row, slot) = Span{}
		}
	}
	t.Rows, t.next = t.Rows+rows, t.next+rows*s.stops
	t.at = t.Stop(t.next-1) + 1
	return rows
}

// matchWords writes the spans of the lines after a line feed's stop, up to the first that lacks
// the shape, and says how many have it.
func matchWords(w *scan.Window, s *shape, feed int, r run) int {
	for row := range r.rows {
		spans := r.spans[row*r.width:]
		for i := range s.steps {
			step := &s.steps[i]
			at := step.position(w, feed+row*s.stops)
			for k := 0; k < int(step.length) && k <= len(step.text)-8; k += 8 {
				if (w.Word(at+k)^binary.LittleEndian.Uint64(step.text[k:k+8]))&binary.LittleEndian.Uint64(step.mask[k:k+8]) != 0 {
					return row
				}
			}
			step.halves[0].write(spans, at)
			step.halves[1].write(spans, at)
		}
	}
	return r.rows
}

func (h half) write(spans []Span, at int) {
	if span := &spans[h.index/2]; h.index%2 == 0 {
		span.start = uint16(at) + h.add
	} else {
		span.end = uint16(at) + h.add
	}
}
