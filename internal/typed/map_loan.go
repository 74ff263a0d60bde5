package typed

import (
	"reflect"
	"slices"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/rowtype"
)

// loan is the values that code has decoded from a batch, for the code after it that takes the same
// columns as the same type. So a filter, a key and an accumulator decode a row once between them.
type loan[T any] struct {
	first   batch.Column    // A copy of the first column's header, whose Decoded is the loan.
	columns []*batch.Column // All of them, starting with first.
	values  []T             // By row. Only those of rows that the lender passes on are set.
}

// loanOf returns the loan that holds the values of some columns, or nil.
func loanOf[T any](in []*batch.Column) *loan[T] {
	if len(in) > 0 {
		if l, ok := in[0].Decoded.(*loan[T]); ok && slices.Equal(l.columns, in) {
			return l
		}
	}
	return nil
}

// reader is a decoder that borrows values where it can. It is also a usercode.Lender.
type reader[T any] struct {
	decoder *rowtype.Decoder[T]
	// shares is false if code could change a value that other code then gets, or keep a string that
	// holds on to those of other rows.
	shares   bool
	lent     loan[T]
	borrowed []T
}

// newReader is as rowtype.Type.NewDecoder.
func newReader[T any](t *rowtype.Type[T], own bool) *reader[T] {
	return &reader[T]{decoder: t.NewDecoder(own), shares: !mutable(reflect.TypeFor[T]()) && (!own || !t.HasReferences())}
}

func (r *reader[T]) Lend(in []*batch.Column) *batch.Column {
	if !r.shares || loanOf[T](in) != nil {
		return in[0]
	}
	l, n := &r.lent, in[0].Len()
	l.first = *in[0]
	l.first.Decoded, l.columns = l, append(append(l.columns[:0], &l.first), in[1:]...)
	l.values = slices.Grow(l.values[:0], n)[:n]
	return &l.first
}

// decode is as rowtype.Decoder.Decode.
func (r *reader[T]) decode(in []*batch.Column, rows []uint32, failed *batch.Failures) ([]T, []uint32) {
	l := loanOf[T](in)
	if l != nil && l != &r.lent && r.shares {
		r.borrowed = batch.Gather(r.borrowed[:0], l.values, rows)
		return r.borrowed, rows
	}
	values, rows := r.decoder.Decode(in, rows, failed)
	if l == &r.lent {
		for i, row := range rows {
			l.values[row] = values[i]
		}
	}
	return values, rows
}
