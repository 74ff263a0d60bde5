package cell

import (
	"bytes"

	"github.com/headwater/headwater/internal/format/scan"
)

const (
	// tableSpans bounds the spans in a table, unless a single row needs more.
	tableSpans = 4096
	// lanes is how many rows vector code takes at once. It may read and write past the last.
	lanes = 4
)

// Table holds the spans of some consecutive lines of a window.
type Table struct {
	scan.Window
	Rows int

	syntax   Syntax
	at, next int // Where the next line starts, and the number of its first stop.
	// A row has a span for each slot, one for any field that is skipped, and one for its whole line.
	spans              []Span
	skip, width, limit int
	fields             Fields
	shape              shape
	misses             misses // Lines that the shape has not matched.
	marked             bool   // The window holds a byte-order mark, which only Split looks for.
}

func (t *Table) init(syntax Syntax, slots int) {
	t.syntax, t.skip, t.width = syntax, slots, slots+2
	t.limit = max(1, tableSpans/t.width)
	t.spans = make([]Span, (t.limit+lanes)*t.width)
}

// Span returns the span of a row's slot.
func (t *Table) Span(row, slot int) *Span { return &t.spans[row*t.width+slot] }

// line returns the bounds of a row's line, without its ending.
func (t *Table) line(row int) (start, end int) { return t.Span(row, t.skip+1).Bounds() }

func (t *Table) cell(s Span) Cell { return Cell{t.Text(s.Bounds()), s.Kind()} }

// load moves the window to the front of data.
func (t *Table) load(data []byte) {
	t.Load(data)
	t.syntax.Index(&t.Window)
	t.at, t.next = 0, 0
	t.marked = !t.ASCII && bytes.Contains(t.Text(0, t.Len), []byte(scan.BOM))
}

// skipTo moves to the line that starts at an offset, which may be past the window.
func (t *Table) skipTo(at int) {
	t.at = at
	for at < t.Len && t.Stop(t.next) < at {
		t.next++
	}
}

// fill replaces the rows with the next lines, up to the first that is not an ordinary record.
func (t *Table) fill() {
	for t.Rows = 0; t.at < t.Len && t.Rows < t.limit; {
		count, feed := t.syntax.Split(&t.Window, &t.fields, t.at, t.next)
		if count == 0 || !t.place(t.fields[:count], t.Stop(feed)) {
			break
		}
		learn := t.misses.add()
		if learn {
			t.shape.learn(t, t.fields[:count])
		}
		t.at, t.next, t.Rows = t.Stop(feed)+1, feed+1, t.Rows+1
		if (learn || t.misses.few()) && !t.marked {
			t.misses.hit(t.matchShape())
		}
	}
	t.syntax.Review(t)
}

// place writes the next row. It refuses a slot given twice, and a skipped token that is wrong.
func (t *Table) place(fields []Field, feed int) bool {
	row := t.spans[t.Rows*t.width:][:t.width]
	slots := row[:t.skip]
	clear(slots)
	// Skipped fields are stored like the rest, as a branch on them mispredicts when order varies.
	placed, unchecked := 0, 0
	for _, f := range fields {
		row[f.Slot] = f.Span
		read := asInt(int(f.Slot) < len(slots))
		placed, unchecked = placed+read, unchecked+asInt(f.Span.Kind() == Token)&^read
	}
	for _, s := range slots {
		placed -= asInt(s.end != 0)
	}
	for i := len(fields) - 1; unchecked > 0; i-- {
		if f := fields[i]; int(f.Slot) == t.skip && f.Span.Kind() == Token {
			if unchecked--; !t.isToken(f.Span) {
				return false
			}
		}
	}
	if t.Byte(feed-1) == '\r' {
		feed--
	}
	row[len(row)-1] = NewSpan(t.at, feed, Missing)
	return placed == 0
}

func asInt(b bool) int {
	if b {
		return 1
	}
	return 0
}

// isToken reports whether a token that is not read is well formed.
func (t *Table) isToken(s Span) bool {
	if _, ok := readDecimal(&t.Window, s); ok {
		return true
	}
	_, ok := t.syntax.Resolve(t.skip, t.cell(s))
	return ok
}

// misses paces a shortcut that is learned from one example. Where the shortcut does not pay, it is
// learned and tried ever more rarely, down to once in maxMisses/2.
type misses uint

const (
	maxMisses = 512
	goodRun   = 3 // A run of hits that makes up for trying.
)

// add counts a miss, and reports whether to learn from it. One alone may be an exception.
func (m *misses) add() (learn bool) {
	if *m++; *m > maxMisses {
		*m -= maxMisses / 2
	}
	return *m >= 4 && *m&(*m-1) == 0
}

// few reports whether the shortcut is worth trying as it stands.
func (m misses) few() bool { return m < 16 }

func (m *misses) hit(run int) {
	if run >= goodRun {
		*m = 0
	}
}
