package jsonl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/format/cell"
	"github.com/headwater/headwater/internal/format/scan"
)

func (s *syntax) Parse(cells []cell.Cell, data []byte) (length int, ok bool, problem string) {
	line := scan.FirstLine(data)
	r := reader{text: scan.TrimBOM(scan.TrimEnding(line))}
	if r.skipSpace(); r.at == len(r.text) {
		return len(line), false, ""
	}
	problem = s.parseObject(cells, &r)
	return len(line), problem == "", problem
}

func (s *syntax) parseObject(cells []cell.Cell, r *reader) (problem string) {
	if r.peek() != '{' {
		return "expected one JSON object on each line, found " + cell.Show(r.text[r.at:])
	}
	clear(s.exact)
	for more := r.open(true); more; more = r.next(true) {
		key, ok := r.key()
		if !ok {
			return r.explain("")
		}
		key, _ = s.resolve(key)
		quoted := r.peek() == '"'
		value, ok := r.value(1)
		if !ok {
			return r.explain(" in the value of " + cell.Show(key.Bytes))
		}
		if slot, exact := s.names.find(key.Bytes); slot < len(cells) && (exact || !s.exact[slot]) {
			if value.Kind == cell.Text && !quoted && s.forms[slot] != batch.Text {
				value.Kind = cell.Token
			}
			cells[slot], s.exact[slot] = value, exact
		}
	}
	if r.want == "" {
		if r.skipSpace(); r.at < len(r.text) {
			r.fail("the end of the line after the object")
		}
	}
	if r.want != "" {
		return r.explain("")
	}
	for slot, c := range cells[:s.required] {
		if c.Kind == cell.Missing {
			name := s.columns.Declared[s.columns.Read[slot]].Name
			return fmt.Sprintf("column %q has no key in the object, and 'json.fail-on-missing-field' is set", name)
		}
	}
	return ""
}

func (r *reader) explain(where string) string {
	if r.at == len(r.text) {
		return fmt.Sprintf("the line ends too soon%s: expected %s", where, r.want)
	}
	return fmt.Sprintf("invalid JSON at byte %d%s: expected %s, found %s", r.at+1, where, r.want, cell.Show(r.text[r.at:]))
}

func (s *syntax) Resolve(slot int, c cell.Cell) (cell.Cell, bool) {
	if c.Kind == cell.Missing {
		return cell.Cell{Kind: cell.Null}, slot >= s.required
	}
	quoted := c.Kind == cell.Text || c.Kind == cell.Escaped
	c, ok := s.resolve(c)
	switch form := s.forms[slot]; {
	case c.Kind != cell.Text:
	case form == batch.Binary && !quoted: // 1234 and true would pass for base64.
		c.Kind = cell.Token
	case form == batch.JSON && quoted && utf8.Valid(c.Bytes):
		s.quoted = appendString(s.quoted[:0], c.Bytes)
		c.Bytes = s.quoted
	}
	return c, ok
}

// resolve returns what a cell is to a column of plain text.
func (s *syntax) resolve(c cell.Cell) (cell.Cell, bool) {
	switch c.Kind {
	case cell.Token:
		return resolveToken(c.Bytes)
	case cell.Text, cell.Escaped:
		if c.Kind == cell.Text && bytes.IndexByte(c.Bytes, '\\') < 0 {
			return c, true
		}
		s.text = appendUnescaped(s.text[:0], c.Bytes)
		return cell.Cell{Bytes: s.text, Kind: cell.Text}, true
	case cell.Nested:
		s.compact.Reset()
		if bytes.ContainsAny(c.Bytes, " \t\r") && json.Compact(&s.compact, c.Bytes) == nil {
			c.Bytes = s.compact.Bytes()
		}
		return cell.Cell{Bytes: c.Bytes, Kind: cell.Text}, true
	default:
		return c, true
	}
}

// resolveToken checks that text is one number, true, false or null, perhaps with spaces after it.
func resolveToken(text []byte) (cell.Cell, bool) {
	r := reader{text: text}
	c, ok := r.value(MaxDepth)
	r.skipSpace()
	return c, ok && r.at == len(text)
}
