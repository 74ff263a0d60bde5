// Package scalar reads and writes single values as text. Formats, casts and literals all use it,
// so a value is spelled the same way everywhere. Its parsers accept no surrounding space.
package scalar

import (
	"bytes"
	"math"
	"math/bits"
	"strconv"
)

// maxDigits is how many decimal digits always fit in a uint64.
const maxDigits = 19

// ParseBool reads true or false, in any letter case.
func ParseBool(text []byte) (value, ok bool) {
	if len(text) == len("true") && bytes.EqualFold(text, []byte("true")) {
		return true, true
	}
	return false, len(text) == len("false") && bytes.EqualFold(text, []byte("false"))
}

// ParseInt reads decimal digits with an optional sign. It refuses what an int64 cannot hold.
func ParseInt(text []byte) (int64, bool) {
	negative, start := sign(text)
	for len(text)-start > maxDigits && text[start] == '0' {
		start++
	}
	n, end := digits(text, start, 0)
	switch {
	case end == start || end < len(text) || end-start > maxDigits:
		return 0, false
	case negative && n <= 1<<63:
		return -int64(n), true
	case n < 1<<63:
		return int64(n), true
	default:
		return 0, false
	}
}

// ParseFloat reads a decimal number, correctly rounded, or NaN, Inf or Infinity in any letter case.
// It refuses a number too large for a float64.
func ParseFloat(text []byte) (float64, bool) {
	negative, start := sign(text)
	n, end := digits(text, start, 0)
	count, places := end-start, 0
	if end < len(text) && text[end] == '.' {
		point := end + 1
		n, end = digits(text, point, n)
		places = end - point
	}
	if count += places; count == 0 || count > maxDigits || end < len(text) {
		return parseAnyFloat(text)
	}
	f := divide(n, places)
	if negative {
		f = -f
	}
	return f, true
}

func parseAnyFloat(text []byte) (float64, bool) {
	if bytes.ContainsAny(text, "xX_") {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return 0, false
	}
	return f, true
}

func sign(text []byte) (negative bool, length int) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[0] == '-', 1
	}
	return false, 0
}

// digits appends the digits at text[at:] to n, which may wrap, and says where they end.
func digits(text []byte, at int, n uint64) (value uint64, end int) {
	for ; at < len(text) && text[at]-'0' <= 9; at++ {
		n = n*10 + uint64(text[at]-'0')
	}
	return n, at
}

var powersOfTen = [maxDigits + 1]uint64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19,
}

// divide returns n / 10^places, correctly rounded.
func divide(n uint64, places int) float64 {
	d := powersOfTen[places]
	if n <= 1<<53 { // Both operands are exact, so the division rounds once (Clinger, 1990).
		return float64(n) / float64(d)
	}
	// The quotient has 62 or 63 bits. A remainder sets the lowest, which settles ties in rounding.
	nShift, dShift := bits.LeadingZeros64(n), bits.LeadingZeros64(d)
	n, d = n<<nShift, d<<dShift
	quotient, remainder := bits.Div64(n>>2, n<<62, d)
	if remainder != 0 {
		quotient |= 1
	}
	const bias, fractionBits = 1023, 52
	return float64(int64(quotient)) * math.Float64frombits(uint64(bias+dShift-nShift-62)<<fractionBits)
}
