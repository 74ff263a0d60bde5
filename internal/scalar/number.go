// Package scalar reads and writes single values as text. Formats, casts and literals all use it,
// so a value is spelled the same way everywhere. Its parsers accept no surrounding space.
package scalar

import (
	"bytes"
	"math"
	"math/bits"
	"strconv"
)

// MaxDigits is how many decimal digits always fit in a uint64.
const MaxDigits = 19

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
	for len(text)-start > MaxDigits && text[start] == '0' {
		start++
	}
	n, end := digits(text, start, 0)
	switch {
	case end == start || end < len(text) || end-start > MaxDigits:
		return 0, false
	case negative && n <= 1<<63:
		return -int64(n), true
	case n < 1<<63:
		return int64(n), true
	default:
		return 0, false
	}
}

// ParseWhole is ParseInt that also takes a fraction or an exponent, as in 3.0 or 1e3, if the value
// is exactly a whole number.
func ParseWhole(text []byte) (int64, bool) {
	if n, ok := ParseInt(text); ok {
		return n, true
	}
	var exponent int64
	if at := bytes.IndexAny(text, "eE"); at >= 0 {
		_, signed := sign(text[at+1:])
		if _, end := digits(text, at+1+signed, 0); end < len(text) || end == at+1+signed {
			return 0, false
		}
		// Out of range, this gives the nearest value, which serves as well.
		exponent, _ = strconv.ParseInt(string(text[at+1:]), 10, 32)
		text = text[:at]
	}
	_, start := sign(text)
	whole, fraction, _ := bytes.Cut(text[start:], []byte("."))
	// The digits are spelled out again with the point moved, as a float64 would round them.
	var buf [2 * MaxDigits]byte
	plain := append(append(append(buf[:0], text[:start]...), '0'), whole...)
	plain = append(plain, fraction...)
	for exponent -= int64(len(fraction)); exponent < 0 && len(plain) > start+1; exponent++ {
		if plain[len(plain)-1] != '0' {
			return 0, false
		}
		plain = plain[:len(plain)-1]
	}
	for range min(exponent, MaxDigits) {
		plain = append(plain, '0')
	}
	n, ok := ParseInt(plain)
	return n, ok && len(whole)+len(fraction) > 0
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
	if count += places; count == 0 || count > MaxDigits || end < len(text) {
		return parseAnyFloat(text)
	}
	f := Decimal(n, places)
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

var powersOfTen = [MaxDigits + 1]uint64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19,
}

// Decimal returns n / 10^places, correctly rounded. places is at most MaxDigits.
func Decimal(n uint64, places int) float64 {
	d := powersOfTen[places]
	// If both operands are exact, the division rounds once (Clinger, 1990). Many places mean that n
	// is near the bound, where a test of it would mispredict.
	if places < 14 && n <= 1<<53 {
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
