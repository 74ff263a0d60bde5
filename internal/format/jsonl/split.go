package jsonl

import (
	"github.com/headwater/headwater/internal/format/cell"
	"github.com/headwater/headwater/internal/format/scan"
)

func (s *syntax) Split(t *cell.Table) {
	for !t.Full() {
		feed, ok := s.splitLine(&t.Window, t.Row(), t.At, t.Next)
		if !ok {
			return
		}
		t.Add(feed)
	}
}

// splitLine fills row from the line at an offset, whose first stop is i, and returns the stop of
// its line feed. It leaves to Parse an empty object, a repeated key, an escape in a key, and any
// white space but spaces.
func (s *syntax) splitLine(w *scan.Window, row []cell.Span, at, i int) (feed int, ok bool) {
	clear(row)
	if at = skipSpaces(w, at); w.Byte(at) != '{' {
		return 0, false
	}
	for {
		at = skipSpaces(w, at+1)
		closing := w.Stop(i + 1)
		if w.Byte(at) != '"' || w.Byte(closing) != '"' {
			return 0, false
		}
		head, tail := keyWords(w, at+1, closing+1)
		key := &s.keys.entries[home(head, tail)]
		slot := int(key.slot)
		if key.head != head || key.tail != tail || int(key.length) != closing-at || closing-at > 16 {
			slot = s.keys.find(w, at+1, closing+1)
		}
		if at = skipSpaces(w, closing+1); w.Byte(at) != ':' {
			return 0, false
		}
		at, i = skipSpaces(w, at+1), i+2

		start, end, kind := at, 0, cell.Text
		switch c := w.Byte(at); {
		case c == '"':
			start, end, i = at+1, w.Stop(i+1), i+1
			if w.Byte(end) != '"' {
				if i, ok = skipEscapes(w, i); !ok {
					return 0, false
				}
				end, kind = w.Stop(i), cell.Escaped
			}
			at, i = skipSpaces(w, end+1), i+1
		case c|0x20 == '{':
			if end, i, ok = skipNested(w, at, i); !ok {
				return 0, false
			}
			at, kind = skipSpaces(w, end), cell.Nested
		default:
			// The comma or brace after a token is the last thing before the next stop.
			for end = w.Stop(i) - 1; w.Byte(end) == ' '; {
				end--
			}
			if end < start || slot == len(row)-1 && !isToken(w, start, end) {
				return 0, false
			}
			at, kind = end, cell.Token
		}
		row[len(row)-1].Kind = cell.Missing
		if row[slot].Kind != cell.Missing {
			return 0, false
		}
		row[slot] = cell.Span{Start: uint16(start), End: uint16(end), Kind: kind}
		if w.Byte(at) != ',' {
			break
		}
	}
	if w.Byte(at) != '}' {
		return 0, false
	}
	if at = skipSpaces(w, at+1); w.Byte(at) == '\r' {
		at, i = at+1, i+1
	}
	return i, w.Byte(at) == '\n'
}

func skipSpaces(w *scan.Window, at int) int {
	for w.Byte(at) == ' ' {
		at++
	}
	return at
}

func isToken(w *scan.Window, start, end int) bool {
	_, ok := resolveToken(w.Text(start, end))
	return ok
}

// skipEscapes goes from stop i, inside a string, to the stop of its closing quote.
func skipEscapes(w *scan.Window, i int) (closing int, ok bool) {
	for {
		at := w.Stop(i)
		if c := w.Byte(at); c != '\\' {
			return i, c == '"'
		}
		switch c := w.Byte(at + 1); {
		case c == '"' || c == '\\':
			i += 2
		case unescaped[c] != 0 || codeUnit(w.Chunk(at)[:]) >= 0:
			i++
		default:
			return 0, false
		}
	}
}

// skipNested returns the end of the object or array at an offset, and the first stop after it.
func skipNested(w *scan.Window, at, i int) (end, next int, ok bool) {
	r := reader{text: w.Text(0, w.Len), at: at}
	if !r.nested(2) {
		return 0, 0, false
	}
	for w.Stop(i) < r.at {
		i++
	}
	return r.at, i, true
}
