package aggregate

import "math/bits"

// int128 is low + high × 2⁶⁴. Both words are signed, so high is zero for whatever fits in 64 bits.
// No sum of fewer than 2⁶³ BIGINTs overflows it.
type int128 struct{ low, high int64 }

func (x *int128) add(v int64) {
	sum := x.low + v
	if (sum^x.low)&(sum^v) < 0 {
		x.high += v>>63 | 1
	}
	x.low = sum
}

// merge adds y and reports whether both are sums that BIGINTs can have.
func (x *int128) merge(y int128) bool {
	const most = 1 << 62
	if y.high <= -most || y.high >= most {
		return false
	}
	x.add(y.low)
	x.high += y.high
	return -most < x.high && x.high < most
}

func (x int128) float() float64 { return float64(x.high)*0x1p64 + float64(x.low) }

// wide returns x in two's complement.
func (x int128) wide() uint256 {
	high := x.high + x.low>>63
	return uint256{uint64(x.low), uint64(high), uint64(high >> 63), uint64(high >> 63)}
}

// uint256 is an integer modulo 2²⁵⁶, low word first. Unlike a big.Int, it never allocates.
type uint256 [4]uint64

func (x uint256) times(y uint256) (product uint256) {
	for i, word := range x {
		var carry uint64
		for j := 0; word != 0 && i+j < len(product); j++ {
			hi, lo := bits.Mul64(word, y[j])
			lo, first := bits.Add64(lo, carry, 0)
			lo, second := bits.Add64(lo, product[i+j], 0)
			product[i+j], carry = lo, hi+first+second
		}
	}
	return product
}

// minus returns x - y, and whether x is at least y.
func (x uint256) minus(y uint256) (uint256, bool) {
	var borrow uint64
	for i := range x {
		x[i], borrow = bits.Sub64(x[i], y[i], borrow)
	}
	return x, borrow == 0
}

func (x uint256) float() float64 {
	return float64(x[3])*0x1p192 + float64(x[2])*0x1p128 + float64(x[1])*0x1p64 + float64(x[0])
}
