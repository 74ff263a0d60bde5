package expr

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/headwater/headwater/internal/batch"
)

var everydayExpressions = []string{
	"a > 5", "x < y", "x BETWEEN 0.1 AND 0.9", "a + 1", "a * b", "a / 7", "x * 1.8", "p AND q", "p OR q", "s = 'sensor-7'",
	"b <> 0 AND a / b > 1", "CASE WHEN p THEN x ELSE y END", "a IN (1, 3, 5)", "a IN (1, 2, 3, 4, 5, 6, 7, 8, 9, 10)",
	"s LIKE 'sensor-1%'", "s LIKE '%or-1%'", "UPPER(s)", "s || t", "ROUND(x, 2)", "CAST(a AS DOUBLE)", "CAST(x AS STRING)",
	"MAKE_TIMESTAMP(2026, 3, 14, a, b, 0)", "TO_TIMESTAMP_LTZ(a, 3)", "FLOOR(ts, 'HOUR')", "DATE_FORMAT(ts, 'yyyy-MM-dd')",
}

func everydayBatch() *batch.Batch {
	b, random := batch.New(testSchema), rand.New(rand.NewPCG(1, 2))
	for ; b.Len < 2048; b.Len++ {
		for _, c := range b.Columns {
			_, greatest := c.Type.Kind.Range()
			c.Append(batch.Value{Int: random.Int64N(min(greatest, 23) + 1), Float: random.Float64(), Text: "sensor-" + strconv.Itoa(random.IntN(20))})
		}
	}
	return b
}

func TestEvalDoesNotAllocate(t *testing.T) {
	b := everydayBatch()
	for _, sql := range everydayExpressions {
		v := Compile(mustParse(t, sql), Env{})
		var failed batch.Failures
		assert.Zero(t, testing.AllocsPerRun(2, func() { v.Eval(b, &failed) }), sql)
		assert.Empty(t, failed, sql)
	}
}

func BenchmarkEval(b *testing.B) {
	rows := everydayBatch()
	for _, sql := range everydayExpressions {
		b.Run(sql, func(b *testing.B) {
			v := Compile(mustParse(b, sql), Env{})
			var failed batch.Failures
			b.ReportAllocs()
			for b.Loop() {
				v.Eval(rows, &failed)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows.Len), "ns/row")
		})
	}
}
