// Package frame is what crosses the WAN: rows and watermarks of several streams, from one task to
// another.
//
// A frame is, in order:
//
//	version       1 byte
//	packing       1 byte: whether the body is plain or zstd
//	fingerprint   8 bytes, little-endian
//	previous      4 bytes, little-endian
//	task, incarnation, sequence, arrival time: varints
//	from, until   varints: their distances from the start and the end of time
//	body
//	checksum      4 bytes, little-endian: CRC-32C of all that comes before
//
// The body is a count of batches; each batch's stream, origin (if the stream has them) and rows;
// a count of watermarks; and each one's stream and time.
package frame

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/progress"
)

// Version numbers the format, including that of the columns in it.
const Version = 1

// MaxBytes bounds a frame: as rows in memory, encoded, and compressed.
const MaxBytes = 64 << 20

const (
	fixedBytes    = 14 // The version, packing, fingerprint and previous checksum.
	checksumBytes = 4
	// keptBytes bounds a buffer that is kept for the next frame, so that one huge row does not pin
	// its memory for good.
	keptBytes = 4 << 20
)

// The reasons for which a frame is refused. Errors wrap them.
var (
	ErrVersion     = errors.New("the frame's format is unknown")
	ErrChecksum    = errors.New("the frame is damaged")
	ErrFingerprint = errors.New("the frame is from a different pipeline")
	ErrMalformed   = errors.New("the frame is malformed")
	ErrTooLarge    = errors.New("the frame is too large")
)

// Stream describes one of the streams that frames carry. Both ends list the same ones.
type Stream struct {
	Schema batch.Schema
	// Origins makes each row's split name, line and mark travel too, but not its raw bytes.
	Origins bool
}

// Header says where a frame is from.
type Header struct {
	Fingerprint uint64 // Of all that sender and receiver must agree on.
	Task        uint32 // The sender.
	Incarnation uint64 // Tells apart the starts of a sender.
	Sequence    uint64
	Previous    uint32 // The Sum of the frame before it, or 0.
	Arrived     int64  // When the input that led to the frame arrived: the wall clock, in microseconds.
	// The sender stands for its site's rows from one event time until another.
	From, Until progress.Time
}

// Sum returns the checksum of a frame that has been built, or whose header has been read.
func Sum(data []byte) uint32 { return binary.LittleEndian.Uint32(data[len(data)-checksumBytes:]) }

// checksum uses a table that the standard library builds on first use and then shares.
func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

func appendHeader(dst []byte, h Header, p packing) []byte {
	w := codec.Writer{Buf: binary.LittleEndian.AppendUint64(append(dst, Version, byte(p)), h.Fingerprint)}
	w.Buf = binary.LittleEndian.AppendUint32(w.Buf, h.Previous)
	w.Uint(uint64(h.Task))
	w.Uint(h.Incarnation)
	w.Uint(h.Sequence)
	w.Int(h.Arrived)
	w.Uint(uint64(h.From - progress.Start))
	w.Uint(uint64(progress.End - h.Until))
	return w.Buf
}

// ReadHeader returns a frame's header, once it has checked the version and the checksum.
func ReadHeader(data []byte) (Header, error) {
	h, _, _, err := open(data)
	return h, err
}

// open checks a frame and takes it apart.
func open(data []byte) (h Header, p packing, body []byte, err error) {
	end := len(data) - checksumBytes
	switch {
	case len(data) > 0 && data[0] != Version:
		return h, 0, nil, fmt.Errorf("%w: it has version %d and this program reads version %d; run the same release at every site",
			ErrVersion, data[0], Version)
	case len(data) > MaxBytes:
		return h, 0, nil, tooLarge(len(data))
	case end < fixedBytes:
		return h, 0, nil, fmt.Errorf("%w: it is cut short at %d bytes", ErrChecksum, len(data))
	case checksum(data[:end]) != Sum(data):
		return h, 0, nil, fmt.Errorf("%w: its %d bytes do not match their checksum; check the disks that held it", ErrChecksum, len(data))
	}
	r := codec.NewReader(data[fixedBytes:end])
	task := r.Uint()
	if task > math.MaxUint32 {
		r.Failf("there is no task %d", task)
	}
	h = Header{
		Fingerprint: binary.LittleEndian.Uint64(data[2:]), Previous: binary.LittleEndian.Uint32(data[10:]),
		Task: uint32(task), Incarnation: r.Uint(), Sequence: r.Uint(), Arrived: r.Int(),
		From: progress.Start + int64(r.Uint()), Until: progress.End - int64(r.Uint()),
	}
	if r.Err() != nil {
		return Header{}, 0, nil, fmt.Errorf("%w: in its header: %w", ErrMalformed, r.Err())
	}
	return h, packing(data[1]), data[end-r.Len() : end], nil
}

func tooLarge(size int) error {
	return fmt.Errorf("%w: it takes %d bytes and the limit is %d MiB; send fewer or shorter columns between sites",
		ErrTooLarge, size, MaxBytes>>20)
}

// keep returns buf emptied, or nil if it is too large to hold on to.
func keep(buf []byte) []byte {
	if cap(buf) > keptBytes {
		return nil
	}
	return buf[:0]
}
