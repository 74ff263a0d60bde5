package scalar_test

import (
	"math"
	"math/big"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/scalar"
	"github.com/headwater/headwater/internal/testing/seed"
)

func TestMain(m *testing.M) {
	seed.Fix()
	os.Exit(m.Run())
}

var decimal = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)

func checkNumber(t require.TestingT, text string) {
	wantInt, err := strconv.ParseInt(text, 10, 64)
	n, ok := scalar.ParseInt([]byte(text))
	require.True(t, ok == (err == nil) && (!ok || n == wantInt), "ParseInt(%q) = %v, %v", text, n, ok)

	wantFloat, err := strconv.ParseFloat(text, 64)
	f, ok := scalar.ParseFloat([]byte(text))
	require.Equal(t, err == nil && !strings.ContainsAny(text, "xX_"), ok, text)
	require.True(t, !ok || math.Float64bits(f) == math.Float64bits(wantFloat), "ParseFloat(%q) = %v", text, f)

	n, ok = scalar.ParseWhole([]byte(text))
	if !decimal.MatchString(text) || err != nil || wantFloat == 0 {
		mantissa, _, _ := strings.Cut(strings.ToLower(text), "e")
		require.Equal(t, decimal.MatchString(text) && strings.Trim(mantissa, "+-0.") == "", ok, text)
		require.Zero(t, n, text)
		return
	}
	exact, _ := new(big.Rat).SetString(text)
	require.Equal(t, exact.IsInt() && exact.Num().IsInt64(), ok, text)
	require.True(t, !ok || n == exact.Num().Int64(), "ParseWhole(%q) = %v", text, n)
}

func FuzzNumbers(f *testing.F) {
	for text := range strings.SplitSeq(",-,.,+1,-0,007,1.,.5,1e3,1e,10e-1,15e-1,0e99999999999999999999,1e999,1e-999,0x10,1_0,NaN,-Infinity,inf, 1,"+
		"9223372036854775807,9223372036854775808,-9223372036854775808,-9223372036854775809,18446744073709551617,1.-1,.-1,"+
		"9007199254740993,9007199254740993.0,4503599627370497.5,00000000000000000000001,1.0000000000000000001", ",") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { checkNumber(t, text) })
}

func TestNumbersAgreeWithStrconv(t *testing.T) {
	texts := rapid.StringMatching(`-?\d{0,19}(\.\d{0,19})?(e-?\d)?|\d\.\d{15,18}|\d{16}\.(5|50|49|51)`)
	rapid.Check(t, func(t *rapid.T) {
		for _, text := range rapid.SliceOfN(texts, 100, 100).Draw(t, "texts") {
			checkNumber(t, text)
		}
	})
}

func TestParseBool(t *testing.T) {
	for text, want := range map[string][2]bool{"true": {true, true}, "FALSE": {false, true}, "1": {}, "": {}, "falſe": {}} {
		value, ok := scalar.ParseBool([]byte(text))
		require.Equal(t, want, [2]bool{value, ok}, text)
	}
}

func zone(t testing.TB, name string) *time.Location {
	location, err := time.LoadLocation(name)
	require.NoError(t, err)
	return location
}

func TestTimesInZones(t *testing.T) {
	for _, c := range []struct{ zone, text, want string }{
		{"Europe/Paris", "2026-03-29", "2026-03-29T00:00:00+01:00"},
		{"Europe/Paris", "2026-03-29 02:30", "2026-03-29T03:30:00+02:00"}, // Skipped.
		{"Europe/Paris", "2026-03-29 03:00", "2026-03-29T03:00:00+02:00"},
		{"Europe/Paris", "2026-10-25 02:30", "2026-10-25T02:30:00+02:00"}, // Repeated.
		{"Europe/Paris", "2026-10-25 03:00", "2026-10-25T03:00:00+01:00"},
		{"Europe/Paris", "2026-07-01T00:00:00.120Z", "2026-07-01T02:00:00.12+02:00"},
		{"Europe/Paris", "1900-01-01 00:09:21", "1900-01-01T00:00:00Z"},
		{"Europe/Paris", "9999-12-31 23:59:59.9999999Z", "9999-12-31T23:59:59.999999Z"},
		{"America/New_York", "2040-03-11 02:30", "2040-03-11T03:30:00-04:00"},
		{"America/New_York", "2026-11-01 01:30", "2026-11-01T01:30:00-04:00"},
		{"Pacific/Apia", "2011-12-30 12:00", "2011-12-31T12:00:00+14:00"},
		{"Africa/Monrovia", "1972-01-07 00:44:45", "1972-01-07T00:44:45Z"}, // The clocks changed at 00:44:30.
	} {
		micros, ok := scalar.NewTimeParser(zone(t, c.zone)).Parse([]byte(c.text))
		require.True(t, ok, c.text)
		require.Equal(t, c.want, string(scalar.AppendTime(nil, micros, zone(t, c.zone))))
	}
}

