package typed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/format"
	"github.com/headwater/headwater/internal/format/scan"
	"github.com/headwater/headwater/internal/option"
	"github.com/headwater/headwater/internal/rowtype"
	"github.com/headwater/headwater/internal/usercode"
)

// ErrSkipLine is what a format's Parse returns for a line that is no row and no mistake.
var ErrSkipLine = errors.New("skip this line")

// Format is a user's format, with a row on each line. It may lack either function.
type Format[T any] struct {
	Parse  func(line string) (T, error)
	Append func(dst []byte, row T) ([]byte, error)
}

// NewFormat returns the format for any table, and the keys of its options.
func NewFormat[O, T any](name string, open func(context.Context, Table[O]) (Format[T], error)) (func(connector.Table) format.Format, []string, error) {
	options, err := newOptionSet[O](name + ".")
	if err != nil {
		return nil, nil, err
	}
	rows, err := rowtype.Row[T]()
	if err != nil {
		return nil, nil, err
	}
	where := fmt.Sprintf("format '%s'", name)
	return func(table connector.Table) format.Format {
		// configure returns nil if the table does not select the format. Otherwise it returns the
		// code, which must have what the table needs.
		configure := func(lacks func(Format[T]) bool, only string) func() (Format[T], error) {
			r := table.Options
			unexpanded := false
			for _, key := range options.keys() {
				unexpanded = strings.Contains(r.String(key, ""), "${") || unexpanded
			}
			if !selectsFormat(r, name) {
				return nil
			}
			t := options.read(table, r)
			code := sync.OnceValues(func() (f Format[T], err error) {
				err = guarded(where, func() (err error) {
					if f, err = open(table.Life, t); err == nil && lacks(f) {
						err = errors.New("it can only " + only)
					}
					return err
				})
				return f, err
			})
			// A variable may be for another node to expand, so then only use can show a mistake.
			if r.Mistake() == nil && !unexpanded {
				if _, err := code(); err != nil {
					r.Fail("format", "selects "+err.Error(), "")
				}
			}
			return code
		}
		return format.Format{
			Name: name, Extension: "." + name,
			NewInput: func(columns format.Columns, _ *option.Reader) format.Input {
				in := &lineInput[T]{where: where, rows: rows, spare: columns.Spare}
				if in.code = configure(func(f Format[T]) bool { return f.Parse == nil }, "write"); in.code != nil {
					in.fitting = fitReading(rows, table, columns, "format")
				}
				return in
			},
			NewOutput: func(schema batch.Schema, _ *time.Location, _ *option.Reader) format.Encoder {
				e := &lineEncoder[T]{where: where, table: table}
				if e.code = configure(func(f Format[T]) bool { return f.Append == nil }, "read"); e.code != nil {
					e.out = newOutflow(rows, fitWriting(rows, table, schema, "format"))
				}
				return e
			},
		}
	}, options.keys(), nil
}

// selectsFormat is false where a connector cannot tell the format, and so shows the options to all.
func selectsFormat(r *option.Reader, name string) bool {
	if r.Has("format") {
		return strings.EqualFold(r.String("format", ""), name)
	}
	return strings.Contains(strings.ToLower(filepath.Base(r.String("path", "")))+".", "."+name+".")
}

// lineInput is also the layout of each of its streams.
type lineInput[T any] struct {
	where   string
	code    func() (Format[T], error)
	rows    *rowtype.Type[T]
	fitting fitting
	spare   int
}

func (*lineInput[T]) Cut(data []byte) int { return bytes.LastIndexByte(data, '\n') + 1 }

func (in *lineInput[T]) Begin(_ string, data []byte) (format.Layout, int, error) {
	_, err := in.code()
	return in, len(data) - len(scan.TrimBOM(data)), err
}

// lineScratch belongs to one format.Rows.
type lineScratch[T any] struct {
	values *inflow[T]
	lines  []batch.Record
}

func (in *lineInput[T]) Decode(dst *format.Rows, data []byte) {
	s, ok := dst.Scratch.(*lineScratch[T])
	if !ok {
		s = &lineScratch[T]{values: newInflow(in.rows, in.fitting, in.spare)}
		dst.Scratch = s
	}
	s.values.reset()
	s.lines = s.lines[:0]
	start := 0
	for line := range bytes.Lines(data) {
		s.lines = append(s.lines, batch.Record{Line: uint32(len(s.lines)), Start: uint32(start), End: uint32(start + len(scan.TrimEnding(line)))})
		start += len(line)
	}
	code, _ := in.code() // Begin has returned its error.
	text := string(data)
	eachGuarded(in.where, len(s.lines), func(i int) error {
		value, err := code.Parse(text[s.lines[i].Start:s.lines[i].End])
		if err == nil {
			s.values.add(value, s.lines[i])
		} else if errors.Is(err, ErrSkipLine) {
			return nil
		}
		return err
	}, func(i int, reason string) {
		s.values.bad = append(s.values.bad, format.Bad{Record: s.lines[i], Reason: reason})
	})
	dst.Reset(data)
	s.values.fill(dst)
}

type lineEncoder[T any] struct {
	where string
	table connector.Table
	code  func() (Format[T], error)
	out   *outflow[T]
	line  []byte // The user's code never sees the lines before, so it cannot spoil them.
}

func (*lineEncoder[T]) AppendHeader(dst []byte) []byte { return dst }

func (e *lineEncoder[T]) AppendRows(dst []byte, b *batch.Batch) []byte {
	code, err := e.code()
	if err != nil {
		panic(usercode.Fault{Err: err})
	}
	values, rows := e.out.values(b)
	eachGuarded(e.where, len(values), func(i int) error {
		line, err := code.Append(e.line[:0], values[i])
		switch {
		case err != nil:
			return err
		case len(line) >= format.MaxRecordBytes:
			return errors.New(e.where + " made a line longer than 16 MiB")
		case slices.Contains(line, '\n') || bytes.HasSuffix(line, []byte("\r")):
			return errors.New(e.where + " made a line with a line ending in it; escape that")
		}
		// The line may be the user's own memory, so it is not kept for the next.
		dst, e.line = append(append(dst, line...), '\n'), slices.Grow(e.line, len(line))
		return nil
	}, func(i int, reason string) { e.out.failed.Add(int(rows[i]), reason) })
	e.out.reject(e.table, b)
	return dst
}
