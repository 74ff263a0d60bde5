package show

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/headwater/headwater/internal/diag"
)

// JSON returns the same value, with escapes for the characters that could steer a terminal. text
// must be valid JSON, whose only space outside strings is blanks and line feeds.
func JSON(text []byte) []byte {
	safe := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if r >= utf8.RuneSelf-1 && diag.Printable(string(r)) != string(r) {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = utf8.AppendRune(safe, r)
		}
	}
	return safe
}

// JSONLines writes each value, which must be valid JSON, on a line.
func JSONLines(rows []json.RawMessage) string {
	var out bytes.Buffer
	for _, row := range rows {
		_ = json.Compact(&out, row) // It is valid.
		out.WriteByte('\n')
	}
	return string(JSON(out.Bytes()))
}

// Table lays out result rows as they come. Its columns only grow, and it starts again with a header
// when a row has other columns than the last. The zero value is ready.
type Table struct {
	names   []string
	columns []column
}

// Add returns the lines for more rows.
func (t *Table) Add(rows []json.RawMessage) string {
	decoded := make([]record, len(rows))
	for i, row := range rows {
		decoded[i] = decodeRecord(row)
	}
	var out page
	for len(decoded) > 0 {
		end := slices.IndexFunc(decoded, func(r record) bool { return !slices.Equal(r.names, decoded[0].names) })
		if end < 0 {
			end = len(decoded)
		}
		t.addAlike(&out, decoded[:end])
		decoded = decoded[end:]
	}
	return out.String()
}

func (t *Table) addAlike(out *page, records []record) {
	names := records[0].names
	fresh := !slices.Equal(names, t.names)
	if fresh {
		if t.names != nil {
			out.line("")
		}
		t.names, t.columns = names, make([]column, len(names))
		widen(t.columns, names)
	}
	for _, r := range records {
		widen(t.columns, r.cells)
		for i, number := range r.numbers {
			t.columns[i].right = t.columns[i].right || number
		}
	}
	if fresh {
		out.row("", t.columns, names)
		out.row("", t.columns, each(t.columns, func(c column) string { return strings.Repeat("─", c.width) }))
	}
	for _, r := range records {
		out.row("", t.columns, r.cells)
	}
}

// record is a row's columns, in their order.
type record struct {
	names, cells []string
	numbers      []bool
}

// decodeRecord reads an object. Anything else becomes one cell.
func decodeRecord(row json.RawMessage) (r record) {
	whole := record{[]string{"row"}, []string{string(row)}, []bool{false}}
	decoder := json.NewDecoder(bytes.NewReader(row))
	if open, _ := decoder.Token(); open != json.Delim('{') || !decoder.More() {
		return whole
	}
	for decoder.More() {
		name, err := decoder.Token()
		var value json.RawMessage
		if err != nil || decoder.Decode(&value) != nil {
			return whole
		}
		cell := string(value)
		switch value[0] {
		case '"':
			_ = json.Unmarshal(value, &cell) // It is valid.
		case 'n':
			cell = "NULL"
		}
		r.names, r.cells = append(r.names, fmt.Sprint(name)), append(r.cells, cell)
		r.numbers = append(r.numbers, strings.ContainsRune("-0123456789", rune(value[0])))
	}
	return r
}
