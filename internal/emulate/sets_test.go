package emulate

import (
	"context"
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/catalog"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/sql"
	"github.com/headwater/headwater/internal/topology"
)

func TestSitesStopMergingSetsThatHaveNothingInCommon(t *testing.T) {
	t.Parallel()
	g, err := sql.Compile(&diag.Source{Name: "p.sql", Text: `
		CREATE TABLE t (ts TIMESTAMP(3), k INT, visitor BIGINT, WATERMARK FOR ts AS ts) WITH ('connector' = 'datagen',
			'rows-per-second' = '10000', 'fields.ts.start' = '2025-01-01 00:00:00', 'fields.ts.step' = '1 ms', 'fields.k.values' = '1, 2');
		SELECT k, COUNT(DISTINCT visitor) FROM TUMBLE(t, ts, INTERVAL '0.3' SECOND) GROUP BY window_start, window_end, k;`})
	require.NoError(t, err)
	sites, err := topology.Parse(&diag.Source{Name: "t.yaml", Text: `
x-spoke: &spoke {tier: spoke, region: eu, sources: {t: {}}}
sites: [{name: hub, tier: hub}, {<<: *spoke, name: a}, {<<: *spoke, name: b}]
defaults: {in-region: {cost: 0.06}, cross-region: {cost: 0.18}}`})
	require.NoError(t, err)
	p, err := plan.New(g, sites, plan.Auto)
	require.NoError(t, err)
	run, err := Prepare(p, Options{Host: catalog.NewHost(nil, io.Discard, os.LookupEnv), RejectsDir: t.TempDir()})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- run.Execute(ctx) }()
	defer func() {
		stop()
		require.NoError(t, <-done)
		require.NoError(t, run.Close())
	}()
	require.Eventually(t, func() bool {
		for _, task := range run.tasks {
			if relay := task.Status().Relay; relay != nil && relay.Routing == "merging would not pay" {
				return true
			}
		}
		return false
	}, time.Minute, 5*time.Millisecond)
}
