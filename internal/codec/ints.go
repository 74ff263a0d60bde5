package codec

import (
	"encoding/binary"
	"math/bits"
)

// How a block's integers are stored. Arithmetic wraps, so that any two have a difference.
const (
	constant = 0 // The one value.
	stride   = 1 // The first value, and what each adds to the one before.
	offsets  = 2 // The least value, a unit, and how many units each value is above the least.
	deltas   = 3 // The first value, a unit, and how many units each adds to the one before.
)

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
	least := values[0]
	for _, v := range values {
		least = min(least, v)
	}
	unit := commonUnit(values, least)
	var space [blockRows]uint64
	units := space[:len(values)]
	var offsetBits, deltaBits int
	previous := uint64(values[0]-least) / unit
	for i, v := range values {
		u := uint64(v - least)
		if unit > 1 {
			u /= unit
		}
		offsetBits += bits.Len64(u)
		deltaBits += bits.Len64(zigzag(int64(u - previous)))
		units[i], previous = u, u
	}
	if deltaBits < offsetBits {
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
	buf := binary.AppendUvarint(w.Buf, unit)
	for _, u := range units {
		buf = binary.AppendUvarint(buf, u)
	}
	w.Buf = buf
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
