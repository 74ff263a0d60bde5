//go:build !purego

package cell

import (
	"bytes"

	"golang.org/x/sys/cpu"

	"github.com/headwater/headwater/internal/format/scan"
	"github.com/headwater/headwater/internal/scalar"
)

// Each routine here takes the leading rows of a run that it can, and says how many. Portable code
// takes the rest, and gives the same results for these.

// For the assembler.
const (
	offsetMask = scan.Size - 1
	spanBytes  = 4
)

func matchLines(w *scan.Window, s *shape, feed int, r run) int {
	if !cpu.X86.HasAVX2 || r.rows <= 0 {
		return matchWords(w, s, feed, r)
	}
	text, stops := w.Arrays()
	return matchAVX2(&text[0], &r, &stops[feed], s)
}

// vectorInts reads integers of up to eight bytes. out has spare capacity.
func vectorInts(out []int64, w *scan.Window, r run, least, greatest int64) int {
	if !cpu.X86.HasAVX2 {
		return 0
	}
	text, _ := w.Arrays()
	return min(r.rows, intsAVX2(&text[0], &r, &out[0], &numberVectors, least, greatest))
}

// vectorFloats reads decimals of up to eight bytes. out has spare capacity.
func vectorFloats(out []float64, w *scan.Window, r run) int {
	if !cpu.X86.HasAVX2 {
		return 0
	}
	text, _ := w.Arrays()
	return min(r.rows, floatsAVX2(&text[0], &r, &out[0], &numberVectors))
}

type vector [lanes]uint64

func splat(word uint64) vector { return vector{word, word, word, word} }

// vectors holds the constants for reading numbers, one number in each 64-bit lane.
type vectors struct {
	offset, lowByte, minus, eight, sixtyFour, zeroDigits, nines, points, units vector
	leadingZero, tens, hundreds, tenThousand, twoTo52                          vector
}

var numberVectors = vectors{
	offset: splat(offsetMask), lowByte: splat(0xff), minus: splat('-'), eight: splat(8), sixtyFour: splat(64),
	zeroDigits: splat(zeros), nines: splat(9 * ones), points: splat(point * ones), units: splat(ones),
	leadingZero: splat(0xf0ff), tens: splat(0x010a010a010a010a), hundreds: splat(0x0001006400010064),
	tenThousand: splat(10000), twoTo52: splat(0x4330000000000000),
}

// dayPattern matches the timestamps that differ from an example only in the digits of their time.
type dayPattern struct {
	// text is the example with zeros for those digits. XORed with it, no byte may exceed its limit.
	text, limits [32]byte
	// order picks from the bytes at clockAt these pairs of digits: hh mm ss -- -- ff ff ff.
	order    [16]byte
	midnight int64
	length   uint16 // A matching span's end less its start, which includes its kind. 0 if none.
	misses   misses
}

const (
	clockAt       = len("2006-01-02 ")
	secondsLength = len("2006-01-02 15:04:05")
)

func (p *dayPattern) read(out []int64, w *scan.Window, r run) int {
	if p.length == 0 {
		return 0
	}
	text, _ := w.Arrays()
	count := timesAVX2(&text[0], &r, &out[0], p)
	p.misses.hit(count)
	return count
}

// miss notes a valid timestamp that does not match, and now and then makes it the example.
func (p *dayPattern) miss(text []byte, times *scalar.TimeParser) {
	if !p.misses.add() {
		if !p.misses.few() {
			p.length = 0
		}
		return
	}
	if !cpu.X86.HasAVX2 || len(text) < secondsLength || len(text) > len(p.text) || text[secondsLength-3] != ':' {
		return
	}
	const none = 0x80
	p.length, p.limits = 0, [32]byte{}
	p.order = [16]byte{0, 1, 3, 4, 6, 7, none, none, none, none, none, none, none, none, none, none}
	copy(p.text[:], text)
	copy(p.limits[len(text):], bytes.Repeat([]byte{0xff}, len(p.limits)))
	copy(p.limits[clockAt:], []byte{9, 9, 0, 9, 9, 0, 9, 9})
	const fractionAt = secondsLength + 1
	for at := fractionAt; at < len(text) && text[secondsLength] == '.' && text[at]-'0' <= 9; at++ {
		p.text[at], p.limits[at] = '0', 9
		if place := at - fractionAt; place < 6 {
			p.order[10+place] = byte(at - clockAt)
		}
	}
	// A day on which the clocks change has no pattern.
	copy(p.text[clockAt:], "23:59:59")
	last, lastOK := times.Parse(p.text[:len(text)])
	copy(p.text[clockAt:], "00:00:00")
	if first, ok := times.Parse(p.text[:len(text)]); ok && lastOK && last-first == 86399_000000 {
		p.midnight, p.length = first, NewSpan(0, len(text), Text).end
	}
}

//go:noescape
func matchAVX2(text *byte, r *run, feed *uint16, s *shape) int

//go:noescape
func intsAVX2(text *byte, r *run, out *int64, v *vectors, least, greatest int64) int

//go:noescape
func floatsAVX2(text *byte, r *run, out *float64, v *vectors) int

//go:noescape
func timesAVX2(text *byte, r *run, out *int64, p *dayPattern) int
