// Package rowtype maps Go types to columns and to bytes, so that nobody writes a codec.
//
// Reflection runs once for each type. After that a column is read or written in one loop over the
// values, by the offset of its field.
package rowtype

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/headwater/headwater/internal/batch"
)

// Type maps T to columns. It is safe for concurrent use.
type Type[T any] struct {
	columns    []column
	references bool
}

// column is one field of a type.
type column struct {
	conversion
	name    string
	path    string // As in Reading.Device.
	offset  uintptr
	private bool
}

// Row returns the columns of T as SQL, sources and sinks see them.
func Row[T any]() (*Type[T], error) {
	return newType[T](func(t reflect.Type) ([]column, error) { return rowColumns(t, false) })
}

// Whole is Row with a column for each private field too: one that is not exported, or has the tag
// `json:"-"`. Those pass between Go operators alone. They hold their values exactly, or NULL for zero.
func Whole[T any]() (*Type[T], error) {
	return newType[T](func(t reflect.Type) ([]column, error) { return rowColumns(t, true) })
}

// PrivatePrefix begins the name of a private field's column.
const PrivatePrefix = "$."

// IsPrivate reports whether a column is that of a private field.
func IsPrivate(f batch.Field) bool { return strings.HasPrefix(f.Name, PrivatePrefix) }

// Stored returns columns that hold all of a T, as keys and accumulators need. None is ever NULL.
func Stored[T any]() (*Type[T], error) { return newType[T](storedColumns) }

func newType[T any](list func(reflect.Type) ([]column, error)) (*Type[T], error) {
	t := reflect.TypeFor[T]()
	columns, err := list(t)
	if err != nil {
		return nil, err
	}
	if len(columns) > batch.MaxColumns {
		return nil, fmt.Errorf("%s has %d columns, and the limit is %d: put some fields in an array or a map", nameOf(t), len(columns), batch.MaxColumns)
	}
	return &Type[T]{columns: columns, references: hasReferences(t)}, nil
}

// Schema returns the columns' names and types.
func (t *Type[T]) Schema() batch.Schema {
	schema := make(batch.Schema, len(t.columns))
	for i, c := range t.columns {
		schema[i] = batch.Field{Name: c.name, Type: c.typ}
	}
	return schema
}

// Required says of each column whether a NULL in it fails the row.
func (t *Type[T]) Required() []bool {
	required := make([]bool, len(t.columns))
	for i, c := range t.columns {
		required[i] = c.required
	}
	return required
}

// Shape returns a short digest of the columns' names, order and meaning. It is the same for every
// build and CPU, and does not depend on what T is called.
func (t *Type[T]) Shape() string {
	var text strings.Builder
	for _, c := range t.columns {
		fmt.Fprintf(&text, "%q %s;", c.name, c.shape)
	}
	return digest(text.String())
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// HasReferences reports whether a T can keep other memory alive, as strings, slices, maps and
// pointers do.
func (t *Type[T]) HasReferences() bool { return t.references }

// Decoder makes values of rows. One goroutine at a time uses it.
type Decoder[T any] struct {
	columns  []column
	own      bool
	values   []T
	kept     []uint32
	problems problems
}

// NewDecoder returns a decoder. Unless own is set, the strings and pointers that one call makes of
// a column may share an allocation, which is quicker, but then keeping one keeps them all.
func (t *Type[T]) NewDecoder(own bool) *Decoder[T] { return &Decoder[T]{columns: t.columns, own: own} }

// Decode returns a value for each of rows that fits, and those rows. It adds the others to failed,
// once each and in order. The slices are valid until the next call, and kept may be rows itself.
// What the values point to is never reused.
func (d *Decoder[T]) Decode(in []*batch.Column, rows []uint32, failed *batch.Failures) (values []T, kept []uint32) {
	clear(d.values)
	d.values = slices.Grow(d.values[:0], len(rows))[:len(rows)]
	if len(rows) == 0 {
		return d.values, rows
	}
	p := &d.problems
	p.list = p.list[:0]
	for i := range d.columns {
		c := &d.columns[i]
		p.column = c
		if c.required && in[i].HasNulls() {
			refuseNulls(in[i], rows, p)
		}
		if in[i].Type.Kind != batch.Null {
			c.decode(slotsOf(d.values, c.offset), in[i], rows, d.own, p)
		}
	}
	if len(p.list) == 0 {
		return d.values, rows
	}
	// rows may be what the last call returned, which is safe: no entry is written before it is read.
	bad := p.sorted()
	values, d.kept = d.values[:0], d.kept[:0]
	for i, row := range rows {
		if len(bad) > 0 && bad[0].index == i {
			failed.Add(int(row), bad[0].reason)
			bad = bad[1:]
			continue
		}
		values, d.kept = append(values, d.values[i]), append(d.kept, row)
	}
	return values, d.kept
}

func refuseNulls(in *batch.Column, rows []uint32, p *problems) {
	reason := ""
	for i, row := range rows {
		if in.IsNull(int(row)) {
			if reason == "" {
				reason = fmt.Sprintf("column %q is NULL, which %s cannot hold: make the field a pointer", p.column.name, p.column.path)
			}
			p.list = append(p.list, problem{i, reason})
		}
	}
}

// Append adds each value to dst, whole or not at all. It calls failed, in ascending order, for
// those that it leaves out.
func (t *Type[T]) Append(dst []*batch.Column, values []T, failed func(i int, reason string)) {
	if len(values) == 0 {
		return
	}
	var p problems
	for i := range t.columns {
		c := &t.columns[i]
		p.column = c
		for _, bad := range c.encode(dst[i], slotsOf(values, c.offset), nil) {
			p.add(bad.index, bad.reason)
		}
	}
	if len(p.list) == 0 {
		return
	}
	bad := p.sorted()
	for _, c := range dst[:len(t.columns)] {
		remove(c, c.Len()-len(values), bad)
	}
	for _, b := range bad {
		failed(b.index, b.reason)
	}
}

// remove takes the rows of bad, which count from base, out of c.
func remove(c *batch.Column, base int, bad []problem) {
	first := base + bad[0].index
	var rows []uint32
	for row := first; row < c.Len(); row++ {
		if len(bad) > 0 && base+bad[0].index == row {
			bad = bad[1:]
		} else {
			rows = append(rows, uint32(row))
		}
	}
	rest := batch.NewColumn(c.Type)
	rest.AppendRows(c, rows)
	c.Truncate(first)
	c.AppendColumn(rest)
}

// problem is why the value at an index cannot be converted.
type problem struct {
	index  int
	reason string
}

type problems struct {
	column *column // The one at hand.
	list   []problem
}

func (p *problems) add(index int, reason string) {
	p.list = append(p.list, problem{index, fmt.Sprintf("column %q (%s): %s", p.column.name, p.column.path, reason)})
}

// sorted returns the first problem of each value that has any.
func (p *problems) sorted() []problem {
	slices.SortStableFunc(p.list, func(a, b problem) int { return cmp.Compare(a.index, b.index) })
	return slices.CompactFunc(p.list, func(a, b problem) bool { return a.index == b.index })
}

// slots is one field of each value of a slice.
type slots struct {
	first  unsafe.Pointer
	stride uintptr
	count  int
}

func slotsOf[T any](values []T, offset uintptr) slots {
	return slots{unsafe.Add(unsafe.Pointer(&values[0]), offset), unsafe.Sizeof(values[0]), len(values)}
}

func (s slots) at(i int) unsafe.Pointer { return unsafe.Add(s.first, uintptr(i)*s.stride) }
