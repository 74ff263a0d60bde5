package csv

import (
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/format/cell"
	"github.com/headwater/headwater/internal/format/scan"
)

func (s *syntax) Split(t *cell.Table) {
	for len(s.slots) > 0 && !t.Full() {
		feed, ok := s.splitLine(&t.Window, t.Row(), t.At, t.Next)
		if !ok {
			break
		}
		t.Add(feed)
	}
	if s.hasNull {
		s.markNulls(t)
	}
}

// splitLine fills row from the line at an offset, whose first stop is i, and returns the stop of
// its line feed. It leaves to Parse a blank line, a byte-order mark, a line break in quotes, and a
// quote or control character in a field without quotes.
func (s *syntax) splitLine(w *scan.Window, row []cell.Span, at, i int) (feed int, ok bool) {
	if c := w.Byte(at); c == '\n' || c == '\r' || c == scan.BOM[0] {
		return 0, false
	}
	delimiter, quote, last := s.delimiter, s.quote, len(s.slots)-1
	for n, slot := range s.slots {
		end := w.Stop(i)
		c := w.Byte(end)
		span := &row[slot]
		span.Start, span.End, span.Kind = uint16(at), uint16(end), cell.Text
		if c == quote && end == at {
			for {
				i++
				end = w.Stop(i)
				if c = w.Byte(end); c == quote {
					if i++; w.Byte(end+1) != quote {
						break
					}
					span.Kind = cell.Escaped
				} else if c == '\n' {
					return 0, false
				}
			}
			span.Start, span.End = uint16(at+1), uint16(end)
			end++
			c = w.Byte(end)
		}
		if c != delimiter {
			if c == '\r' {
				c, i = w.Byte(end+1), i+1
			}
			return i, c == '\n' && n == last
		}
		at, i = end+1, i+1
	}
	return 0, false
}

// markNulls finds the null literal, which may look like a number. In quotes it is a string's text.
func (s *syntax) markNulls(t *cell.Table) {
	for slot, index := range s.columns.Read {
		isString := s.columns.Declared[index].Type.Kind == batch.String
		for row := range t.Rows {
			span := &t.Spans[row*t.Width+slot]
			start, end := int(span.Start), int(span.End)
			if end-start == len(s.null) && string(t.Text(start, end)) == s.null && (!isString || t.Byte(end) != s.quote) {
				*span = cell.Span{Kind: cell.Null}
			}
		}
	}
}
