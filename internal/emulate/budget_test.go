package emulate

import (
	"bytes"
	"context"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/catalog"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/sql"
	"github.com/headwater/headwater/internal/topology"
)

func TestARunWaitsForTheNextDayAlsoAfterARestart(t *testing.T) {
	t.Parallel()
	const limit = 600e3 // Three quarters of the rows.
	g, err := sql.Compile(&diag.Source{Name: "p.sql", Text: table + `
		CREATE TABLE o (k BIGINT) WITH ('connector' = 'blackhole'); INSERT INTO o SELECT k FROM t;`})
	require.NoError(t, err)
	sites, err := topology.Parse(&diag.Source{Name: "t.yaml", Text: `
sites: [{name: hub, tier: hub}, {name: a, tier: spoke, sources: {t: {}}}]
defaults: {cross-region: {latency: 0ms, bandwidth: 10Gbit, daily-budget: 600kB}}`})
	require.NoError(t, err)
	p, err := plan.New(g, sites, plan.Auto)
	require.NoError(t, err)

	var late atomic.Int64
	dir := t.TempDir()
	execute := func(waiting func(stop func())) Report {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var notices []string
		run, err := Prepare(p, Options{
			Host: catalog.NewHost(nil, new(bytes.Buffer), os.LookupEnv), DataDir: dir, RejectsDir: dir,
			Clock: func() time.Time { return time.Date(2030, 1, 1, 23, 59, 50+int(late.Load()), 0, time.UTC) },
			Notice: func(text string) {
				notices = append(notices, text)
				waiting(stop)
			},
		})
		require.NoError(t, err)
		require.NoError(t, run.Execute(ctx))
		require.NoError(t, run.Close())
		require.Len(t, notices, 1)
		require.Contains(t, notices[0], "frames between a and hub wait, as the daily budget of 600 kB is spent down to its reserve until 00:00 UTC")
		return run.Report()
	}

	first := execute(func(stop func()) { stop() })
	require.InDelta(t, 0.95*limit, first.WANBytes, 0.05*limit)
	require.InDelta(t, first.WANBytes, first.Budgets[0].Spent, 1000)
	require.NotEmpty(t, first.Budgets[0].Waiting)

	second := execute(func(func()) { late.Store(20) })
	require.True(t, second.Finished)
	require.EqualValues(t, rowsPerSite, second.Written)
	require.Less(t, second.Budgets[0].Spent, int64(limit))
}

func TestASpentBudgetWithinARegionHoldsNoFrames(t *testing.T) {
	t.Parallel()
	run := start(t, "SELECT COUNT(*) FROM t;", twoSpokes, 0)
	require.Contains(t, run.explainHold(&allowed{ends: [2]string{"a", "b"}}), "a and b merge no partials with each other")
	run.sites.network.Heal("a")
	run.sites.redial("a")
}
