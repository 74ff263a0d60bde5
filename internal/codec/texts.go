package codec

import (
	"bytes"

	"github.com/zeebo/xxh3"
)

// A block of strings starts with the size of its dictionary. If that is 0, their lengths and bytes
// follow. Otherwise those of the dictionary's entries do, and then the entry for each string.

const (
	maxEntries = blockRows / 2
	// maxEntryBytes bounds how far a block can expand. A compressor finds longer repeats unaided.
	maxEntryBytes = 255
)

// texts writes a block of one or more strings, which lie end to end in data from start.
func (w *Writer) texts(data []byte, start uint32, ends []uint32) {
	var space [blockRows]int64
	numbers := space[:len(ends)]
	if len(ends) >= 4 && w.dictionary(numbers, data, start, ends) {
		return
	}
	at := start
	for i, end := range ends {
		numbers[i], at = int64(end-at), end
	}
	w.Uint(0)
	w.ints(numbers)
	w.Buf = append(w.Buf, data[start:at]...)
}

// dictionary writes the block if its strings are short and at most half of them are distinct, and
// reports whether it did. The hash needs no seed, as the block's size bounds any run of collisions.
func (w *Writer) dictionary(codes []int64, data []byte, start uint32, ends []uint32) bool {
	var (
		slots   [4 * maxEntries]uint16 // An entry plus one.
		starts  [maxEntries]uint32
		lengths [maxEntries]int64
		entries int
	)
	for i, end := range ends {
		text := data[start:end]
		if len(text) > maxEntryBytes {
			return false
		}
		for at := xxh3.Hash(text); ; at++ {
			slot := &slots[at%uint64(len(slots))]
			if *slot == 0 {
				if entries == len(ends)/2 {
					return false
				}
				starts[entries], lengths[entries] = start, int64(len(text))
				entries++
				*slot = uint16(entries)
			}
			if entry := *slot - 1; bytes.Equal(text, data[starts[entry]:][:lengths[entry]]) {
				codes[i] = int64(entry)
				break
			}
		}
		start = end
	}
	w.Uint(uint64(entries))
	w.ints(lengths[:entries])
	for entry := range entries {
		w.Buf = append(w.Buf, data[starts[entry]:][:lengths[entry]]...)
	}
	w.ints(codes)
	return true
}

// texts appends the bytes of a block to dst, and fills sizes with the strings' lengths.
func (r *Reader) texts(dst []byte, sizes []uint32) []byte {
	if len(sizes) == 0 {
		return dst
	}
	var space [blockRows]int64
	numbers := space[:len(sizes)]
	if entries := r.atMost(maxEntries, "the size of a dictionary"); entries > 0 {
		return r.dictionary(dst, sizes, numbers, entries)
	}
	r.ints(numbers, 0, MaxBatchBytes)
	var total uint64
	for i, size := range numbers {
		sizes[i] = uint32(size)
		total += uint64(size)
	}
	if data := r.take(total); r.reserve(total) {
		dst = append(dst, data...)
	}
	return dst
}

func (r *Reader) dictionary(dst []byte, sizes []uint32, codes []int64, entries int) []byte {
	var bounds [maxEntries + 1]int64
	r.ints(bounds[1:entries+1], 0, maxEntryBytes)
	for entry := range entries {
		bounds[entry+1] += bounds[entry]
	}
	data := r.take(uint64(bounds[entries]))
	if r.ints(codes, 0, int64(entries-1)); r.err != nil {
		return dst
	}
	var total uint64
	for i, code := range codes {
		sizes[i] = uint32(bounds[code+1] - bounds[code])
		total += uint64(sizes[i])
	}
	if r.reserve(total) {
		for _, code := range codes {
			dst = append(dst, data[bounds[code]:bounds[code+1]]...)
		}
	}
	return dst
}
