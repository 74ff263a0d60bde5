package csv

import (
	"bytes"
	"fmt"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/format/cell"
	"github.com/headwater/headwater/internal/format/scan"
)

func (s *syntax) Parse(cells []cell.Cell, data []byte) (length int, ok bool, problem string) {
	count, blank := 0, false
	length, f := s.readRecord(data, func(f field) {
		// Spaces are a value only where they make a whole record.
		blank = count == 0 && !f.quoted && (len(f.Bytes) == 0 || len(s.slots) != 1 && len(cell.Trim(f.Bytes)) == 0)
		if count < len(s.slots) && s.slots[count] < len(cells) {
			if s.hasNull && !f.quoted && string(f.Bytes) == s.null {
				f.Kind = cell.Null
			}
			cells[s.slots[count]] = f.Cell
		}
		count++
	})
	switch {
	case f != sound:
		return length, false, s.explain(f, scan.FirstLine(data))
	case blank:
		return length, false, ""
	case count != len(s.slots):
		return length, false, fmt.Sprintf("expected %d fields, as in the header, but found %d", len(s.slots), count)
	default:
		return length, true, ""
	}
}

// explain describes a flaw from its line alone, as how much more is in sight depends on the cut.
func (s *syntax) explain(f flaw, line []byte) string {
	number := 1
	s.readRecord(line, func(field) { number++ })
	return fmt.Sprintf("field %d %s", number, f)
}

func (s *syntax) Resolve(slot int, c cell.Cell) (cell.Cell, bool) {
	if c.Kind == cell.Escaped {
		s.text = s.appendUnescaped(s.text[:0], c.Bytes)
		c = cell.Cell{Bytes: s.text, Kind: cell.Text}
	}
	switch t := s.columns.Declared[s.columns.Read[slot]].Type; {
	case t.Kind != batch.String:
		if text := cell.Trim(c.Bytes); len(text) == 0 || string(text) == s.null {
			c.Kind = cell.Null
		}
	case t.Form != batch.Text:
		// Neither base64 nor JSON starts with an apostrophe, so one can only be guarding a formula.
		c.Bytes = bytes.TrimPrefix(cell.Trim(c.Bytes), []byte("'"))
		if t.Form == batch.JSON && (len(c.Bytes) == 0 || string(c.Bytes) == "null") {
			c.Kind = cell.Null
		}
	}
	return c, true
}
