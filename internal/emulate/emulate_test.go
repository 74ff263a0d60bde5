package emulate

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/catalog"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/sql"
	"github.com/headwater/headwater/internal/topology"
)

const rowsPerSite = 100_000

var table = fmt.Sprintf(`CREATE TABLE t (ts TIMESTAMP(3), k BIGINT, WATERMARK FOR ts AS ts) WITH (
	'connector' = 'datagen', 'rows-per-second' = 'unlimited', 'number-of-rows' = '%d',
	'fields.ts.start' = '2025-01-01 00:00:00', 'fields.ts.step' = '1 ms');`, rowsPerSite)

// Site a starts cut off, until the test heals it.
const twoSpokes = `
sites:
  - {name: hub, tier: hub}
  - {name: a, tier: spoke, sources: {t: {}}}
  - {name: b, tier: spoke, sources: {t: {}}}
defaults:
  in-region: {latency: 0ms, bandwidth: 10Gbit}
  cross-region: {latency: 0ms, bandwidth: 10Gbit}
events:
  - {at: 0s, cut: a, for: 1h}
`

type started struct {
	*Run
	stdout *bytes.Buffer
	stop   func()
	wait   func() error
}

func start(t *testing.T, queries, layout string, queueBytes int64) started {
	g, err := sql.Compile(&diag.Source{Name: "p.sql", Text: table + queries})
	require.NoError(t, err)
	sites, err := topology.Parse(&diag.Source{Name: "t.yaml", Text: layout})
	require.NoError(t, err)
	p, err := plan.New(g, sites, plan.Auto)
	require.NoError(t, err)
	stdout := new(bytes.Buffer)
	host := catalog.NewHost(nil, stdout, os.LookupEnv)
	host.Tuning.BlockBytes = 16 << 10
	run, err := Prepare(p, Options{Host: host, RejectsDir: t.TempDir(), QueueBytes: queueBytes})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = run.Execute(ctx)
	}()
	t.Cleanup(func() {
		stop()
		<-done
		require.NoError(t, run.Close())
	})
	return started{run, stdout, stop, func() error {
		<-done
		return err
	}}
}

func (r *Run) readAt(site string) int64 {
	for _, task := range r.tasks {
		if task.Plan.Site.Name == site {
			return task.Stats.Read.Load()
		}
	}
	return 0
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, time.Millisecond)
}

func TestAFullOutboxHoldsItsSourceBack(t *testing.T) {
	run := start(t, `CREATE TABLE o (k BIGINT, j BIGINT, i BIGINT, h BIGINT) WITH ('connector' = 'blackhole');
		INSERT INTO o SELECT k, k / 3, k / 5, k / 7 FROM t;`, twoSpokes, 64<<10)
	eventually(t, func() bool { return run.readAt("a") > 0 && run.tasks[2].Stats.Written.Load() == rowsPerSite })
	require.Less(t, run.readAt("a"), int64(rowsPerSite), "a has nowhere to put its rows")

	run.sites.network.Heal("a")
	require.NoError(t, run.wait())
	require.Equal(t, Rows{Read: 2 * rowsPerSite, Written: 2 * rowsPerSite}, run.Report().Rows)
}

// All of one site's partials together are several times the hub's budget.
const heavyQueries = `SET 'state.max-memory' = '6 mb';
	CREATE VIEW v AS SELECT window_time AS ts, COUNT(*) AS n, MIN(k) AS lo, MAX(k) AS hi, VAR_POP(k) AS spread
		FROM TUMBLE(t, ts, INTERVAL '1' SECOND) GROUP BY window_start, window_end, window_time, k;
	SELECT SUM(n) AS n, MIN(lo) < MAX(hi) AS ordered, MAX(spread) AS spread
		FROM TUMBLE(v, ts, INTERVAL '1' HOUR) GROUP BY window_start, window_end;
	CREATE TABLE here (n BIGINT) WITH ('connector' = 'blackhole', 'scope' = 'local');
	INSERT INTO here SELECT COUNT(*) FROM TUMBLE(t, ts, INTERVAL '1' SECOND) GROUP BY window_start, window_end;`

func TestAHubLeavesALeadersFramesInItsInbox(t *testing.T) {
	atHub := strings.NewReplacer("tier: hub}", "tier: hub, sources: {t: {}}}", "b, tier: spoke, sources: {t: {}}", "b, tier: spoke").Replace(twoSpokes)
	for leader, layout := range map[string]string{"b": twoSpokes, "hub": atHub} {
		t.Run(leader+" leads", func(t *testing.T) {
			run := start(t, heavyQueries, layout, 0)
			eventually(t, func() bool { return run.readAt(leader) == rowsPerSite })
			run.sites.network.Heal("a")
			require.NoError(t, run.wait())
			require.JSONEq(t, `{"n": 200000, "ordered": true, "spread": 0}`, run.stdout.String())
		})
	}
}

func TestAStopDuringACutLeavesThemThereToo(t *testing.T) {
	run := start(t, heavyQueries, twoSpokes, 0)
	eventually(t, func() bool { return run.readAt("a")+run.readAt("b") == 2*rowsPerSite })
	run.stop()
	require.NoError(t, run.wait())
	require.Equal(t, []string{"a", "b"}, run.Report().Undelivered)
}