var timeText = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[ Tt](\d\d:\d\d)(:\d\d(?:\.\d{1,9})?)?(?:[Zz]|([+-]\d\d)(?::?([0-5]\d))?)?)?$`)

// parseTime rewrites text in RFC 3339 for the standard library.
func parseTime(text string) (int64, bool) {
	parts := timeText.FindStringSubmatch(text)
	if parts == nil {
		return 0, false
	}
	for i, absent := range []string{2: "00:00", ":00", "+00", "00"} {
		if parts[i] == "" {
			parts[i] = absent
		}
	}
	at, err := time.Parse(time.RFC3339, parts[1]+"T"+parts[2]+parts[3]+parts[4]+":"+parts[5])
	if micros := at.UnixMicro(); err == nil && parts[4][1:]+parts[5] <= "1800" && micros >= batch.MinTimestamp && micros <= batch.MaxTimestamp {
		return micros, true
	}
	return 0, false
}

func FuzzTime(f *testing.F) {
	for text := range strings.SplitSeq(",2026-01-01 00:00:00.123,2024-02-29,2026-02-29,2026-04-31,2026-13-01,2026-01-0x,0000-01-01,2026-1-1,"+
		"2026-01-01T24:00,2026-01-01 23:59:60,2026-01-01 00:00:00.,1969-12-31 23:59:59.123456789,2026-01-01 00:00:00.1234567891,"+
		"2026-01-01 00:00+0530,2026-01-01 00:00:00-08,2026-01-01 00:00+18:01,2026-01-01 00:00:0,0001-01-01 00:00+01:00", ",") {
		f.Add("2026-01-01 00:00:59", text)
	}
	f.Fuzz(func(t *testing.T, earlier, text string) {
		parser := scalar.NewTimeParser(time.UTC)
		for _, text := range []string{earlier, text, text} {
			want, wantOK := parseTime(text)
			got, ok := parser.Parse([]byte(text))
			require.Equal(t, wantOK, ok, text)
			require.Equal(t, want, got, text)
		}
	})
}

func TestTextReadsBack(t *testing.T) {
	kolkata := zone(t, "Asia/Kolkata")
	rapid.Check(t, func(t *rapid.T) {
		micros := rapid.Int64Range(batch.Timestamp.Range()).Draw(t, "micros")
		again, ok := scalar.NewTimeParser(nil).Parse(scalar.AppendTime(nil, micros, kolkata))
		require.True(t, ok)
		require.Equal(t, micros, again)
		f := rapid.Float64().Draw(t, "f")
		same, ok := scalar.ParseFloat(scalar.AppendFloat(nil, f))
		require.True(t, ok)
		require.Equal(t, math.Float64bits(f), math.Float64bits(same))
	})
}

func TestAppendValue(t *testing.T) {
	double, interval := batch.Of(batch.Double), batch.Of(batch.Interval)
	for want, v := range map[string]batch.Value{
		"NULL": {Type: double, Null: true}, "true": {Type: batch.Of(batch.Bool), Int: 1}, "-7": {Type: batch.Of(batch.Int), Int: -7},
		"a b": {Type: batch.Of(batch.String), Text: "a b"}, "1969-12-31T23:59:59.999999Z": {Type: batch.Of(batch.Timestamp), Int: -1},
		"100.0": {Type: double, Float: 100}, "0.1": {Type: double, Float: 0.1}, "1e+21": {Type: double, Float: 1e21},
		"1e-07": {Type: double, Float: 1e-7}, "NaN": {Type: double, Float: math.NaN()}, "Infinity": {Type: double, Float: math.Inf(1)},
		"PT0S": {Type: interval}, "PT1M30S": {Type: interval, Int: 90e6}, "-PT36H": {Type: interval, Int: -36 * 3600e6},
		"PT1H0.01S": {Type: interval, Int: 3600_010000}, "-PT2562047788H54.775808S": {Type: interval, Int: math.MinInt64},
	} {
		require.Equal(t, "x"+want, string(scalar.AppendValue([]byte("x"), v, time.UTC)))
	}
}

func BenchmarkParseFloat(b *testing.B) {
	for _, text := range []string{"21.37", "21.371234567890123"} {
		data := []byte(text)
		b.Run(text, func(b *testing.B) {
			for b.Loop() {
				scalar.ParseFloat(data)
			}
		})
		b.Run(text+"/strconv", func(b *testing.B) {
			for b.Loop() {
				_, _ = strconv.ParseFloat(text, 64)
			}
		})
	}
}

func BenchmarkParseTime(b *testing.B) {
	const text = "2026-01-01 00:00:00.123"
	parser, data := scalar.NewTimeParser(time.UTC), []byte(text)
	b.Run("parser", func(b *testing.B) {
		for b.Loop() {
			parser.Parse(data)
		}
	})
	b.Run("time", func(b *testing.B) {
		for b.Loop() {
			_, _ = time.Parse(time.DateTime, text)
		}
	})
}
