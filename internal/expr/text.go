package expr

import (
	"bytes"
	"math"
	"strconv"
)

// These functions write values as Flink's CAST to STRING does.

func appendBool(dst []byte, b int64) []byte {
	if b != 0 {
		return append(dst, "TRUE"...)
	}
	return append(dst, "FALSE"...)
}

// appendDouble follows Java's Double.toString: the shortest digits that read back as f, always
// with a fraction, and with an exponent outside 0.001 to 10,000,000.
func appendDouble(dst []byte, f float64) []byte {
	switch {
	case math.IsNaN(f):
		return append(dst, "NaN"...)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	}
	format := byte('e')
	if size := math.Abs(f); size == 0 || size >= 1e-3 && size < 1e7 {
		format = 'f'
	}
	var buf [32]byte
	digits, exponent, scientific := bytes.Cut(strconv.AppendFloat(buf[:0], f, format, -1, 64), []byte("e"))
	dst = append(dst, digits...)
	if bytes.IndexByte(digits, '.') < 0 {
		dst = append(dst, ".0"...)
	}
	if !scientific {
		return dst
	}
	dst = append(dst, 'E')
	if exponent[0] == '-' {
		dst = append(dst, '-')
	}
	return append(dst, bytes.TrimLeft(exponent[1:], "0")...)
}

// appendTimestamp writes a wall-clock time with precision digits of its second.
func appendTimestamp(dst []byte, wall int64, precision int) []byte {
	y, m, d := civil(floorDiv(wall, day))
	dst = append(appendPadded(dst, y, 4), '-')
	dst = append(appendPadded(dst, m, 2), '-')
	dst = append(appendPadded(dst, d, 2), ' ')
	return appendClock(dst, floorMod(wall, day), precision)
}

func appendInterval(dst []byte, micros int64) []byte {
	sign := byte('+')
	if micros < 0 {
		sign = '-'
	}
	dst = append(appendPadded(append(dst, sign), abs(micros/day), 1), ' ')
	precision := 3
	if micros%millisecond != 0 {
		precision = 6
	}
	return appendClock(dst, abs(micros%day), precision)
}

func appendClock(dst []byte, sinceMidnight int64, precision int) []byte {
	dst = append(appendPadded(dst, sinceMidnight/hour, 2), ':')
	dst = append(appendPadded(dst, sinceMidnight/minute%60, 2), ':')
	dst = appendPadded(dst, sinceMidnight/second%60, 2)
	if precision == 0 {
		return dst
	}
	return appendFraction(append(dst, '.'), sinceMidnight%second, precision)
}

// appendFraction writes the first digits decimal places of a second.
func appendFraction(dst []byte, micros int64, digits int) []byte {
	end := len(dst) + digits
	dst = appendPadded(dst, micros, 6)
	for len(dst) < end {
		dst = append(dst, '0')
	}
	return dst[:end]
}

// appendPadded writes n, which is not negative, with zeros in front to fill width.
func appendPadded(dst []byte, n int64, width int) []byte {
	for rest := n / 10; rest > 0; rest /= 10 {
		width--
	}
	for ; width > 1; width-- {
		dst = append(dst, '0')
	}
	return strconv.AppendInt(dst, n, 10)
}
