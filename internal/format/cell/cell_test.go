package cell

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/format/scan"
)

var plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?$`)

// checkNumber reads text in each lane, with vector code if there is any, and with portable code.
func checkNumber(t *testing.T, w *scan.Window, text string, after byte) {
	w.Load([]byte("7," + text + string(after) + "1\n"))
	span := NewSpan(2, 2+len(text), Token)
	wantFloat, _ := strconv.ParseFloat(text, 64)
	wantInt, err := strconv.ParseInt(text, 10, 64)
	digits := len(text) - strings.Count(text, "-") - strings.Count(text, ".")
	isFloat := plainNumber.MatchString(text) && digits <= 19
	isInt := isFloat && err == nil && digits < 19

	f, floatOK := readDecimal(w, span)
	n, intOK := readInt(w, span)
	if floatOK != isFloat || intOK != isInt || isFloat && math.Float64bits(f) != math.Float64bits(wantFloat) || isInt && n != wantInt {
		t.Fatalf("%q is read as %v, %v and %v, %v", text, f, floatOK, n, intOK)
	}
	for lane := range lanes + 1 {
		r := run{slices.Repeat([]Span{NewSpan(0, 1, Token)}, 2*lanes), 1, lane + 1}
		r.spans[lane] = span
		var floats [2 * lanes]float64
		var ints [2 * lanes]int64
		if readFloats(floats[:r.rows], w, r) != lane+asInt(isFloat) || isFloat && math.Float64bits(floats[lane]) != math.Float64bits(f) ||
			readInts(ints[:r.rows], w, r, math.MinInt64, math.MaxInt64) != lane+asInt(isInt) || isInt && ints[lane] != n {
			t.Fatalf("%q in lane %d is read as %v and %v", text, lane, floats, ints)
		}
	}
}

func TestEveryShortNumber(t *testing.T) {
	w := new(scan.Window)
	texts := []string{""}
	for i := 0; i < len(texts); i++ {
		checkNumber(t, w, texts[i], ",-."[i%3])
		alphabet := "09-./"
		if len(texts[i]) >= 4 {
			alphabet = "9."
		}
		for _, c := range alphabet {
			if len(texts[i]) < 9 {
				texts = append(texts, texts[i]+string(c))
			}
		}
	}
}

func FuzzNumber(f *testing.F) {
	for _, text := range []string{"-0", "-1234.56", "12345678", "0.12345678901234567", "123456789012.5", "999999999999999999", "1\xff"} {
		f.Add(text)
	}
	w := new(scan.Window)
	f.Fuzz(func(t *testing.T, text string) { checkNumber(t, w, text[:min(len(text), 100)], ',') })
}

func TestIntegersKeepToTheirRange(t *testing.T) {
	w := new(scan.Window)
	for text, want := range map[string]int{"127": 1, "128": 0, "-128": 1, "-129": 0} {
		w.Load([]byte(text))
		r := run{slices.Repeat([]Span{NewSpan(0, len(text), Token)}, lanes), 1, 1}
		require.Equal(t, want, readInts(make([]int64, 1, lanes), w, r, math.MinInt8, math.MaxInt8), text)
	}
}

func TestHalvesOfACharacterAreNotValid(t *testing.T) {
	require.Equal(t, 1, countValid([]byte("aé"), 0, []uint32{1, 2, 3}))
	require.Equal(t, 3, countValid([]byte("aé"), 0, []uint32{1, 1, 3}))
}
