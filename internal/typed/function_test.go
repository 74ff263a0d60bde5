package typed

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/scalar"
	"github.com/headwater/headwater/internal/usercode"
)

func sqlValue(v any) batch.Value {
	switch v := v.(type) {
	case int64:
		return batch.Value{Type: batch.Of(batch.BigInt), Int: v}
	case int:
		return sqlValue(int64(v))
	case float64:
		return batch.Value{Type: batch.Of(batch.Double), Float: v}
	case string:
		return batch.Value{Type: batch.Of(batch.String), Text: v}
	case batch.Value:
		return v
	}
	return batch.Value{Null: true}
}

func bindFunction(t testing.TB, fn any, args ...*expr.Expr) *expr.Expr {
	f, err := NewFunction("F", fn)
	require.NoError(t, err)
	e, err := expr.NewFunction("F", f.Params, f.Nullable, f.Result, f.Start).Call(args...)
	require.NoError(t, err)
	return e
}

// evaluateOver returns e for a column of values, with "!" and the reason for a row that fails.
func evaluateOver(t *testing.T, e *expr.Expr, values ...any) (results []string) {
	b := batch.New(batch.Schema{{Type: sqlValue(values[0]).Type}})
	for _, v := range values {
		b.AppendRow(sqlValue(v))
	}
	evaluator := expr.Compile(e, expr.Env{})
	evaluator.Eval(b, new(batch.Failures)) // So that the buffers are used ones.
	var failed batch.Failures
	out := evaluator.Eval(b, &failed)
	require.Equal(t, b.Len, out.Len())
	for row := range b.Len {
		results = append(results, string(scalar.AppendValue(nil, out.Value(row), time.UTC)))
	}
	for _, f := range failed {
		require.True(t, out.IsNull(int(f.Row)))
		results[f.Row] = "!" + f.Reason
	}
	return results
}

func columnLike(v any) *expr.Expr {
	return expr.Column(0, batch.Field{Name: "x", Type: sqlValue(v).Type})
}

func TestFunctionsOfEachType(t *testing.T) {
	type level int8
	noon := batch.Value{Type: batch.Of(batch.Timestamp), Int: 12 * 3600e6}
	interval := func(micros int64) batch.Value { return batch.Value{Type: batch.Of(batch.Interval), Int: micros} }
	for _, c := range []struct {
		fn     any
		values []any
		want   string // The start of each result.
	}{
		{strings.ToUpper, []any{"a", nil, "", "bc"}, "A|NULL||BC"},
		{strconv.Atoi, []any{"x", "12"}, `!strconv.Atoi: parsing "x": invalid syntax in F(x), where x is 'x'|12`},
		{math.Sqrt, []any{4, 9}, "2.0|3.0"},
		{func(v int64) bool { return v > 0 }, []any{1, 0}, "true|false"},
		{func(v level) level { return -v }, []any{3, 300, nil}, "-3|!|NULL"},
		{func(v uint8) uint8 { return v }, []any{255, 256, -1}, "255|!argument 1 does not fit in Go's uint8|!argument 1"},
		{func(v uint64) uint64 { return v * 2 }, []any{1, int64(math.MaxInt64)}, "2|!a result too large"},
		{func(v float32) float32 { return v }, []any{0.5, 1e300}, "0.5|!argument 1"},
		{func(v *string) *string { return v }, []any{"a", nil, ""}, "a|NULL|"},
		{func(v *int) bool { return v == nil }, []any{1, nil}, "false|true"},
		{func(v []byte) int { v[0]++; return int(v[0]) }, []any{"a", "b"}, "98|99"},
		{func(v time.Time) time.Time { return v.Add(time.Microsecond) }, []any{noon}, "1970-01-01T12:00:00.000001Z"},
		{func(v time.Time) time.Time { return v.AddDate(9000, 0, 0) }, []any{noon}, "!a result outside"},
		{func(v time.Duration) time.Duration { return 2 * v }, []any{interval(1e6), interval(1 << 60)}, "PT2S|!argument 1"},
		{func(*float64) (int16, error) { return 0, errors.New("two\nlines") }, []any{1.0}, `!two\nlines`},
		{func(n int) string { return strings.Repeat("a", n) }, []any{maxResultBytes + 1, 1}, "!string longer than 16 MiB|a"},
	} {
		want := strings.Split(c.want, "|")
		for i, got := range evaluateOver(t, bindFunction(t, c.fn, columnLike(c.values[0])), c.values...) {
			if strings.HasPrefix(want[i], "!") {
				got = got[:min(len(got), len(want[i]))]
			}
			require.Equal(t, want[i], got, "%T", c.fn)
		}
	}
}

func TestFunctionPanicFailsItsRowOnly(t *testing.T) {
	for _, fn := range []any{func(v int64) int64 { return 6 / v }, func(v int32) int32 { return 6 / v }} {
		got := evaluateOver(t, bindFunction(t, fn, columnLike(0)), 0, 2, 0, 3)
		require.Equal(t, []string{got[0], "3", got[0], "2"}, got)
		require.True(t, usercode.IsPanic(got[0]), got[0])
		require.Contains(t, got[0], "function F panicked: runtime error: integer divide by zero in F(")
		require.Contains(t, got[0], "function_test.go:")
	}
}

func TestFunctionIsCalledOnlyForRowsThatNeedIt(t *testing.T) {
	var seen []string
	note := func(v *int64, suffix string) string {
		seen = append(seen, strconv.FormatInt(*v, 10)+suffix)
		return "called"
	}
	call := func(name string, args ...*expr.Expr) *expr.Expr {
		e, err := expr.Call(name, args...)
		require.NoError(t, err)
		return e
	}
	x, literal := columnLike(0), func(v any) *expr.Expr { return expr.Literal(sqlValue(v)) }
	e := call("CASE", call("<", x, literal(5)), bindFunction(t, note, call("/", literal(6), x), literal("s")), literal("other"))
	got := evaluateOver(t, e, 9, 0, 2)
	require.Equal(t, []string{"other", got[1], "called"}, got)
	require.Contains(t, got[1], "division by zero")
	require.Equal(t, []string{"3s", "3s"}, seen)

	seen = nil
	constant := bindFunction(t, note, literal(1), literal(""))
	expr.Compile(constant, expr.Env{})
	_, ok, err := expr.Constant(constant, expr.Env{})
	require.NoError(t, err)
	require.False(t, ok)
	require.Empty(t, seen, "planning must not run it")
}

func TestFunctionSignaturesThatAreRefused(t *testing.T) {
	for want, fn := range map[string]any{
		"not a func":            "upper",
		"is <nil>":              nil,
		"that can be called":    (func() int)(nil),
		"variadic":              func(...int) int { return 0 },
		"must return one value": func(int) {},
		"a value and an error":  func(int) (int, bool) { return 0, true },
		"parameter 2 is []int":  func(int, []int) int { return 0 },
		"its result is error":   func() error { return nil },
	} {
		_, err := NewFunction("F", fn)
		require.ErrorContains(t, err, want)
	}
}

func BenchmarkFunction(b *testing.B) {
	for name, fn := range map[string]any{"direct": math.Abs, "reflected": func(v float32) float32 { return v }} {
		b.Run(name, func(b *testing.B) {
			in := &batch.Batch{Len: 4096, Columns: []*batch.Column{{Type: batch.Of(batch.Double), Floats: make([]float64, 4096)}}}
			evaluator := expr.Compile(bindFunction(b, fn, columnLike(0.0)), expr.Env{})
			b.ReportAllocs()
			for b.Loop() {
				evaluator.Eval(in, nil)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*in.Len), "ns/row")
		})
	}
}
