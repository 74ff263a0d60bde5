// Package cell turns the fields of text records into columns and back, for any format of lines.
//
// A format supplies a Syntax with two ways to find fields. Split is quick and takes only ordinary
// lines; their fields are then converted a column at a time. Parse takes one record of any shape.
// Whatever goes wrong on the quick way is tried again on the careful one, which alone rejects
// records, so the two cannot differ in what they say.
package cell

import "github.com/headwater/headwater/internal/format/scan"

// Kind says what must be done to a field's bytes to get its value.
type Kind uint16

// The kinds. Only the syntax knows what the last three hold.
const (
	Missing Kind = iota // The record has no such field.
	Null
	Text    // The bytes are the value.
	Escaped // A string with escapes in it.
	Token   // Bytes that are not yet known to be well formed. A plain decimal number is.
	Nested  // A well-formed value that holds others.
)

// Cell is one field of a record.
type Cell struct {
	Bytes []byte
	Kind  Kind
}

// Span is a cell that lies in a window.
type Span struct {
	Start, End uint16
	Kind       Kind
}

// Syntax finds the fields of one format's records. A slot is a column's index in the batch.
type Syntax interface {
	// Stops returns the two ASCII bytes that Split needs to find, besides control characters.
	Stops() (a, b byte)
	// Split adds lines to t until it is full or the next line is not an ordinary record.
	Split(t *Table)
	// Parse reads the first record of data into cells, which start out Missing. length includes the
	// line ending. If the record makes no row, problem says why, or is empty for a blank line.
	Parse(cells []Cell, data []byte) (length int, ok bool, problem string)
	// Resolve returns c as Null or Text, valid until its next call. It refuses a cell only if Parse
	// would refuse the record.
	Resolve(slot int, c Cell) (resolved Cell, ok bool)
}

// tableSpans bounds the spans in a table, unless a single row needs more.
const tableSpans = 2048

// Table holds the fields of some consecutive lines of a window.
type Table struct {
	scan.Window
	// At is where the next line starts, and Next is the number of its first stop.
	At, Next int
	// Width is the spans in a row: one for each slot, then one that takes any field to be skipped.
	Width int
	Spans []Span // Row after row.
	Rows  int
	feeds []uint16 // Where each row's line feed is.
}

// Full reports whether no line can be added.
func (t *Table) Full() bool { return t.At >= t.Len || t.Rows == len(t.feeds) }

// Row returns the spans for the next line. They hold whatever they last held.
func (t *Table) Row() []Span { return t.Spans[t.Rows*t.Width:][:t.Width] }

// Add accepts the next line, whose line feed is the given stop.
func (t *Table) Add(stop int) {
	feed := t.Stop(stop)
	t.feeds[t.Rows] = uint16(feed)
	t.At, t.Next, t.Rows = feed+1, stop+1, t.Rows+1
}

// skipTo moves to the line that starts at an offset, which may be past the window.
func (t *Table) skipTo(at int) {
	t.At = at
	for at < t.Len && t.Stop(t.Next) < at {
		t.Next++
	}
}
