package sql

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/graph"
)

// values returns what a pipeline writes, without saying which statement does.
func (o outcome) values() string {
	var rows []string
	for _, line := range o.written {
		_, values, _ := strings.Cut(line, " ")
		rows = append(rows, values)
	}
	return strings.Join(rows, "; ")
}

func TestWhereAnExpressionFails(t *testing.T) {
	const (
		view   = "CREATE VIEW d AS SELECT ts, k, v, 10 / v AS q FROM t;\n"
		local  = "CREATE LOCAL VIEW l AS SELECT * FROM d UNION ALL SELECT ts, k, v, 20 / v FROM t;\n"
		column = "CREATE TABLE u (ts TIMESTAMP(3), k STRING, v BIGINT, q AS 10 / v);\n"
		hop    = "HOP(d, ts, INTERVAL '10' SECOND, INTERVAL '20' SECOND)"
	)
	rows := []row{{1, "a", 2}, {2, "zero", 0}, {3, "null", -1}}
	for _, c := range []struct {
		name, text, want string
		rejected         int
	}{
		{"subquery", "SELECT q FROM (SELECT v, 10 / v AS q FROM t) WHERE v <> 0", "5", 0},
		{"view", "SELECT q FROM d WHERE v <> 0", "5", 0},
		{"computed column", column + "SELECT q FROM u WHERE v <> 0", "5", 0},
		{"no filter", column + "SELECT q FROM u", "5; NULL", 1},
		{"another query's view column", "SELECT v FROM d;\nSELECT q FROM d", "0; 2; NULL; 5; NULL", 1},
		{"another query's computed column", column + "SELECT v FROM u;\nSELECT q FROM u WHERE v > 0", "0; 2; NULL; 5", 0},
		{"later conjunct", "SELECT k FROM d WHERE q > 1 AND v <> 0", "'a'", 0},
		{"later filter", "SELECT k FROM (SELECT * FROM d WHERE q > 1) WHERE v <> 0", "'a'", 0},
		{"filter under a filter", "SELECT k FROM (SELECT * FROM t WHERE 10 / v > 1) WHERE v <> 0", "'a'", 0},
		{"guard that can fail", "SELECT q FROM (SELECT v + 0 AS w, q FROM d) WHERE w <> 0", "5", 0},
		{"conjunct keeps its guard", "SELECT k FROM (SELECT *, v + 0 AS w FROM d) WHERE w <> 0 AND 10 / v > 1", "'a'", 0},
		{"NULL still guards", "SELECT k FROM (SELECT * FROM t WHERE v + 0 > 0) WHERE 10 / COALESCE(v, 0) > 1", "'a'", 0},
		{"OR is no guard", "SELECT k FROM d WHERE v = 0 OR q > 1", "'a'", 1},
		{"union in a local view", local + "SELECT q FROM l WHERE v <> 0 AND SITE() <> 'x'", "10; 5", 0},
		{"window", "SELECT q FROM " + hop + " WHERE v <> 0 AND window_start < ts", "5; 5", 0},
		{"aggregate", "SELECT SUM(q) FROM " + hop + " WHERE v <> 0 GROUP BY window_end", "5; 5", 0},
		{"after an aggregate", `SELECT q FROM (SELECT MAX(v) AS m, 10 / MAX(v) AS q FROM ` + hop + ` GROUP BY window_end, k) WHERE m <> 0`, "5; 5", 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			g, err := compile(t, tables+view+c.text)
			require.Nil(t, err, "%v", err)
			out := run(t, g, rows)
			require.Equal(t, c.want, out.values(), g.String())
			require.Len(t, out.discarded, c.rejected, g.String())
		})
	}
}

func TestQueriesShareTheAggregateUnderAFailure(t *testing.T) {
	g, err := compile(t, tables+`CREATE LOCAL VIEW m AS SELECT k, SUM(v) AS n, 10 / SUM(v) AS q
		FROM TUMBLE(t, ts, INTERVAL '1' MINUTE) GROUP BY window_end, k;
		SELECT k FROM m; SELECT q FROM m WHERE n > 0; SELECT q FROM m WHERE n < 0`)
	require.Nil(t, err)
	aggregates := 0
	for _, n := range g.Nodes {
		if _, ok := n.Op.(*graph.Aggregate); ok {
			aggregates++
		}
	}
	require.Equal(t, 1, aggregates)
}

func TestSelectDistinctWithinWindows(t *testing.T) {
	g, err := compile(t, tables+"SELECT DISTINCT window_end, k, v % 2, 7, k FROM TUMBLE(t, ts, INTERVAL '10' SECOND)")
	require.Nil(t, err)
	out := run(t, g, []row{{1, "a", 1}, {2, "a", 3}, {3, "a", -1}, {4, "a", -1}, {11, "a", 1}})
	require.Equal(t, "10 s 'a' 1 7 'a'; 10 s 'a' NULL 7 'a'; 20 s 'a' 1 7 'a'", out.values())
}
