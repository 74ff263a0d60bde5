package cell

import (
	"math"
	"math/bits"

	"github.com/headwater/headwater/internal/format/scan"
	"github.com/headwater/headwater/internal/scalar"
)

// These functions read numbers eight bytes at a time, as a loop over digits mispredicts its end in
// most rows. They take only what every format allows: -?(0|[1-9][0-9]*)(\.[0-9]+)?
//
// A word is eight bytes of text XORed with zeros, so that a digit's byte holds its value.
const (
	ones  = 0x0101010101010101
	zeros = '0' * ones
	point = '.' ^ '0'
)

func readInt(w *scan.Window, s Span) (int64, bool) {
	start, length, minus := unsigned(w, s)
	n, ok := longDigits(w, 0, start, length)
	return int64(n ^ -minus + minus), ok && length < scalar.MaxDigits && !leadingZero(w.Word(start)^zeros, length)
}

func readDecimal(w *scan.Window, s Span) (f float64, ok bool) {
	start, length, minus := unsigned(w, s)
	switch word := w.Word(start) ^ zeros; {
	case byte(word) > 9 || leadingZero(word, length):
		return 0, false
	case uint(length-1) < 8:
		f, ok = shortDecimal(alignRight(word, length))
	default:
		f, ok = longDecimal(w, start, length)
	}
	return math.Float64frombits(math.Float64bits(f) | minus<<63), ok
}

// unsigned returns the part of a span after any minus sign, and 1 if there is one.
func unsigned(w *scan.Window, s Span) (start, length int, minus uint64) {
	start, end := s.Bounds()
	skip := asInt(w.Byte(start) == '-')
	return start + skip, end - start - skip, uint64(skip)
}

func leadingZero(word uint64, length int) bool { return word&0xf0ff == 0 && length > 1 }

// alignRight keeps the first 1 to 8 bytes of a word, and pads them with leading zeros.
func alignRight(word uint64, length int) uint64 { return word << (-8 * length & 63) }

// nonDigits sets the high bit of each byte that is not a digit. Above a byte that is not ASCII
// it may set more.
func nonDigits(word uint64) uint64 { return (word + (0x80-10)*ones | word) & (0x80 * ones) }

// eightDigits joins neighbouring digits, then pairs, then fours.
func eightDigits(word uint64) uint64 {
	word = word * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	word = word * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return word * (10000<<32 + 1) >> 32
}

// placeValues holds, for a point in each byte of a word, the power of ten that the digits after it
// make.
var placeValues = [8]float64{1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1, 1}

// shortDecimal reads a word that is aligned right and starts with a digit.
func shortDecimal(word uint64) (float64, bool) {
	unit := nonDigits(word) >> 7 // The lowest bit of the point's byte.
	if unit == 0 {
		return float64(int64(eightDigits(word))), true
	}
	word ^= unit * point
	before := word & (unit - 1)
	return float64(int64(eightDigits(word+before*0xff))) / placeValues[bits.TrailingZeros64(unit)>>3&7],
		unit&(unit-1)|unit>>56|word&(unit*0xff) == 0
}

// longDecimal reads a number of any length that starts with a digit.
func longDecimal(w *scan.Window, start, length int) (float64, bool) {
	whole := 0
	for step := 8; step == 8 && whole < length; whole += step {
		step = bits.TrailingZeros64(nonDigits(w.Word(start+whole)^zeros)) >> 3
	}
	whole = min(whole, length)
	n, ok := longDigits(w, 0, start, whole)
	places := 0
	if ok && whole < length {
		places = length - whole - 1
		n, ok = longDigits(w, n, start+whole+1, places)
		ok = ok && w.Byte(start+whole) == '.'
	}
	if !ok || whole+places > scalar.MaxDigits {
		return 0, false
	}
	return scalar.Decimal(n, places), true
}

var powersOfTen = [8]uint64{1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// longDigits appends one or more digits to n, which may wrap.
func longDigits(w *scan.Window, n uint64, start, length int) (uint64, bool) {
	if length <= 0 {
		return 0, false
	}
	wrong := uint64(0)
	for ; length > 8; start, length = start+8, length-8 {
		word := w.Word(start) ^ zeros
		n, wrong = n*1e8+eightDigits(word), wrong|nonDigits(word)
	}
	word := alignRight(w.Word(start)^zeros, length)
	return n*powersOfTen[(length-1)&7] + eightDigits(word), wrong|nonDigits(word) == 0
}
