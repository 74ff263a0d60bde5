package aggregate

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/headwater/headwater/internal/batch"
)

// function is a Function made of its parts.
type function struct {
	result   batch.Type
	partial  batch.Schema
	newState func() State
}

func (f *function) Result() batch.Type    { return f.result }
func (f *function) Partial() batch.Schema { return f.partial }
func (f *function) NewState() State       { return f.newState() }

// fields returns a schema whose columns all have one kind.
func fields(kind batch.Kind, names ...string) batch.Schema {
	schema := make(batch.Schema, len(names))
	for i, name := range names {
		schema[i] = batch.Field{Name: name, Type: batch.Of(kind)}
	}
	return schema
}

// cells is the part of a State that keeps one T for each group. The zero T is an empty group.
type cells[T any] struct{ groups []T }

func (c *cells[T]) Grow(n int) {
	if had := len(c.groups); n > had {
		c.groups = slices.Grow(c.groups, n-had)[:n]
		clear(c.groups[had:])
	}
}

func (c *cells[T]) Size() int {
	var cell T
	return cap(c.groups) * int(unsafe.Sizeof(cell))
}

func (c *cells[T]) Reset() { c.groups = c.groups[:0] }

func (c *cells[T]) Trim() { c.groups = slices.Clone(c.groups) }

// isNull is Column.IsNull for a loop that has the column's Nulls in registers.
func isNull(nulls []bool, row uint32) bool { return uint(row) < uint(len(nulls)) && nulls[row] }

// ErrMalformed is wrapped by the error for a partial that no state could have exported.
var ErrMalformed = errors.New("malformed partial aggregate")

// addCount adds a partial's count of rows to a group's.
func addCount(total *int64, count int64) error {
	if count < 0 || *total+count < 0 {
		return fmt.Errorf("%w: it adds %d rows to %d", ErrMalformed, count, *total)
	}
	*total += count
	return nil
}

// extend adds n values to a column's, and returns them for the caller to set.
func extend[T any](values *[]T, n int) []T {
	had := len(*values)
	*values = slices.Grow(*values, n)[:had+n]
	return (*values)[had:]
}

// appendInts adds a row to columns of integers.
func appendInts(dst []*batch.Column, values ...int64) {
	for i, v := range values {
		dst[i].Ints = append(dst[i].Ints, v)
	}
}

// appendFloats adds a row to columns of doubles.
func appendFloats(dst []*batch.Column, values ...float64) {
	for i, v := range values {
		dst[i].Floats = append(dst[i].Floats, v)
	}
}
