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
	m.begin(out, from, failed)
	eachRow(m.where, rows, failed, func(at *int) {
		for i := *at; i < len(values); i++ {
			*at = i
			m.values, m.rows = append(m.values, m.f(values[i])), append(m.rows, rows[i])
			if m.eager {
				m.flush()
			}
		}
	})
	m.flush()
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
		return &predicate[T]{f: f, reader: newReader(in, false), where: usercode.Where(about.Operator)}, nil
	}
}

type predicate[T any] struct {
	*reader[T]
	f     func(T) bool
	where string
}

func (m *predicate[T]) Map(in []*batch.Column, rows []uint32, _ []*batch.Column, from []uint32, failed *batch.Failures) []uint32 {
	values, rows := m.decode(in, rows, failed)
	eachRow(m.where, rows, failed, func(at *int) {
		for i := *at; i < len(values); i++ {
			if *at = i; m.f(values[i]) {
				from = append(from, rows[i])
			}
		}
	})
	return from
}

// outlet gathers the values that code makes, and appends them to columns many at a time.
type outlet[U any] struct {
	typ   *rowtype.Type[U]
	where string
	eager bool // Whether each must be appended before the code runs again.

	values []U
	rows   []uint32 // The input row of each of values.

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

func (o *outlet[U]) flush() {
	next := 0 // The first of rows that is not in from.
	o.typ.Append(o.out, o.values, func(i int, reason string) {
		o.failed.Add(int(o.rows[i]), o.where+" made a row that does not fit: "+reason)
		o.from, next = append(o.from, o.rows[next:i]...), i+1
	})
	o.from = append(o.from, o.rows[next:]...)
	clear(o.values)
	o.values, o.rows = o.values[:0], o.rows[:0]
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
