package runtime_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/runtime"
)

// A window has 2,000 rows and 1,500 keys.
const thinQuery = `SET 'wan.max-staleness' = '0 s';
CREATE TABLE events (ts TIMESTAMP(3), id BIGINT, WATERMARK FOR ts AS ts) WITH (
	'connector' = 'datagen', 'rows-per-second' = '%s', 'fields.ts.start' = '2025-01-01 00:00:00', 'fields.ts.step' = '1 ms',
	'fields.id.kind' = 'sequence', 'fields.id.start' = '0', 'fields.id.end' = '%d');
CREATE TABLE o (k BIGINT, n BIGINT, ids BIGINT, least BIGINT, total BIGINT) WITH ('connector' = 'filesystem', 'path' = 'o.json', 'format' = 'json');
INSERT INTO o SELECT k, COUNT(*), COUNT(DISTINCT id), MIN(id), SUM(id)
FROM (SELECT *, MOD(id, 2000) * 7919 %% 1500 AS k FROM TUMBLE(events, ts, INTERVAL '2' SECOND)) GROUP BY window_start, window_end, k;`

func newThinRun(t *testing.T, rate string, lastID int, bytesPerSecond float64) *testRun {
	return thinRunOf(t, fmt.Sprintf(thinQuery, rate, lastID), bytesPerSecond)
}

func thinRunOf(t *testing.T, query string, bytesPerSecond float64) *testRun {
	run := newTestRun(t, rand.New(rand.NewPCG(1, 7)), t.TempDir(), query,
		"sites: [{name: hub, tier: hub}, {name: a, tier: spoke, sources: {events: {}}}]")
	for _, task := range run.planAt("a").Tasks {
		if task.Scope == graph.Local {
			run.stores[taskName(task)] = &taskStore{bytesPerSecond: bytesPerSecond}
		}
	}
	return run
}

// readThin commits only for frames, and crashes at one of those commits.
func (r *testRun) readThin(crashAt int) (early int64) {
	task := r.read("a", turn{crashAt: crashAt, host: func(h *runtime.Host) { h.Tuning = runtime.Tuning{CommitEvery: time.Hour} }})
	if s := task.Status().Relay; s != nil {
		early = s.Early
	}
	return early
}

// thinWindows checks the results so far, and returns how many windows they are of.
func (r *testRun) thinWindows() int {
	r.merge(turn{})
	type result struct{ K, N, IDs, Least, Total int }
	rows := readLines[result](r.T, r.dir, "o*.json")
	for _, row := range rows {
		want := result{row.Least % 2000 * 7919 % 1500, 1, 1, row.Least, row.Least}
		if row.Least%2000 < 500 {
			want.N, want.IDs, want.Total = 2, 2, 2*row.Least+1500
		}
		require.Equal(r, want, row)
		require.Less(r, row.Least%2000, 1500)
	}
	require.Zero(r, len(rows)%1500)
	return len(rows) / 1500
}

func TestPartialsThatLeaveEarlyCountOnceThroughCrashes(t *testing.T) {
	t.Parallel()
	for name, nodes := range map[string][]string{"one node": nil, "three nodes": allNodes[:3]} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run := newThinRun(t, "4000", 1e9, 30_000)
			withCrew(run).on(crewOf("n1", nodes...))
			// Some lives must end after partials have left early, and windows must close after that.
			deadline, interrupted, windows := time.Now().Add(stuckAfter), 0, 0
			for interrupted < 2 || run.thinWindows() < windows+1 {
				require.True(t, time.Now().Before(deadline), "%d lives have sent early", interrupted)
				if run.readThin(4+run.rand.IntN(6)) > 0 && interrupted < 2 {
					interrupted, windows = interrupted+1, run.thinWindows()
				}
			}
		})
	}
}

func TestNothingLeavesEarlyOnAFatLinkOrAtFullSpeed(t *testing.T) {
	t.Parallel()
	for _, run := range []*testRun{newThinRun(t, "8000", 5999, 1e7), newThinRun(t, "unlimited", 5999, 30_000)} {
		require.Zero(t, run.readThin(0))
		require.Equal(t, 3, run.thinWindows())
	}
}

func TestSumsOfBoundValuesLeaveOnlyForWholePanes(t *testing.T) {
	t.Parallel()
	query := strings.NewReplacer("id BIGINT,", "id BIGINT, dose INT,", "'datagen',", "'datagen', 'residency.site-columns' = 'dose',",
		"SUM(id)", "SUM(id) + 0 * SUM(CAST(dose AS BIGINT))").Replace(fmt.Sprintf(thinQuery, "4000", 5999))
	run := thinRunOf(t, query, 30_000)
	require.Zero(t, run.readThin(0))
	require.Equal(t, 3, run.thinWindows())
}
