package codec

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// How a block's integers are stored. Arithmetic wraps, so that any two have a difference.
const (
	constant = 0 // The one value.
	stride   = 1 // The first value, and what each adds to the one before.
	offsets  = 2 // The least value, a unit, and how many units each value is above the least.
	deltas   = 3 // The first value, a unit, and how many units each adds to the one before.
)

const intSamples = 64

// ints writes a block of one or more integers.
func (w *Writer) ints(values []int64) {
	first := values[0]
	var step int64
	if len(values) > 1 {
		step = values[1] - first
	}
	for i, v := range values {
		if v != first+int64(i)*step {
			w.irregularInts(values)
			return
		}
	}
	if step == 0 {
		w.Uint(constant)
		w.Int(first)
		return
	}
	w.Uint(stride)
	w.Int(first)
	w.Int(step)
}

func (w *Writer) irregularInts(values []int64) {
	least := slices.Min(values)
	unit := commonUnit(values, least)
	var space [blockRows]uint64
	units := space[:len(values)]
	for i, v := range values {
		units[i] = uint64(v - least)
	}
	if unit > 1 {
		for i := range units {
			units[i] /= unit
		}
	}
	if deltasAreSmaller(units) {
		for i := len(units) - 1; i > 0; i-- {
			units[i] = zigzag(int64(units[i] - units[i-1]))
		}
		units = units[1:]
		w.Uint(deltas)
		w.Int(values[0])
	} else {
		w.Uint(offsets)
		w.Int(least)
	}
	w.Uint(unit)
	w.uints(units)
}

// deltasAreSmaller judges by a sample, in which they must save half a bit a value.
func deltasAreSmaller(units []uint64) bool {
	saved, samples := bits.Len64(units[0]), 0
	for i := 1; i < len(units); i += len(units)/intSamples | 1 { // Odd, to stay out of step with patterns.
		saved += bits.Len64(units[i]) - bits.Len64(zigzag(int64(units[i]-units[i-1])))
		samples++
	}
	return 2*saved > samples
}

// uints writes each of values as Uint does.
func (w *Writer) uints(values []uint64) {
	var all uint64
	for _, v := range values {
		all |= v
	}
	switch {
	case all < 1<<7:
		start := len(w.Buf)
		w.Buf = pad(w.Buf, start+len(values))
		out := w.Buf[start:][:len(values)]
		for i, v := range values {
			out[i] = byte(v)
		}
	case all < 1<<28:
		w.Buf = appendShortUints(w.Buf, values)
	default:
		for _, v := range values {
			w.Uint(v)
		}
	}
}

// appendShortUints takes values of up to four bytes. A branch on their lengths would often be
// mispredicted, so it stores four bytes of each, and the next overwrites the excess.
func appendShortUints(dst []byte, values []uint64) []byte {
	at := len(dst)
	dst = pad(dst, at+4*len(values))
	for _, v := range values {
		second, third, fourth := (1<<7-1-v)>>63, (1<<14-1-v)>>63, (1<<21-1-v)>>63 // 1 if it has that byte.
		word := v&0x7f | v<<1&0x7f00 | v<<2&0x7f0000 | v<<3&0x7f000000
		binary.LittleEndian.PutUint32(dst[at:at+4], uint32(word|second<<7|third<<15|fourth<<23))
		at += int(1 + second + third + fourth)
	}
	return dst[:at]
}

// commonUnit returns the greatest common divisor of how far values, not all equal, are above least.
func commonUnit(values []int64, least int64) uint64 {
	var unit uint64
	for _, v := range values {
		for rest := uint64(v - least); unit != 1; {
			if unit == 0 {
				unit = rest
				break
			}
			if rest %= unit; rest == 0 {
				break
			}
			unit, rest = rest, unit
		}
		if unit == 1 {
			break
		}
	}
	return unit
}

// ints fills dst from a block, whose values must lie from least to greatest.
func (r *Reader) ints(dst []int64, least, greatest int64) {
	if len(dst) == 0 {
		return
	}
	form, base := r.atMost(deltas, "the form of a block of integers"), r.Int()
	switch form {
	case constant, stride:
		var step int64
		if form == stride {
			step = r.Int()
		}
		for i := range dst {
			dst[i] = base + int64(i)*step
		}
	case offsets:
		unit := int64(r.Uint())
		r.uints(dst)
		for i, u := range dst {
			dst[i] = base + u*unit
		}
	case deltas:
		unit := int64(r.Uint())
		dst[0] = 0
		r.uints(dst[1:])
		for i, u := range dst {
			base += unzigzag(uint64(u)) * unit
			dst[i] = base
		}
	}
	for _, v := range dst {
		if v < least || v > greatest {
			r.Failf("%d is outside the range %d to %d", v, least, greatest)
			return
		}
	}
}

// uints fills dst with the bits of what Writer.Uint wrote.
func (r *Reader) uints(dst []int64) {
	data, at := r.data, 0
	for i := range dst {
		if at+1 < len(data) && data[at]&data[at+1] < 0x80 {
			// One byte or two: a branch between them would often be mispredicted.
			more := int64(data[at] >> 7)
			dst[i] = int64(data[at]&0x7f) | int64(data[at+1])<<7&-more
			at += 1 + int(more)
			continue
		}
		v, n := binary.Uvarint(data[at:])
		if n <= 0 {
			r.data = data[at:]
			r.Failf("a block of integers is cut short or damaged")
			return
		}
		dst[i] = int64(v)
		at += n
	}
	r.data = data[at:]
}
