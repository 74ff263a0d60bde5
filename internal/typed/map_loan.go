package typed

import (
	"reflect"
	"slices"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/rowtype"
	"github.com/headwater/headwater/internal/usercode"
)

// loan is the values that code has decoded from a batch, for the code after it that takes the same
// columns as the same type. So a filter, a key and an accumulator decode a row once between them.
type loan[T any] struct {
	first   batch.Column    // A copy of the first column's header, whose Decoded is the loan.
	columns []*batch.Column // All of them, starting with first.
	rows    []uint32        // They ascend, and include those that the lender passes on.
	values  []T             // Of rows.
}

// cover starts a loan for some columns, and returns the one that stands for the first.
func (l *loan[T]) cover(in []*batch.Column) *batch.Column {
	l.first = *in[0]
	l.first.Decoded, l.columns = l, append(append(l.columns[:0], &l.first), in[1:]...)
	return &l.first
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
	typ     *rowtype.Type[T]
	decoder *rowtype.Decoder[T]
	// shares is false if code could change a value that other code then gets, or keep a string that
	// holds on to those of other rows.
	shares bool
	// sifts says that it passes on only some rows. It then lends even what it has borrowed, so that
	// the values that the next code takes lie side by side.
	sifts bool

	lending  bool     // Whether lent is to get the values of the batch in hand.
	source   *loan[T] // While lending, the loan that lent has taken the place of, or nil.
	lent     loan[T]
	borrowed []T
}

// newReader is as rowtype.Type.NewDecoder.
func newReader[T any](t *rowtype.Type[T], own bool) *reader[T] {
	return &reader[T]{typ: t, decoder: t.NewDecoder(own), shares: !mutable(reflect.TypeFor[T]()) && (!own || !t.HasReferences())}
}

func (r *reader[T]) Lend(in []*batch.Column) *batch.Column {
	r.source = loanOf[T](in)
	if r.lending = r.shares && (r.source == nil || r.sifts); !r.lending {
		return in[0]
	}
	r.lent.rows, r.lent.values = r.lent.rows[:0], r.lent.values[:0]
	return r.lent.cover(in)
}

func (r *reader[T]) NewLoader() usercode.Loader {
	decoder, l := r.typ.NewDecoder(false), &loan[T]{}
	return func(in []*batch.Column) *batch.Column {
		if !r.shares {
			return in[0]
		}
		var failed batch.Failures
		l.rows = batch.Sequence(l.rows, in[0].Len())
		if l.values, _ = decoder.Decode(in, l.rows, &failed); len(failed) > 0 {
			return in[0] // Whoever takes the rows finds those, and rejects them.
		}
		return l.cover(in)
	}
}

// decode is as rowtype.Decoder.Decode, for rows that ascend.
func (r *reader[T]) decode(in []*batch.Column, rows []uint32, failed *batch.Failures) ([]T, []uint32) {
	l := r.source
	if !r.lending {
		l = loanOf[T](in)
	}
	if l == nil || !r.shares || len(rows) == 0 {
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
