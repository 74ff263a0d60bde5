// Package cell turns the fields of text records into columns and back, for any format of lines.
//
// A record's fields are found in the quickest of three ways that applies to it:
//
//   - It has the shape of earlier lines, and is matched against that.
//   - It is an ordinary line, and the format's Syntax.Split walks its stops.
//   - It is anything else, and Syntax.Parse reads it carefully.
//
// The first two fill a table of spans, which is converted a column at a time. Whatever goes wrong
// there is tried again the careful way, which alone rejects records and words the reasons.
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

// Span is a cell that lies in a window. The bits of end that no offset needs hold the kind.
type Span struct{ start, end uint16 }

// NewSpan returns the span between two offsets.
func NewSpan(start, end int, kind Kind) Span {
	return Span{uint16(start), uint16(end) + uint16(kind)*scan.Size}
}

// Bounds returns where the span starts and ends.
func (s Span) Bounds() (start, end int) { return int(s.start), int(s.end % scan.Size) }

// Kind returns the kind of the span's cell.
func (s Span) Kind() Kind { return Kind(s.end / scan.Size) }

// Field is a span and its slot: its column's index in the batch. A field that is not read has the
// slot after the last.
type Field struct {
	Span Span
	Slot uint32
}

// Fields has room for all the fields of a line that fits a window.
type Fields [scan.Size / 2]Field

// Syntax finds the fields of one format's records.
type Syntax interface {
	// Index has a window list the stops that Split needs. It may first change the window's text.
	Index(w *scan.Window)
	// Split lists every field of the line at an offset, whose first stop is given, and returns the
	// stop of its line feed. count is 0 if the line is not an ordinary record.
	//
	// If two lines differ only within fields that hold no stop, Split must treat them alike.
	Split(w *scan.Window, fields *Fields, at, stop int) (count, feed int)
	// Review may change spans before they are converted.
	Review(t *Table)
	// Parse reads the first record of data into cells, which start out Missing. length includes the
	// line ending. If the record makes no row, problem says why, or is empty for a blank line.
	Parse(cells []Cell, data []byte) (length int, ok bool, problem string)
	// Resolve returns c as Null or Text, valid until its next call, or as a Token if the column cannot
	// hold it whatever its text. It refuses a cell only if Parse would refuse the record.
	Resolve(slot int, c Cell) (resolved Cell, ok bool)
}
