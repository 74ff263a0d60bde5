package expr

import (
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/diag"
)

// TestTyping shows each input line as it is after type-checking, or why it is refused.
func TestTyping(t *testing.T) {
	datadriven.RunTest(t, "testdata/typing.txt", func(t *testing.T, d *datadriven.TestData) string {
		var out strings.Builder
		for sql := range strings.Lines(d.Input) {
			e, err := parse(sql)
			if err != nil {
				var mistake *diag.Error
				require.ErrorAs(t, err, &mistake)
				require.NotEmpty(t, mistake.Hint, sql)
				out.WriteString(mistake.Error() + "\n  " + mistake.Detail())
				continue
			}
			out.WriteString(e.String() + " -- " + e.Type.String())
			if e.CanFail() {
				out.WriteString(", can fail")
			}
			if e.Varies() {
				out.WriteString(", varies")
			}
			out.WriteString("\n")
		}
		return out.String()
	})
}

func TestOddColumnNamesAreQuoted(t *testing.T) {
	for name, want := range map[string]string{"pm2.5": "`pm2.5`", "null": "`null`", "a`b": "`a``b`", "1": "`1`", "année": "année", "": "$3"} {
		assert.Equal(t, want, Column(3, batch.Field{Name: name}).String())
	}
}

func TestEqual(t *testing.T) {
	distinct := []string{
		"a + 1", "b + 1", "a - 1", "1 + a", "a + 2", "0.0", "-0.0", "0", "''", "CAST(NULL AS INT)", "NULL",
		"COALESCE(a, b)", "COALESCE(a, b, a)", "CAST(ts AS TIMESTAMP(0))", "ASSIGN(ts AS TIMESTAMP(0))",
	}
	for _, a := range distinct {
		for _, b := range distinct {
			assert.Equal(t, a == b, mustParse(t, a).Equal(mustParse(t, b)), "%s and %s", a, b)
		}
	}
	assert.True(t, mustParse(t, "pow(x, 2)").Equal(mustParse(t, "POWER(x, 2.0)")))
	assert.True(t, Column(0, batch.Field{Name: "a"}).Equal(Column(0, batch.Field{Name: "b"})))
}

func TestRewriteSharesWhatItLeaves(t *testing.T) {
	e, a, b := mustParse(t, "(a + 1) * (b + 2)"), mustParse(t, "a"), mustParse(t, "-a")
	assert.Same(t, e, e.Rewrite(func(*Expr) *Expr { return nil }))
	changed := e.Rewrite(func(e *Expr) *Expr {
		if e.Equal(a) {
			return b
		}
		return nil
	})
	assert.Equal(t, "(a + 1) * (b + 2)", e.String())
	assert.Same(t, e.Args[1], changed.Args[1])
	var seen []string
	changed.Args[0].Walk(func(e *Expr) { seen = append(seen, e.String()) })
	assert.Equal(t, []string{"-a + 1", "-a", "a", "1"}, seen)
}

func TestConstant(t *testing.T) {
	v, ok, err := Constant(mustParse(t, "6 * 7"), Env{})
	require.NoError(t, err)
	assert.True(t, ok)
	assert.Equal(t, batch.Value{Type: batch.Of(batch.Int), Int: 42}, v)
	_, _, err = Constant(mustParse(t, "1 / 0"), Env{})
	require.EqualError(t, err, "division by zero in 1 / 0")
	for _, sql := range []string{"a + 1", "UPPER(SITE())", "NOW()"} {
		_, ok, err = Constant(mustParse(t, sql), Env{})
		require.NoError(t, err)
		assert.False(t, ok, sql)
	}
}

func TestAssignKeepsATimestampsDigits(t *testing.T) {
	v, _, err := Constant(mustParse(t, "ASSIGN(TIMESTAMP '1970-01-01 00:00:00.000001' AS TIMESTAMP(0))"), Env{})
	require.NoError(t, err)
	assert.Equal(t, batch.Value{Type: batch.Type{Kind: batch.Timestamp}, Int: 1}, v)
}

func TestFailuresNameTheCauseAndTheValues(t *testing.T) {
	b := rowsOf(t, "a b s", "6 3 '1'", "7 0 'x'", "1 1 '\x1b"+strings.Repeat("é", 100)+"'")
	failed := batch.Failures{{Row: 9, Reason: "earlier"}}
	c := Compile(mustParse(t, "COALESCE(a / b, 0) + COALESCE(CAST(s AS INT), 0)"), Env{}).Eval(b, &failed)
	assert.Equal(t, batch.Failures{
		{Row: 9, Reason: "earlier"},
		{Row: 1, Reason: "division by zero in a / b, where a is 7, b is 0"},
		{Row: 2, Reason: "not a valid INT in CAST(s AS INT), where s is '\uFFFD" + strings.Repeat("é", 31) + "...'"},
	}, failed)
	assert.Equal(t, []int64{3, 0, 0}, c.Ints)
	assert.Equal(t, []bool{false, true, true}, c.Nulls)
}

func TestAColumnsTextIsBounded(t *testing.T) {
	b := rowsOf(t, "s", "'abcd'", "'abcd'", "'abcd'")
	for _, sql := range []string{"'abcd'", "s || ''", "COALESCE(s, t)", "LEFT(s, 9)"} {
		v := Compile(mustParse(t, sql), Env{})
		v.pass.textBytes = 10
		for range 2 {
			var failed batch.Failures
			c := v.Eval(b, &failed)
			require.Len(t, failed, 1, sql)
			assert.Contains(t, failed[0].Reason, columnTooLong)
			assert.Equal(t, "abcdabcd", string(c.Bytes))
			assert.True(t, c.IsNull(2))
		}
	}
}

func TestTheClockIsReadForEachBatch(t *testing.T) {
	seconds := int64(0)
	v := Compile(mustParse(t, "UNIX_TIMESTAMP() + 100"), Env{Now: func() time.Time { seconds++; return time.Unix(seconds, 0) }})
	assert.Equal(t, []int64{101, 101}, v.Eval(&batch.Batch{Len: 2}, nil).Ints)
	assert.Equal(t, []int64{102}, v.Eval(&batch.Batch{Len: 1}, nil).Ints)
}
