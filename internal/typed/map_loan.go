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
	rows    []uint32        // They ascend, and include those that the lender passes on.
	values  []T             // Of rows.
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
	lending  bool // Whether lent is to get the values of the batch in hand.
	lent     loan[T]
	borrowed []T
}

// newReader is as rowtype.Type.NewDecoder.
func newReader[T any](t *rowtype.Type[T], own bool) *reader[T] {
	return &reader[T]{decoder: t.NewDecoder(own), shares: !mutable(reflect.TypeFor[T]()) && (!own || !t.HasReferences())}
}

func (r *reader[T]) Lend(in []*batch.Column) *batch.Column {
	if r.lending = r.shares && loanOf[T](in) == nil; !r.lending {
		return in[0]
	}
	l := &r.lent
	l.first = *in[0]
	l.first.Decoded, l.columns = l, append(append(l.columns[:0], &l.first), in[1:]...)
	l.rows, l.values = l.rows[:0], l.values[:0]
	return &l.first
}

// decode is as rowtype.Decoder.Decode, for rows that ascend.
func (r *reader[T]) decode(in []*batch.Column, rows []uint32, failed *batch.Failures) ([]T, []uint32) {
	l := loanOf[T](in)
	if l == nil || !r.shares || r.lending || len(rows) == 0 {
		return r.decoder.Decode(in, rows, failed)
	}
	at, _ := slices.BinarySearch(l.rows, rows[0])
	if end := at + len(rows); l.rows[end-1] == rows[len(rows)-1] {
		return l.values[at:end], rows
	}
	r.borrowed = r.borrowed[:0]
	for _, row := range rows {
		if l.rows[at] != row {
			skipped, _ := slices.BinarySearch(l.rows[at:min(at+int(row-l.rows[at]), len(l.rows))], row)
			at += skipped
		}
		r.borrowed, at = append(r.borrowed, l.values[at]), at+1
	}
	return r.borrowed, rows
}
