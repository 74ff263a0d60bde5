package route

import (
	"math"
	"math/bits"
)

// writer appends bits, the highest first.
type writer struct {
	bytes []byte
	free  int // Bits of the last byte.
}

func (w *writer) put(value uint64, width int) {
	for width > 0 {
		if w.free == 0 {
			w.bytes, w.free = append(w.bytes, 0), 8
		}
		n := min(width, w.free)
		width, w.free = width-n, w.free-n
		w.bytes[len(w.bytes)-1] |= byte(value>>width&(1<<n-1)) << w.free
	}
}

func (w *writer) flag(on bool) {
	if on {
		w.put(1, 1)
	} else {
		w.put(0, 1)
	}
}

// number writes a value after its length.
func (w *writer) number(value uint64) {
	w.put(uint64(bits.Len64(value)), 7)
	w.put(value, bits.Len64(value))
}

// real writes a quantity to two or three digits.
func (w *writer) real(value float64) { w.put(uint64(math.Float32bits(float32(value))>>16), 15) }

// rising writes distinct values, in order, as the Rice code of their gaps: about two bits each beyond the
// logarithm of the mean gap (Golomb, "Run-length encodings", IEEE Transactions on Information Theory, 1966).
func (w *writer) rising(values []uint32) {
	if w.number(uint64(len(values))); len(values) == 0 {
		return
	}
	low := max(bits.Len32(values[len(values)-1]/uint32(len(values)))-1, 0)
	w.put(uint64(low), 5)
	next := uint32(0)
	for _, value := range values {
		gap := value - next
		w.put(1, int(gap>>low)+1)
		w.put(uint64(gap), low)
		next = value + 1
	}
}

// reader reads what a writer wrote. Once it is bad, it gives zeros.
type reader struct {
	bytes []byte
	at    int // In bits.
	bad   bool
}

func (r *reader) require(ok bool) { r.bad = r.bad || !ok }

func (r *reader) get(width int) (value uint64) {
	if r.require(r.at+width <= 8*len(r.bytes)); r.bad {
		return 0
	}
	for width > 0 {
		left := 8 - r.at%8
		n := min(width, left)
		value = value<<n | uint64(r.bytes[r.at/8]>>(left-n))&(1<<n-1)
		r.at, width = r.at+n, width-n
	}
	return value
}

func (r *reader) flag() bool { return r.get(1) == 1 }

func (r *reader) upTo(most uint64, width int) uint64 {
	value := r.get(width)
	if r.require(value <= most); r.bad {
		return 0
	}
	return value
}

func (r *reader) number(most uint64) uint64 { return r.upTo(most, int(r.upTo(64, 7))) }

func (r *reader) real() float64 {
	const largest = 0x7f7f // Then come infinity and NaN.
	return float64(math.Float32frombits(uint32(r.upTo(largest, 15)) << 16))
}

func (r *reader) rising(mostValues int, greatest uint32) (values []uint32) {
	count := r.number(uint64(mostValues))
	if count == 0 {
		return nil
	}
	low, next := int(r.get(5)), uint64(0)
	for range count {
		for !r.flag() && !r.bad {
			next += 1 << low
			r.require(next <= uint64(greatest))
		}
		next += r.get(low)
		if r.require(next <= uint64(greatest)); r.bad {
			return nil
		}
		values, next = append(values, uint32(next)), next+1
	}
	return values
}
