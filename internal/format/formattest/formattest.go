// Package formattest drives formats in tests and benchmarks as a file reader does.
package formattest

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/format"
	"github.com/headwater/headwater/internal/option"
	"github.com/headwater/headwater/internal/scalar"
)

// Columns reads the given columns of a list such as "id INT, name STRING", or else all of them.
func Columns(list string, read ...int) format.Columns {
	columns := format.Columns{Declared: Schema(list), Read: read, Zone: time.UTC}
	if read == nil {
		for i := range columns.Declared {
			columns.Read = append(columns.Read, i)
		}
	}
	return columns
}

// Options returns a reader of keys and values, given in turn.
func Options(pairs ...string) *option.Reader {
	var list option.List
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, option.Option{Key: pairs[i], Value: pairs[i+1]})
	}
	return option.NewReader(list, diag.Pos{}, nil)
}

// Record is what became of one record.
type Record struct {
	Line   int // Counted from 1.
	Raw    string
	Values []string // As Show writes them.
	Reason string   // Why it made no row.
}

// String returns the record's line, and its values or its reason.
func (r Record) String() string {
	if r.Reason != "" {
		return fmt.Sprintf("%d! %s", r.Line, r.Reason)
	}
	return fmt.Sprintf("%d: %s", r.Line, strings.Join(r.Values, " "))
}

// Show writes values so that no two of one type look the same.
func Show(values []batch.Value) []string {
	shown := make([]string, len(values))
	for i, v := range values {
		if shown[i] = string(scalar.AppendValue(nil, v, time.UTC)); v.Type.Kind == batch.String && !v.Null {
			shown[i] = "<" + shown[i] + ">"
		}
	}
	return shown
}

// Reader reads whole streams, with the same format.Rows for all.
type Reader struct {
	Input   format.Input
	Notices []string
	rows    *format.Rows
}

// NewReader returns a reader, and fails the test if the options are wrong.
func NewReader(t require.TestingT, f format.Format, columns format.Columns, options ...string) *Reader {
	reader, r := Options(options...), &Reader{rows: format.NewRows(columns.Schema())}
	columns.Notice = func(text string) { r.Notices = append(r.Notices, text) }
	r.Input = f.NewInput(columns, reader)
	require.NoError(t, reader.Err())
	return r
}

// Read decodes a stream that arrives in pieces of the given sizes, which repeat, or else at once.
func (r *Reader) Read(stream string, sizes ...int) ([]Record, error) {
	var (
		records []Record
		layout  format.Layout
	)
	data, line := []byte(stream), 1
	for start, end, piece := 0, 0, 0; layout == nil || start < len(data); piece++ {
		cut, cutter := len(data), format.Cut(r.Input, layout)
		if len(sizes) > 0 && end < len(data) {
			end = min(end+sizes[piece%len(sizes)], len(data))
			if cut = start + cutter(data[start:end:end]); cut == start {
				continue
			}
		}
		if layout == nil {
			if s, ok := r.Input.(format.Surveyor); ok && cut < len(data) && !s.Settled(data[:cut:cut]) {
				continue
			}
			var err error
			if layout, start, err = r.Input.Begin("in", data[:cut:cut]); err != nil {
				return nil, err
			}
			line += bytes.Count(data[:start], []byte("\n"))
			continue
		}
		layout.Decode(r.rows, data[start:cut:cut])
		r.checkTally(layout, data[start:cut:cut])
		records = r.appendRecords(records, line)
		start, line = cut, line+bytes.Count(data[start:cut], []byte("\n"))
	}
	if string(data) != stream {
		panic("the format changed its input")
	}
	return records, nil
}

// checkTally follows a Decode of data.
func (r *Reader) checkTally(layout format.Layout, data []byte) {
	if n, known := format.Tally(layout, data); known && n != r.rows.Batch.Len+len(r.rows.Bad) {
		panic(fmt.Sprintf("the format tallies %d records in %q, and decodes %d", n, data, r.rows.Batch.Len+len(r.rows.Bad)))
	}
}

func (r *Reader) appendRecords(records []Record, line int) []Record {
	add := func(at batch.Record, values []string, reason string) {
		records = append(records, Record{line + int(at.Line), string(r.rows.Origin.Raw[at.Start:at.End]), values, reason})
	}
	for _, c := range r.rows.Batch.Columns {
		if c.Len() != r.rows.Batch.Len || len(c.Nulls) > c.Len() {
			panic("a column's length differs from its batch's")
		}
	}
	bad := r.rows.Bad
	for row, at := range r.rows.Origin.Records {
		for ; len(bad) > 0 && bad[0].Record.Start < at.Start; bad = bad[1:] {
			add(bad[0].Record, nil, bad[0].Reason)
		}
		add(at, Show(r.rows.Batch.Row(row)), "")
	}
	for _, b := range bad {
		add(b.Record, nil, b.Reason)
	}
	return records
}

// Lines returns each record of a stream as a line of text, after checking that the stream gives
// the same when it arrives a byte at a time.
func (r *Reader) Lines(t testing.TB, stream string) []string {
	t.Helper()
	records, err := r.Read(stream)
	require.NoError(t, err)
	again, err := r.Read(stream, 1+len(stream)/500)
	require.NoError(t, err)
	require.Equal(t, records, again)
	var lines []string
	for _, record := range records {
		lines = append(lines, record.String())
	}
	return lines
}

// Encode returns b as a whole file.
func Encode(t require.TestingT, f format.Format, schema batch.Schema, b *batch.Batch, options ...string) string {
	reader := Options(options...)
	encoder := f.NewOutput(schema, time.UTC, reader)
	require.NoError(t, reader.Err())
	return string(encoder.AppendRows(encoder.AppendHeader(nil), b))
}
