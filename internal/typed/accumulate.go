package typed

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/aggregate"
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/rowtype"
	"github.com/headwater/headwater/internal/usercode"
)

// Accumulator is a pointer to an A that takes in rows and other As. The zero A is empty.
type Accumulator[T, A any] interface {
	*A
	Add(T)
	Merge(*A)
}

// accumulation is an aggregate.Function whose state is an A for each group. All sites share it.
type accumulation[T, A any] struct {
	where     string
	instances int
	in        *rowtype.Type[T]
	stored    *rowtype.Type[A]
	partial   batch.Schema // The count of rows, then the columns of stored.
	result    batch.Type
	skipNulls bool

	add    func(*A, T)
	merge  func(dst, src *A)
	finish func(s *accumulators[T, A], groups []uint32, dst *batch.Column, failed *batch.Failures)

	// Decoders of rows and of partials. A state that kept its own would cost that for each open pane.
	rowDecoders, partialDecoders sync.Pool
}

func newAccumulation[T, A any, PA Accumulator[T, A]](where string, in *rowtype.Type[T], stored *rowtype.Type[A]) *accumulation[T, A] {
	f := &accumulation[T, A]{
		where: where, instances: 1, in: in, stored: stored, partial: partialOf(stored),
		add:   any(PA.Add).(func(*A, T)), // PA can only be *A.
		merge: any(PA.Merge).(func(dst, src *A)),
	}
	// A string that an accumulator keeps must not hold on to those of other rows.
	f.rowDecoders.New = func() any { return newReader(in, stored.HasReferences()) }
	f.partialDecoders.New = func() any { return stored.NewDecoder(true) }
	return f
}

// checkReceivers refuses an accumulator whose methods would change only a copy of it.
func checkReceivers[T, A any]() error {
	var zero A
	_, adds := any(zero).(interface{ Add(T) })
	if _, merges := any(zero).(interface{ Merge(*A) }); adds || merges {
		return fmt.Errorf("the Add or Merge of %s would change only a copy: give both a pointer receiver, as in func (a *%s) Add",
			reflect.TypeFor[A](), reflect.TypeFor[A]().Name())
	}
	return nil
}

func partialOf[A any](stored *rowtype.Type[A]) batch.Schema {
	return append(batch.Schema{{Name: "$rows", Type: batch.Of(batch.BigInt)}}, stored.Schema()...)
}

func (f *accumulation[T, A]) Result() batch.Type        { return f.result }
func (f *accumulation[T, A]) Partial() batch.Schema     { return f.partial }
func (f *accumulation[T, A]) NewState() aggregate.State { return &accumulators[T, A]{accumulation: f} }

// cannotStore fails the task, as a group that is left out would be lost.
func (f *accumulation[T, A]) cannotStore(reason string) {
	panic(usercode.Fault{Err: fmt.Errorf("%s has an accumulator that cannot be stored: %s", f.where, reason)})
}

// Accumulate returns aggregate functions that take in's columns as arguments. Their result is one
// binary column, which Results reads.
func Accumulate[T, A any, PA Accumulator[T, A]](in *rowtype.Type[T]) (
	newFunction func(operator string, instances int) aggregate.Function, partial batch.Schema, shape string, err error,
) {
	stored, err := rowtype.Stored[A]()
	if err = cmp.Or(checkReceivers[T, A](), err); err != nil {
		return nil, nil, "", err
	}
	codec, err := rowtype.CodecOf[A]()
	if err != nil {
		return nil, nil, "", err
	}
	finish := func(s *accumulators[T, A], groups []uint32, dst *batch.Column, _ *batch.Failures) {
		run := codec.Run()
		for _, group := range groups {
			if s.cells[group].rows == 0 {
				dst.AppendNull()
				continue
			}
			data, err := run.Append(dst.Bytes, &s.cells[group].value)
			if err != nil {
				s.cannotStore(err.Error())
			}
			dst.Bytes = data
			dst.EndText()
		}
	}
	return func(operator string, instances int) aggregate.Function {
		f := newAccumulation[T, A, PA](usercode.Where(operator), in, stored)
		f.instances, f.result, f.finish = max(instances, 1), batch.Type{Kind: batch.String, Form: batch.Binary}, finish
		return f
	}, partialOf(stored), stored.Shape(), nil
}

