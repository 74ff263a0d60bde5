package csv

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/format"
	"github.com/headwater/headwater/internal/format/cell"
	"github.com/headwater/headwater/internal/format/scan"
)

func (in *input) Begin(name string, data []byte) (format.Layout, int, error) {
	if err := scan.CheckText(name, data); err != nil {
		return nil, 0, err
	}
	start := blankPrefix(data)
	if start == len(data) {
		return &layout{input: in}, start, nil
	}
	slots, length, err := in.readHeader(data[start:])
	if err != nil {
		err.Msg = fmt.Sprintf("%s:%d: %s", name, 1+bytes.Count(data[:start], []byte("\n")), err.Msg)
		if hint := in.dialectHint(scan.TrimEnding(scan.FirstLine(data[start:]))); hint != "" {
			err.Hint = hint
		}
		return nil, 0, err
	}
	return &layout{input: in, slots: slots}, start + length, nil
}

func (in *input) readHeader(data []byte) (slots []int, length int, err *diag.Error) {
	var header []string
	bareReturn := false
	length, f := in.readRecord(data, func(f field) {
		if f.Kind == cell.Escaped {
			f.Bytes = in.appendUnescaped(nil, f.Bytes)
		}
		bareReturn = bareReturn || !f.quoted && bytes.IndexByte(f.Bytes, '\r') >= 0
		if len(header) <= batch.MaxColumns {
			header = append(header, string(f.Bytes))
		}
	})
	switch {
	case bareReturn:
		return nil, 0, &diag.Error{Msg: "the header holds a carriage return"}
	case f != sound:
		return nil, 0, &diag.Error{Msg: "a name in the header " + f.String()}
	case len(header) > batch.MaxColumns:
		return nil, 0, &diag.Error{Msg: fmt.Sprintf("the header has more than %d columns", batch.MaxColumns)}
	}
	fields, err := matchHeader(header, in.columns.Declared.Names())
	if err != nil {
		return nil, 0, err
	}
	slots = slices.Repeat([]int{len(in.columns.Read)}, len(header))
	for slot, index := range in.columns.Read {
		slots[fields[index]] = slot
	}
	return slots, length, nil
}

// matchHeader returns the field of each declared column. Every exact match is settled first, then
// those that differ in padding, then those that differ in case.
func matchHeader(header, declared []string) ([]int, *diag.Error) {
	fields, taken := slices.Repeat([]int{-1}, len(declared)), make([]bool, len(header))
	exact := func(name string) string { return name }
	folded := func(name string) string { return string(cell.AppendFolded(nil, []byte(strings.TrimSpace(name)))) }
	for _, normal := range []func(string) string{exact, strings.TrimSpace, folded} {
		free := map[string][]int{}
		for i, name := range header {
			if !taken[i] {
				free[normal(name)] = append(free[normal(name)], i)
			}
		}
		for index, name := range declared {
			switch found := free[normal(name)]; {
			case fields[index] >= 0 || len(found) == 0 || taken[found[0]]:
			case len(found) > 1:
				return nil, &diag.Error{
					Msg:  fmt.Sprintf("the header names column %q twice, in fields %d and %d", name, found[0]+1, found[1]+1),
					Hint: "rename one of them in the file",
				}
			default:
				fields[index], taken[found[0]] = found[0], true
			}
		}
	}
	if index := slices.Index(fields, -1); index >= 0 {
		return nil, &diag.Error{
			Msg:  fmt.Sprintf("the header has no column %q", declared[index]),
			Hint: missingHint(declared[index], header, taken),
		}
	}
	return fields, nil
}

func missingHint(name string, header []string, taken []bool) string {
	const mostShown = 12
	var free, shown []string
	for i, candidate := range header {
		if !taken[i] {
			free = append(free, strings.TrimSpace(candidate))
		}
		if i < mostShown {
			shown = append(shown, cell.Show([]byte(candidate)))
		} else if i == mostShown {
			shown = append(shown, "...")
		}
	}
	if near, ok := diag.Nearest(name, free); ok {
		return fmt.Sprintf("the nearest name in the header is %q; rename it there or in the table", near)
	}
	return "the first line must name every column of the table, and it has " + strings.Join(shown, ", ")
}

// dialectHint says what to change if a header that does not fit looks written in another way.
func (d *dialect) dialectHint(line []byte) string {
	if bytes.IndexByte(line, '\r') >= 0 {
		return `lines must end in LF or CRLF; convert the file with: tr '\r' '\n'`
	}
	if bytes.HasPrefix(scan.TrimBOM(line), []byte(`{"`)) {
		return "this looks like JSON: set 'format' = 'json'"
	}
	best := d.delimiter
	for _, c := range []byte(",;\t|") {
		if bytes.Count(line, []byte{c}) > bytes.Count(line, []byte{best}) {
			best = c
		}
	}
	if best == d.delimiter {
		return ""
	}
	sign := strconv.QuoteRune(rune(best))
	return fmt.Sprintf("the header looks separated by %s: set '%s' = %s", sign, delimiterKey, sign)
}
