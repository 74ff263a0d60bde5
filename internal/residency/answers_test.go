package residency_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/sql"
)

const threeSites = `sites:
- {name: hub, tier: hub, region: core}
- {name: lyon, tier: spoke, region: eu, sources: {visits: {}}}
- {name: nice, tier: spoke, region: eu, sources: {visits: {}}}
- {name: pune, tier: spoke, region: asia, sources: {visits: {}}}
`

func visits(rule, query string) string {
	return `CREATE TABLE visits (ts TIMESTAMP(3), patient STRING, pulse DOUBLE, WATERMARK FOR ts AS ts)
WITH ('connector' = 'filesystem', 'path' = '${site}.csv'` + rule + `);
CREATE VIEW w AS SELECT * FROM TUMBLE(visits, ts, INTERVAL '1' MINUTE);
` + query
}

// runVisits gives no group of rows a pulse that is also its sum or its mean.
func runVisits(t *testing.T, rule, query string) ([]string, []crossing) {
	dir := t.TempDir()
	for i, site := range []string{"lyon", "nice", "pune"} {
		text := "ts,patient,pulse\n"
		for row := range 12 {
			text += fmt.Sprintf("2026-01-01 00:0%d:%02d,secret-%d,%d.125\n", row/4, row, (row*row+i)%5, 1_000_000_000+row*row*(2*i+1))
		}
		writeFiles(t, dir, map[string]string{site + ".csv": text})
	}
	p, err := planIn(t, dir, visits(rule, query), threeSites, plan.Auto)
	require.NoError(t, err)
	return run(t, dir, p)
}

func TestAnAggregateThatIsKeptGivesTheSameAnswer(t *testing.T) {
	for _, c := range []struct{ reach, query string }{
		{"site", "SELECT SITE(), window_end, COUNT(DISTINCT patient) FROM w GROUP BY window_start, window_end, SITE()"},
		{"region", "SELECT REGION(), window_end, COUNT(DISTINCT patient) FROM w GROUP BY window_start, window_end, REGION()"},
		{"region", "SELECT REGION(), COUNT(*) FROM visits GROUP BY REGION(), patient, SESSION(ts, INTERVAL '1' MINUTE)"},
		{"site", `SELECT window_end, MAX(n) FROM (SELECT window_start, window_end, COUNT(*) AS n FROM w GROUP BY window_start, window_end, SITE(), patient)
			GROUP BY window_start, window_end`},
	} {
		want, _ := runVisits(t, "", c.query)
		got, crossed := runVisits(t, fmt.Sprintf(", 'residency.%s-columns' = 'patient'", c.reach), c.query)
		require.NotEmpty(t, want)
		require.Equal(t, want, got, c.query)
		for _, value := range crossed {
			if c.reach == "site" || value.from.Region != value.to.Region {
				require.NotContains(t, value.Text, "secret", c.query)
			}
		}
	}
}

func TestThePartialOfAVarianceHoldsNoValue(t *testing.T) {
	const query = "SELECT window_end, STDDEV(pulse) AS spread FROM w GROUP BY window_start, window_end"
	measure := func(rule string) (spreads []float64, values int) {
		lines, crossed := runVisits(t, rule, query)
		for _, line := range lines {
			var row struct{ Spread float64 }
			require.NoError(t, json.Unmarshal([]byte(line), &row))
			spreads = append(spreads, row.Spread)
		}
		for _, c := range crossed {
			if c.Type.Kind == batch.Double && strings.HasSuffix(fmt.Sprintf("%.3f", c.Float), ".125") {
				values++
			}
		}
		return spreads, values
	}
	want, values := measure("")
	require.Positive(t, values)
	got, values := measure(", 'residency.site-columns' = 'pulse'")
	require.Zero(t, values)
	require.Len(t, got, 3)
	require.InEpsilonSlice(t, want, got, 1e-12)
}

func TestARuleChangesOnlyThePlansThatItMust(t *testing.T) {
	const rule = ", 'residency.site-columns' = 'patient, pulse'"
	for query, same := range map[string]bool{
		"SELECT SITE(), COUNT(patient), STDDEV(pulse) FROM w GROUP BY window_start, window_end, SITE()": true,
		"SELECT SITE(), COUNT(DISTINCT patient) FROM w GROUP BY window_start, window_end, SITE()":       false,
	} {
		var graphs []*graph.Graph
		var prints []uint64
		for _, text := range []string{visits("", query), visits(rule, query)} {
			g, err := sql.Compile(&diag.Source{Name: "p.sql", Text: text})
			require.NoError(t, err)
			p, err := plan.New(g, parseSites(t, "", threeSites), plan.Auto)
			require.NoError(t, err)
			graphs, prints = append(graphs, g), append(prints, p.Fingerprint())
		}
		keeps, _ := plan.KeepsState(graphs[0], graphs[1])
		require.Equal(t, [2]bool{same, same}, [2]bool{prints[0] == prints[1], keeps}, query)
	}
}
