package scan

import (
	"encoding/binary"
	"math/bits"
)

const (
	ones  = 0x0101010101010101
	highs = 0x80 * ones
	lows  = 0x7f * ones
)

// indexWords lists the stops of text, whose length is a multiple of block, and reports whether it
// is all ASCII. a and b are ASCII. It is the portable twin of the vector routines.
func indexWords(stops *[Size + block]uint16, text []byte, a, b byte) (count int, ascii bool) {
	as, bs := uint64(a)*ones, uint64(b)*ones
	all := uint64(0)
	for base := 0; base < len(text); base += block {
		chunk, mask := (*[block]byte)(text[base:]), uint64(0)
		for i := 0; i <= block-8; i += 8 {
			word := binary.LittleEndian.Uint64(chunk[i : i+8])
			all |= word
			// Each sum carries into a byte's high bit unless that byte is a stop.
			low := word & lows
			plain := ((low^as)+lows)&((low^bs)+lows)&(low+(0x80-' ')*ones) | word
			const gather = 0x0002040810204081 // Moves the eight high bits into the top byte.
			mask = mask>>8 | (^plain&highs)*gather&(0xff<<56)
		}
		for ; mask != 0; mask &= mask - 1 {
			stops[count&(Size-1)] = uint16(base + bits.TrailingZeros64(mask))
			count++
		}
	}
	return count, all&highs == 0
}
