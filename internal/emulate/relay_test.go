package emulate

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/catalog"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/sql"
	"github.com/headwater/headwater/internal/topology"
)

const (
	circleSites = "abcd"
	circleKeys  = 50
)

// Each site has each key twice in each window, and counts them in a digit of its own.
const circleQuery = `SET 'global.max-wait' = '50 ms';
CREATE TABLE t (ts TIMESTAMP(3), id BIGINT, WATERMARK FOR ts AS ts) WITH (
	'connector' = 'datagen', 'rows-per-second' = '1000', 'fields.ts.start' = '2025-01-01 00:00:00', 'fields.ts.step' = '1 ms',
	'fields.id.kind' = 'sequence', 'fields.id.start' = '0', 'fields.id.end' = '1000000000');
CREATE VIEW v AS SELECT ts, id, MOD(id, 50) AS k, CASE SITE() WHEN 'a' THEN 1000 WHEN 'b' THEN 100 WHEN 'c' THEN 10 ELSE 1 END AS digit FROM t;
SELECT MIN(id) / 100 AS pane, k, SUM(digit) AS digits, MISSING_SITES() AS missing
FROM TUMBLE(v, ts, INTERVAL '0.1' SECOND) GROUP BY window_start, window_end, k;`

const circleLayout = `
x-spoke: &spoke {tier: spoke, region: eu, sources: {t: {}}}
sites: [{name: hub, tier: hub}, {<<: *spoke, name: a}, {<<: *spoke, name: b}, {<<: *spoke, name: c}, {<<: *spoke, name: d}]
defaults: {in-region: {latency: 1ms}, cross-region: {latency: 5ms}}
`

type counted struct {
	Pane, K, Digits int
	Missing         string
	Op              string `json:"_op"`
}

// board is the results of circleQuery, with their corrections applied.
type board struct {
	mu    sync.Mutex
	rest  []byte
	rows  map[[2]int]counted
	last  int // The latest window.
	wrong []string
}

func (b *board) Write(text []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.rest = append(b.rest, text...); ; {
		line, rest, whole := bytes.Cut(b.rest, []byte("\n"))
		if !whole {
			return len(text), nil
		}
		var row counted
		if err := json.Unmarshal(line, &row); err != nil {
			return 0, err
		}
		group := [2]int{row.Pane, row.K}
		old, held := b.rows[group]
		if held != (row.Op == "delete") || held && old.Missing == "" || !row.exact() {
			b.wrong = append(b.wrong, string(line))
		}
		if b.rows[group], b.last, b.rest = row, max(b.last, row.Pane), rest; held {
			delete(b.rows, group)
		}
	}
}

// exact reports whether the row has all of each site that is not missing, and nothing twice.
func (c counted) exact() bool {
	for i, digit := range fmt.Sprintf("%04d", c.Digits) {
		if digit > '2' || digit < '2' && !strings.Contains(c.Missing, circleSites[i:i+1]) {
			return false
		}
	}
	return true
}

// await waits until all windows up to one some way past the latest lack no site but that.
func (b *board) await(t *testing.T, absent string) {
	t.Helper()
	b.mu.Lock()
	through := b.last + 3
	b.mu.Unlock()
	require.Eventually(t, func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		for i := range (through + 1) * circleKeys {
			if row, ok := b.rows[[2]int{i / circleKeys, i % circleKeys}]; !ok || row.Missing != "" && row.Missing != absent {
				return false
			}
		}
		return true
	}, time.Minute, 5*time.Millisecond)
}

func TestNobodyWaitsForAPointOrCoordinatorThatIsCutOff(t *testing.T) {
	for _, c := range []struct {
		name, strategy string
		victim         int // In the order of preference as coordinator.
	}{{"a point", "coordinated", 2}, {"the coordinator", "coordinated", 0}, {"the only point", "all-to-one", 0}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			results := &board{rows: map[[2]int]counted{}}
			run := startCircle(t, c.strategy, results)
			members := run.plan.Tasks[slices.IndexFunc(run.plan.Tasks, func(task *plan.Task) bool { return task.Circle != nil })].Circle.Members
			victim := members[c.victim].Site
			awaitMerging := func(at func(site string) bool) {
				before := run.mergedAt(at)
				eventually(t, func() bool { return run.mergedAt(at) > before })
			}
			isVictim := func(site string) bool { return site == victim }
			awaitMerging(isVictim)

			run.Cut(victim) // The source never pauses, so each site is within a window.
			results.await(t, victim)
			awaitMerging(func(site string) bool { return site != victim })

			run.Heal(victim)
			results.await(t, "")
			results.mu.Lock()
			defer results.mu.Unlock()
			require.Empty(t, results.wrong)
		})
	}
}

func startCircle(t *testing.T, strategy string, results *board) *Run {
	g, err := sql.Compile(&diag.Source{Name: "p.sql", Text: "SET 'wan.strategy' = '" + strategy + "';" + circleQuery})
	require.NoError(t, err)
	sites, err := topology.Parse(&diag.Source{Name: "t.yaml", Text: circleLayout})
	require.NoError(t, err)
	p, err := plan.New(g, sites, plan.Auto)
	require.NoError(t, err)
	run, err := Prepare(p, Options{Host: catalog.NewHost(nil, results, os.LookupEnv), RejectsDir: t.TempDir()})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- run.Execute(ctx) }()
	t.Cleanup(func() {
		stop()
		require.NoError(t, <-done)
		require.NoError(t, run.Close())
	})
	return run
}

// mergedAt counts the partials of others that some sites have merged.
func (r *Run) mergedAt(at func(site string) bool) (n int64) {
	for _, task := range r.tasks {
		if relay := task.Status().Relay; relay != nil && at(task.Plan.Site.Name) {
			n += relay.Taken
		}
	}
	return n
}
