// Package typed makes the untyped code that operators, formats and connectors call out of the typed
// functions that users write.
package typed

import (
	"reflect"
	"slices"
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/rowtype"
	"github.com/headwater/headwater/internal/usercode"
)

// Map returns code that makes one row of each.
func Map[T, U any](in *rowtype.Type[T], out *rowtype.Type[U], f func(T) U) usercode.NewMapper {
	return func(about usercode.Instance) (usercode.Mapper, error) {
		return &oneToOne[T, U]{f: f, reader: newReader(in, false), outlet: newOutlet(out, about)}, nil
	}
}

type oneToOne[T, U any] struct {
	*reader[T]
	outlet[U]
	f func(T) U
}

func (m *oneToOne[T, U]) Map(in []*batch.Column, rows []uint32, out []*batch.Column, from []uint32, failed *batch.Failures) []uint32 {
	values, rows := m.decode(in, rows, failed)
	if m.lending {
		m.lent.rows, m.lent.values = append(m.lent.rows, rows...), append(m.lent.values, values...)
	}
	m.begin(out, from, failed)
	m.values = slices.Grow(m.values[:0], len(rows))[:len(rows)]
	stride := len(rows)
	if m.eager {
		stride = 1
	}
	for start := 0; start < len(rows); {
		at, end := start, min(start+stride, len(rows))
		p := usercode.Try(m.where, func() {
			for i, f, made := at, m.f, m.values; i < end; i++ {
				made[i] = f(values[i])
				at = i + 1
			}
		})
		m.put(m.values[start:at], rows[start:at])
		if start = at; p != nil {
			failed.Add(int(rows[at]), p.Error())
			start++
		}
	}
	clear(m.values)
	return m.from
}

// eachRow calls loop until it returns. loop goes through rows from the index *at, which it keeps at
// the row in hand. If it panics, that row fails, and it is called again for the next.
func eachRow(where string, rows []uint32, failed *batch.Failures, loop func(at *int)) {
	for at := 0; at < len(rows); at++ {
		p := usercode.Try(where, func() { loop(&at) })
		if p == nil {
			return
		}
		failed.Add(int(rows[at]), p.Error())
	}
}

// Filter returns code that makes no columns, and a row of each for which f is true.
func Filter[T any](in *rowtype.Type[T], f func(T) bool) usercode.NewMapper {
	return func(about usercode.Instance) (usercode.Mapper, error) {
		m := &predicate[T]{f: f, reader: newReader(in, false), where: usercode.Where(about.Operator)}
		m.sifts = true
		return m, nil
	}
}

type predicate[T any] struct {
	*reader[T]
	f     func(T) bool
	where string
	// Scratch.
	kept   []bool
	picked []uint32
}

func (m *predicate[T]) Map(in []*batch.Column, rows []uint32, _ []*batch.Column, from []uint32, failed *batch.Failures) []uint32 {
	values, rows := m.decode(in, rows, failed)
	m.kept = append(m.kept[:0], make([]bool, len(rows))...)
	eachRow(m.where, rows, failed, func(at *int) {
		for i, f, kept := *at, m.f, m.kept; i < len(values); i++ {
			*at = i
			kept[i] = f(values[i])
		}
	})
	// A branch on each answer would often be guessed wrong.
	picked, n := slices.Grow(m.picked[:0], len(rows))[:len(rows)], 0
	for i, kept := range m.kept {
		if picked[n] = uint32(i); kept {
			n++
		}
	}
	if m.picked = picked[:n]; m.lending {
		m.lent.rows, m.lent.values = batch.Gather(m.lent.rows, rows, m.picked), batch.Gather(m.lent.values, values, m.picked)
	}
	return batch.Gather(from, rows, m.picked)
}

// outlet gathers the values that code makes, and appends them to columns many at a time.
type outlet[U any] struct {
	typ   *rowtype.Type[U]
	where string
	eager bool // Whether each must be appended before the code runs again.

	values []U // Those that wait to be appended.

	// The arguments of the Map in progress.
	out    []*batch.Column
	from   []uint32
	failed *batch.Failures
}

func newOutlet[U any](typ *rowtype.Type[U], about usercode.Instance) outlet[U] {
	return outlet[U]{typ: typ, where: usercode.Where(about.Operator), eager: mutable(reflect.TypeFor[U]())}
}

func (o *outlet[U]) begin(out []*batch.Column, from []uint32, failed *batch.Failures) {
	o.out, o.from, o.failed = out, from, failed
}

// put appends values, each made of one of rows.
func (o *outlet[U]) put(values []U, rows []uint32) {
	next := 0 // The first of rows that is not in from.
	o.typ.Append(o.out, values, func(i int, reason string) {
		o.failed.Add(int(rows[i]), o.where+" made a row that does not fit: "+reason)
		o.from, next = append(o.from, rows[next:i]...), i+1
	})
	o.from = append(o.from, rows[next:]...)
}

// mutable reports whether a copy of a value changes if code reuses a slice, map or pointer in it.
func mutable(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
		return true
	case reflect.Array:
		return mutable(t.Elem())
	case reflect.Struct:
		return t != reflect.TypeFor[time.Time]() &&
			slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return mutable(f.Type) })
	default:
		return false
	}
}
