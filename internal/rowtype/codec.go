package rowtype

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"unsafe"
)

const (
	// codecVersion is the first byte of each encoded value.
	codecVersion = 1
	// MaxDepth bounds how deep pointers, slices and maps nest in a value, and so finds cycles.
	MaxDepth = 10_000
	// MaxEncodedBytes bounds one encoded value.
	MaxEncodedBytes = 256 << 20
)

var (
	errDeep    = fmt.Errorf("the value has a cycle, or nests more than %d deep: link its parts by indexes into a slice", MaxDepth)
	errLarge   = fmt.Errorf("the value takes more than %d MiB: spread it over more keys", MaxEncodedBytes>>20)
	errCorrupt = errors.New("the stored value is damaged, or is of another type")
)

// Codec writes all of a T as bytes, unexported fields included. Equal values have equal bytes, on
// every CPU. Memory that two parts of a value share comes back as two copies, and a time whose
// location cannot be loaded by its name comes back with its offset but not its rules.
//
// It is safe for concurrent use.
type Codec[T any] struct {
	root  *coder
	shape string
}

// CodecOf returns the codec of T, or says which part of T cannot be stored.
func CodecOf[T any]() (*Codec[T], error) {
	t := reflect.TypeFor[T]()
	root, shape, err := compile(t, nameOf(t))
	if err != nil {
		return nil, err
	}
	return &Codec[T]{root, digest(shape)}, nil
}

// Append appends *v to dst. With an error it returns dst as it was.
func (c *Codec[T]) Append(dst []byte, v *T) ([]byte, error) {
	return c.root.appendWhole(dst, unsafe.Pointer(v))
}

// Read replaces *v with the value that is all of data, and keeps no hold on data. Whatever data
// holds, it allocates in proportion to its length. With an error *v is zero.
func (c *Codec[T]) Read(data []byte, v *T) error {
	var zero T
	*v = zero
	err := c.root.readWhole(data, unsafe.Pointer(v))
	if err != nil {
		*v = zero
	}
	return err
}

// Run writes or reads many values in a row, sooner than a Codec does. One goroutine uses it, and
// not after an error.
type Run[T any] struct {
	root *coder
	w    writer
	r    reader
}

// Run begins a run.
func (c *Codec[T]) Run() *Run[T] { return &Run[T]{root: c.root} }

// Append is as Codec.Append.
func (r *Run[T]) Append(dst []byte, v *T) ([]byte, error) {
	return r.root.appendBy(&r.w, dst, unsafe.Pointer(v))
}

// Read is as Codec.Read, for a v that is zero.
func (r *Run[T]) Read(data []byte, v *T) error { return r.root.readBy(&r.r, data, unsafe.Pointer(v)) }

// Shape returns a short digest of the names, order and types of T's fields.
func (c *Codec[T]) Shape() string { return c.shape }

// coder writes and reads the values of one type. read is given a zero value.
type coder struct {
	write func(w *writer, p unsafe.Pointer)
	read  func(r *reader, p unsafe.Pointer)
}

// What a coder is given escapes, and would cost more to allocate than a small value does to write.
var writers, readers sync.Pool

func borrow[T any](pool *sync.Pool) *T {
	if v, ok := pool.Get().(*T); ok {
		return v
	}
	return new(T)
}

func giveBack[T any](pool *sync.Pool, v *T) {
	var zero T
	*v = zero
	pool.Put(v)
}

func (c *coder) appendWhole(dst []byte, p unsafe.Pointer) ([]byte, error) {
	w := borrow[writer](&writers)
	defer giveBack(&writers, w)
	return c.appendBy(w, dst, p)
}

func (c *coder) appendBy(w *writer, dst []byte, p unsafe.Pointer) ([]byte, error) {
	w.data, w.start = dst, len(dst)
	w.data = append(w.data, codecVersion)
	if c.write(w, p); !w.ok() {
		return dst, w.err
	}
	return w.data, nil
}

func (c *coder) readWhole(data []byte, p unsafe.Pointer) error {
	r := borrow[reader](&readers)
	defer giveBack(&readers, r)
	return c.readBy(r, data, p)
}

func (c *coder) readBy(r *reader, data []byte, p unsafe.Pointer) error {
	if len(data) == 0 {
		return errCorrupt
	}
	if data[0] != codecVersion {
		return fmt.Errorf("the stored value has format %d, and this release reads %d: it is damaged, or needs a later release", data[0], codecVersion)
	}
	r.data, r.credit = data[1:], len(data)
	if c.read(r, p); len(r.data) > 0 {
		r.fail(errCorrupt)
	}
	return r.err
}

// writer keeps its first error. Whatever loops or recurses asks ok.
type writer struct {
	data         []byte
	start, depth int
	err          error
}

func (w *writer) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

func (w *writer) ok() bool {
	if w.depth > MaxDepth {
		w.fail(errDeep)
	} else if len(w.data)-w.start > MaxEncodedBytes {
		w.fail(errLarge)
	}
	return w.err == nil
}

// nested writes a value that another refers to.
func (w *writer) nested(c *coder, p unsafe.Pointer) {
	if w.depth++; w.ok() {
		c.write(w, p)
	}
	w.depth--
}

func (w *writer) uint(n uint64) { w.data = binary.AppendUvarint(w.data, n) }
func (w *writer) int(n int64)   { w.data = binary.AppendVarint(w.data, n) }

func (w *writer) text(s string) {
	w.uint(uint64(len(s)))
	w.data = append(w.data, s...)
}

// count writes the length of a slice or map, or that it is nil.
func (w *writer) count(n int, isNil bool) {
	if isNil {
		n = -1
	}
	w.uint(uint64(n + 1))
}

// reader keeps its first error, after which it reads zeros.
type reader struct {
	data []byte
	// credit is the bytes that no slice, map or pointer has yet claimed for its elements. Comparing
	// a count with the bytes left would let each level of nesting claim them again.
	credit, depth int
	err           error
}

func (r *reader) fail(err error) {
	if r.data = nil; r.err == nil {
		r.err = err
	}
}

func (r *reader) nested(c *coder, p unsafe.Pointer) {
	if r.depth++; r.depth > MaxDepth {
		r.fail(errCorrupt)
	} else if r.err == nil {
		c.read(r, p)
	}
	r.depth--
}

func (r *reader) uint() uint64 {
	n, size := binary.Uvarint(r.data)
	if size <= 0 {
		r.fail(errCorrupt)
		return 0
	}
	r.data = r.data[size:]
	return n
}

func (r *reader) int() int64 {
	n := r.uint()
	return int64(n>>1) ^ -int64(n&1)
}

// below reads a number that is less than limit.
func (r *reader) below(limit uint64) uint64 {
	n := r.uint()
	if n >= limit {
		r.fail(errCorrupt)
		return 0
	}
	return n
}

func (r *reader) take(n uint64) []byte {
	if n > uint64(len(r.data)) {
		r.fail(errCorrupt)
		return nil
	}
	taken := r.data[:n]
	r.data = r.data[n:]
	return taken
}

func (r *reader) text() []byte { return r.take(r.uint()) }

// count reads how many elements follow, each of at least the given bytes. It is -1 for nil.
func (r *reader) count(least int) int {
	n := int(r.below(uint64(r.credit/least)+2)) - 1
	r.credit -= max(n, 0) * least
	return n
}
