package emulate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/catalog"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/post"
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

// writerFunc calls itself with all that is written.
type writerFunc func([]byte)

func (f writerFunc) Write(text []byte) (int, error) {
	f(text)
	return len(text), nil
}

func TestARunEndsThoughASiteSendsAgainWhatTheHubNoLongerNeeds(t *testing.T) {
	t.Parallel()
	const query = `SET 'wan.strategy' = 'all-to-one';
CREATE TABLE t (ts TIMESTAMP(3), k STRING, WATERMARK FOR ts AS ts) WITH ('connector' = 'datagen', 'number-of-rows' = '5000',
	'rows-per-second' = 'unlimited', 'fields.ts.start' = '2025-01-01 00:00:00', 'fields.ts.step' = '1 ms', 'fields.k.length' = '1000');
SELECT SUM(n) AS n FROM (SELECT window_start, window_end, COUNT(*) AS n FROM TUMBLE(t, ts, INTERVAL '1' HOUR) GROUP BY window_start, window_end, k)
GROUP BY window_start, window_end;`
	const layout = `
x-spoke: &spoke {tier: spoke, region: eu, sources: {t: {}}}
sites: [{name: hub, tier: hub}, {<<: *spoke, name: a}, {<<: *spoke, name: b}]
defaults: {in-region: {latency: 0ms, bandwidth: 10Gbit}, cross-region: {latency: 0ms, bandwidth: 10Gbit}}`
	var run *Run
	var result string
	loseReceipt := writerFunc(func(text []byte) {
		result += string(text)
		run.Cut("b")
		run.Heal("b")
	})
	run = prepareCircle(t, query, layout, loseReceipt, Options{QueueBytes: 1 << 20})
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	require.NoError(t, errors.Join(run.Execute(ctx), ctx.Err(), run.Close()))
	require.JSONEq(t, `{"n":10000}`, result)
}

func TestARerunLeavesOutTheMembersThatHaveFinished(t *testing.T) {
	t.Parallel()
	query, dir := "SET 'wan.strategy' = 'all-to-one';"+circleQuery, t.TempDir()
	layout := strings.Replace(circleLayout, "name: a}", "name: a, sources: {t: {fields.id.end: '10'}}}", 1)
	results := &board{rows: map[[2]int]counted{}}
	run := prepareCircle(t, query, layout, results, Options{DataDir: dir})
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- run.Execute(ctx) }()
	results.await(t, "")
	stop()
	require.NoError(t, errors.Join(<-done, run.Close()))

	run = prepareCircle(t, query, layout, results, Options{DataDir: dir})
	defer run.Close()
	for task, o := range run.sites.offices {
		if task.Circle == nil {
			continue
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		var members []topology.Member
		for e, err := o.Next(ctx); err == nil; e, err = o.Next(ctx) {
			if e.Kind == post.Roster {
				members = e.Members
			}
		}
		require.Equal(t, task.Circle.Members[1:], members, "they would wait in vain for a to coordinate")
	}
}

func prepareCircle(t *testing.T, query, layout string, results io.Writer, options Options) *Run {
	g, err := sql.Compile(&diag.Source{Name: "p.sql", Text: query})
	require.NoError(t, err)
	sites, err := topology.Parse(&diag.Source{Name: "t.yaml", Text: layout})
	require.NoError(t, err)
	p, err := plan.New(g, sites, plan.Auto)
	require.NoError(t, err)
	options.Host, options.RejectsDir = catalog.NewHost(nil, results, os.LookupEnv), filepath.Join(cmp.Or(options.DataDir, t.TempDir()), "rejects")
	run, err := Prepare(p, options)
	require.NoError(t, err)
	return run
}

func startCircle(t *testing.T, strategy string, results *board) *Run {
	run := prepareCircle(t, "SET 'wan.strategy' = '"+strategy+"';"+circleQuery, circleLayout, results, Options{})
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
