package sql

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// series repeats pattern n times, with {i} counting from 1 and {p} one behind it.
func series(n int, pattern string) string {
	var out strings.Builder
	for i := range n {
		out.WriteString(strings.ReplaceAll(strings.ReplaceAll(pattern, "{i}", fmt.Sprint(i+1)), "{p}", fmt.Sprint(i)))
	}
	return out.String()
}

func TestLimits(t *testing.T) {
	const view0 = "CREATE VIEW v0 AS SELECT * FROM t;"
	nest := func(n int, before, inside, after string) string {
		return strings.Repeat(before, n) + inside + strings.Repeat(after, n)
	}
	wide := "CREATE TABLE w (c0 INT" + series(4095, ", c{i} INT") + ");"
	for _, c := range []struct{ name, text, refusal string }{
		{"source", strings.Repeat(" ", 1<<20), "limit of 1 MiB"},
		{"name", "SELECT " + strings.Repeat("a", 1025) + " FROM t", "1024 bytes"},
		{"parentheses", "SELECT " + nest(100_000, "(", "v", ")") + " FROM t", "limit of 256 levels"},
		{"subqueries", nest(1000, "SELECT * FROM (", "SELECT * FROM t", ")"), "limit of 256 levels"},
		{"windows", "SELECT * FROM " + nest(1000, "TUMBLE(", "t", ", ts, INTERVAL '1' DAY)"), "limit of 256 levels"},
		{"negations", "SELECT " + strings.Repeat("NOT ", 100_000) + "TRUE FROM t", "limit of 256 levels"},
		{"sum", "SELECT v" + strings.Repeat("+v", 100_000) + " FROM t", "limit of 256 levels"},
		{"sums of sums", "SELECT " + nest(100, "(", "v", strings.Repeat("+v", 100)+")") + " FROM t", "limit of 256 levels"},
		{"long sum", "SELECT v" + strings.Repeat("+v", 250) + " FROM t", ""},
		{"long OR", "SELECT * FROM t WHERE v = 0" + series(3000, " OR v = {i}"), ""},
		{"long IN", "SELECT * FROM t WHERE v IN (0" + series(10_000, ", {i}") + ")", ""},
		{"long UNION", "SELECT v FROM t" + series(500, " UNION ALL SELECT v + {i} FROM t"), ""},
		{"widest table", wide + "SELECT * FROM w", ""},
		{"wider table", "CREATE TABLE w (c0 INT" + series(4096, ", c{i} INT") + ")", "limit of 4096 columns"},
		{"wider query", wide + "SELECT *, 1 FROM w", "limit of 4096 columns"},
		{"doubling stars", view0 + series(40, "CREATE VIEW v{i} AS SELECT *, * FROM v{p};"), "limit of 4096 columns"},
		{"wide filters", wide + strings.Repeat("SELECT c1 FROM w WHERE c0 > 0;", 300), "limit of 1000000 columns and terms"},
		{"operators", strings.Repeat("SELECT v FROM t;", 4000), "pipeline has more than the limit of 10000 operators"},
		{"long chain", view0 + series(900, "CREATE VIEW v{i} AS SELECT x + 1 AS x FROM v{p};") + "SELECT * FROM v900", ""},
		{"longer chain", view0 + series(1000, "CREATE VIEW v{i} AS SELECT * FROM v{p};"), "limit of 1000 operators in a row"},
		{"doubling views", view0 + series(60, "CREATE VIEW v{i} AS SELECT * FROM v{p} UNION ALL SELECT * FROM v{p};"), "views written out"},
		{"doubling aliases", view0 + series(60, "CREATE VIEW v{i} AS SELECT x + x AS x FROM v{p};") + "SELECT * FROM v60", ""},
		{"filtered aliases", view0 + series(60, "CREATE VIEW v{i} AS SELECT v + v AS v FROM v{p} WHERE v > 0;") + "SELECT * FROM v60", ""},
		{"long filtered UNION", "SELECT * FROM (SELECT v, v AS w FROM t" + series(500, " UNION ALL SELECT v, v + {i} FROM t") + ") WHERE v > 0", ""},
		{"copied views", view0 + series(200, "CREATE VIEW v{i} AS SELECT v + 1 AS v FROM v{p};") + series(100, "SELECT v FROM v200 WHERE v > {i};"), "copying the expressions"},
		{"doubling columns", "CREATE TABLE c (c0 INT" + series(60, ", c{i} AS c{p} + c{p}") + ")", "limit of 100000 terms"},
		{"deep columns", "CREATE TABLE c (c0 INT" + series(600, ", c{i} AS c{p} + 1") + ")", "limit of 512 levels"},
		{"doubling CASE", "SELECT " + nest(60, "CASE ", "v", " WHEN 1 THEN 2 WHEN 2 THEN 1 END") + " FROM t", "limit of 100000 terms"},
		{"nested BETWEEN", "SELECT " + nest(60, "(", "TRUE", " BETWEEN FALSE AND TRUE)") + " FROM t", ""},
		{"repeated text", "SELECT CASE '" + strings.Repeat("a", 500_000) + "'" + series(20, " WHEN k THEN {i}") + " END FROM t", "limit of 100000 terms"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := compile(t, tables+c.text)
			if c.refusal == "" {
				require.Nil(t, err, "%v", err)
				return
			}
			require.NotNil(t, err)
			require.Contains(t, err.Msg, c.refusal)
		})
	}
}
