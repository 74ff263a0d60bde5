package codec

import (
	"math"
	"math/bits"
)

// Most doubles began as short decimals, and are stored as integers over a power of ten (Afroozeh,
// Kuffo and Boncz, "ALP: Adaptive Lossless floating-Point Compression", 2023). A value that this
// does not give back has a patch: the difference of the bits, which is small for a sum of decimals.
//
// A block starts with its exponent, followed by the integers, the number of patches, and each
// patch's distance from the last and difference. Or it starts with transposed, followed by the
// first byte of every value, then the second, and so on, as like bytes compress best together. Low
// bytes that are zero in every value are left out, and their number is added to transposed.

const (
	transposed = 19 // One more than the greatest exponent.
	maxSkipped = 7
	// maxScaled leaves a few bits of a double unused, so that it seldom looks decimal by chance.
	maxScaled    = 1 << 47
	floatSamples = 16
)

// powersOfTen are all exact, so dividing by one rounds just as parsing a decimal does.
var powersOfTen = [transposed]float64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18,
}

// scale returns the integer nearest to v times power, if it is within maxScaled.
func scale(v, power float64) (int64, bool) {
	scaled := math.RoundToEven(v * power)
	if math.Abs(scaled) <= maxScaled {
		return int64(scaled), true
	}
	return 0, false
}

// patchFor returns what to add to the bits of scaled over power to get those of v.
func patchFor(v float64, scaled int64, power float64) int64 {
	return int64(math.Float64bits(v) - math.Float64bits(float64(scaled)/power))
}

// decimals returns the fewest decimals that come within two units in the last place of v, or
// transposed if there are none.
func decimals(v float64) int {
	for exponent, power := range powersOfTen[:] {
		scaled, ok := scale(v, power)
		if !ok {
			break
		}
		if zigzag(patchFor(v, scaled, power)) <= 4 {
			return exponent
		}
	}
	return transposed
}

// chooseExponent returns the form that would store a sample of values in the fewest bits.
func chooseExponent(values []float64) int {
	const digitBits, patchBits = 3, 64
	var needs [transposed + 1]int
	samples := 0
	for i := 0; i < len(values); i += len(values)/floatSamples | 1 { // Odd, to stay out of step with patterns.
		needs[decimals(values[i])]++
		samples++
	}
	best, bestBits, missed := transposed, 56*samples, samples
	for exponent := range transposed {
		missed -= needs[exponent]
		if cost := samples*digitBits*(exponent+2) + missed*patchBits; cost < bestBits && 2*missed <= samples {
			best, bestBits = exponent, cost
		}
	}
	return best
}

// floats writes a block of one or more doubles.
func (w *Writer) floats(values []float64) {
	start := len(w.Buf)
	if exponent := chooseExponent(values); exponent != transposed {
		w.decimalFloats(values, exponent)
		if len(w.Buf)-start <= 8*len(values) {
			return
		}
		w.Buf = w.Buf[:start]
	}
	w.transposedFloats(values)
}

func (w *Writer) transposedFloats(values []float64) {
	var all uint64
	for _, v := range values {
		all |= math.Float64bits(v)
	}
	skipped := min(bits.TrailingZeros64(all)/8, maxSkipped)
	w.Uint(uint64(transposed + skipped))
	for plane := skipped; plane < 8; plane++ {
		start := len(w.Buf)
		w.Buf = pad(w.Buf, start+len(values))
		out := w.Buf[start:][:len(values)]
		for i, v := range values {
			out[i] = byte(math.Float64bits(v) >> (8 * plane & 63))
		}
	}
}

func (w *Writer) decimalFloats(values []float64, exponent int) {
	var (
		space   [blockRows]int64
		patched [blockRows / 64]uint64
		last    int64 // Stands in for a value that cannot be scaled, so as not to widen the range.
	)
	ints, power, patches := space[:len(values)], powersOfTen[exponent], 0
	for i, v := range values {
		if scaled, ok := scale(v, power); ok {
			last = scaled
		}
		ints[i] = last
		if patchFor(v, last, power) != 0 {
			patched[i/64] |= 1 << (i % 64)
			patches++
		}
	}
	w.Uint(uint64(exponent))
	w.ints(ints)
	w.Uint(uint64(patches))
	next := 0
	for i, word := range patched[:] {
		for ; word != 0; word &= word - 1 {
			row := 64*i + bits.TrailingZeros64(word)
			w.Uint(uint64(row - next))
			w.Int(patchFor(values[row], ints[row], power))
			next = row + 1
		}
	}
}

// floats fills dst from a block.
func (r *Reader) floats(dst []float64) {
	if len(dst) == 0 {
		return
	}
	exponent := r.atMost(transposed+maxSkipped, "the form of a block of doubles")
	if exponent >= transposed {
		r.transposedFloats(dst, exponent-transposed)
		return
	}
	var space [blockRows]int64
	ints, power := space[:len(dst)], powersOfTen[exponent]
	r.ints(ints, -maxScaled, maxScaled)
	for i, scaled := range ints {
		dst[i] = float64(scaled) / power
	}
	for range r.atMost(len(dst), "the number of patches") {
		dst = dst[r.atMost(len(dst), "the distance to a patch"):]
		if len(dst) == 0 {
			r.Failf("a patch lies beyond its block")
			return
		}
		dst[0] = math.Float64frombits(math.Float64bits(dst[0]) + uint64(r.Int()))
		dst = dst[1:]
	}
}

func (r *Reader) transposedFloats(dst []float64, skipped int) {
	planes := r.take(uint64((8 - skipped) * len(dst)))
	if r.err != nil {
		return
	}
	for i := range dst {
		var word uint64
		for at := len(planes) - len(dst) + i; at >= 0; at -= len(dst) {
			word = word<<8 | uint64(planes[at])
		}
		dst[i] = math.Float64frombits(word << (8 * skipped))
	}
}
