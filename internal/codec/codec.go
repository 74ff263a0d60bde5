// Package codec is the compact, lossless binary form of columns, for frames and checkpoints.
// It removes what a type makes redundant, and leaves whole bytes for a general compressor.
//
// A batch is its numbers of rows and columns, its deletions, and then each column's kind and
// values. Deletions and values are cut into blocks of 1,024 rows. Each block has its own
// encoding, and starts with a bitmap of its NULLs, whose slots are not stored.
package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Version numbers the encoding. A Writer does not store it: whatever holds its bytes carries a
// version that changes when this one does.
const Version = 1

// MaxBatchBytes bounds the memory of one decoded batch, unless Reader.Limit sets less.
const MaxBatchBytes = 1<<31 - 1

// MaxValueBytes bounds the memory that a decoded value takes beyond its share of the data.
const MaxValueBytes = maxEntryBytes + 4

// ErrMalformed is wrapped by every error of a Reader.
var ErrMalformed = errors.New("malformed data")

// Writer appends values to Buf. The zero Writer is ready to use.
type Writer struct{ Buf []byte }

// Uint writes v in one to ten bytes: the smaller it is, the fewer.
func (w *Writer) Uint(v uint64) { w.Buf = binary.AppendUvarint(w.Buf, v) }

// Int writes v in one to ten bytes: the nearer it is to zero, the fewer.
func (w *Writer) Int(v int64) { w.Buf = binary.AppendVarint(w.Buf, v) }

// Bool writes v in one byte.
func (w *Writer) Bool(v bool) {
	if v {
		w.Uint(1)
	} else {
		w.Uint(0)
	}
}

// Bytes writes v after its length.
func (w *Writer) Bytes(v []byte) {
	w.Uint(uint64(len(v)))
	w.Buf = append(w.Buf, v...)
}

// Section writes what fill does, for Reader.Bytes to read, without a copy. The length takes five
// bytes, so a section must be under 32 GiB.
func (w *Writer) Section(fill func()) {
	const lengthBytes = 5
	start := len(w.Buf)
	w.Buf = append(w.Buf, 0x80, 0x80, 0x80, 0x80, 0)
	fill()
	size := uint64(len(w.Buf) - start - lengthBytes)
	for i := range lengthBytes {
		w.Buf[start+i] |= byte(size >> (7 * i) & 0x7f)
	}
}

// String writes v as Bytes does.
func (w *Writer) String(v string) {
	w.Uint(uint64(len(v)))
	w.Buf = append(w.Buf, v...)
}

// Reader reads what a Writer wrote. After its first error it has nothing left and returns zero
// values, so a caller may read a whole record and check Err once.
type Reader struct {
	data    []byte // What is left.
	size    int    // Of all the data.
	room    int    // The bytes of rows that Batch may still make.
	limited bool   // Whether room is for all batches together.
	err     error
}

// NewReader returns a reader that borrows data.
func NewReader(data []byte) *Reader { return &Reader{data: data, size: len(data)} }

// Limit bounds the memory of all further batches together, for data that may claim far more rows
// than it has bytes. A batch counts as no more than its Size plus its Len.
func (r *Reader) Limit(bytes int) { r.room, r.limited = min(bytes, MaxBatchBytes), true }

// Err returns the first error.
func (r *Reader) Err() error { return r.err }

// Len returns the number of bytes left.
func (r *Reader) Len() int { return len(r.data) }

// Failf stops the reader with an error that names its position, unless it has one already.
// It lets a caller refuse a value that is well formed and makes no sense.
func (r *Reader) Failf(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("%w at byte %d: %s", ErrMalformed, r.size-len(r.data), fmt.Sprintf(format, args...))
		r.data = nil
	}
}

// Uint reads what Writer.Uint wrote.
func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.data)
	if n <= 0 {
		r.Failf("a number is cut short or too long")
		return 0
	}
	r.data = r.data[n:]
	return v
}

// Int reads what Writer.Int wrote.
func (r *Reader) Int() int64 { return unzigzag(r.Uint()) }

// Bool reads what Writer.Bool wrote.
func (r *Reader) Bool() bool { return r.atMost(1, "a boolean") == 1 }

// Bytes reads what Writer.Bytes or Writer.String wrote. The result is part of the reader's data.
func (r *Reader) Bytes() []byte { return r.take(r.Uint()) }

// String reads what Writer.Bytes or Writer.String wrote.
func (r *Reader) String() string { return string(r.Bytes()) }

// atMost reads a number from 0 to most. what names it in the error.
func (r *Reader) atMost(most int, what string) int {
	v := r.Uint()
	if v > uint64(most) {
		r.Failf("%s is %d, and can be at most %d", what, v, most)
		return 0
	}
	return int(v)
}

// take returns the next n bytes, or nil after an error.
func (r *Reader) take(n uint64) []byte {
	if n > uint64(len(r.data)) {
		r.Failf("%d bytes should follow, but only %d do", n, len(r.data))
		return nil
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

// reserve reports whether all is well and n more bytes of rows may be made.
func (r *Reader) reserve(n uint64) bool {
	if n > uint64(r.room) {
		r.Failf("the rows would take %d bytes more, and their limit leaves %d", n, r.room)
		return false
	}
	r.room -= int(n)
	return r.err == nil
}

func zigzag(v int64) uint64   { return uint64(v<<1 ^ v>>63) }
func unzigzag(v uint64) int64 { return int64(v>>1) ^ -int64(v&1) }