// closedGroup is a row of an aggregate's output.
type closedGroup[K, A any] struct {
	key        K
	start, end int64
	value      *A
}

// Results returns code that reads window_start, window_end, the key's columns, and the result of a
// function of Accumulate. It makes nothing of a group whose rows were all rejected.
func Results[K, A, R any](key *rowtype.Type[K], out *rowtype.Type[R], f func(key K, start, end time.Time, a *A) R) (usercode.NewMapper, error) {
	codec, err := rowtype.CodecOf[A]()
	if err != nil {
		return nil, err
	}
	return func(about usercode.Instance) (usercode.Mapper, error) {
		m := &expander[closedGroup[K, A], R]{outlet: newOutlet(out, about)}
		var bounds [2]int64 // Of the last group's window. No window ends as it starts.
		var start, end time.Time
		m.f = func(g closedGroup[K, A], emit func(R)) error {
			if bounds != [2]int64{g.start, g.end} {
				bounds, start, end = [2]int64{g.start, g.end}, time.UnixMicro(g.start).UTC(), time.UnixMicro(g.end).UTC()
			}
			emit(f(g.key, start, end, g.value))
			return nil
		}
		keys := key.NewDecoder(false)
		var groups []closedGroup[K, A]
		var filled []uint32
		m.decode = func(in []*batch.Column, rows []uint32, failed *batch.Failures) ([]closedGroup[K, A], []uint32) {
			encoded := in[len(in)-1]
			filled = slices.DeleteFunc(append(filled[:0], rows...), func(row uint32) bool { return encoded.IsNull(int(row)) })
			decoded, rows := keys.Decode(in[2:len(in)-1], filled, failed)
			values := make([]A, len(rows)) // The code may keep a pointer to one.
			groups = groups[:0]
			run := codec.Run()
			for i, row := range rows {
				if err := run.Read(encoded.Text(int(row)), &values[i]); err != nil {
					panic(usercode.Fault{Err: fmt.Errorf("%s cannot read an accumulator back: %w", m.where, err)})
				}
				groups = append(groups, closedGroup[K, A]{decoded[i], in[0].Ints[row], in[1].Ints[row], &values[i]})
			}
			return groups, rows
		}
		return m, nil
	}, nil
}

// AccumulateTo returns an aggregate function for SQL, whose result is the one column of out. It
// ignores rows in which an argument is NULL, and is NULL for a group that has no others.
func AccumulateTo[T, A, R any, PA Accumulator[T, A]](name string, in *rowtype.Type[T], out *rowtype.Type[R], result func(*A) R) (
	_ aggregate.Function, shape string, err error,
) {
	stored, err := rowtype.Stored[A]()
	if err = cmp.Or(checkReceivers[T, A](), err); err != nil {
		return nil, "", err
	}
	if n := len(out.Schema()); n != 1 {
		return nil, "", fmt.Errorf("its result has %d columns; return one value, such as a float64 or a string", n)
	}
	f := newAccumulation[T, A, PA]("function "+name, in, stored)
	f.result, f.skipNulls = out.Schema()[0].Type, true
	f.finish = func(s *accumulators[T, A], groups []uint32, dst *batch.Column, failed *batch.Failures) {
		columns, value := []*batch.Column{dst}, make([]R, 1)
		for _, group := range groups {
			row := dst.Len()
			if s.cells[group].rows > 0 {
				if p := usercode.Try(f.where, func() { value[0] = result(&s.cells[group].value) }); p != nil {
					failed.Add(row, p.Error())
				} else {
					out.Append(columns, value, func(_ int, reason string) { failed.Add(row, reason) })
				}
			}
			if dst.Len() == row {
				dst.AppendNull()
			}
		}
	}
	return f, stored.Shape(), nil
}
