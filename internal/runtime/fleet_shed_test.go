package runtime_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/runtime"
)

const floodRows = 4000

// newFloodedRun has one site, whose source gives its rows in 40 ms and sheds those that wait for 2.
func newFloodedRun(t *testing.T, r *rand.Rand, dir, name string) *testRun {
	pipeline := strings.Replace(counting(name, 10, ""), "'filesystem', 'format' = 'csv'", fmt.Sprintf(`'datagen', 'scan.shed-after' = '2 ms',
		'rows-per-second' = '100000', 'splits' = '2', 'fields.id.kind' = 'sequence', 'fields.id.start' = '1', 'fields.id.end' = '%d',
		'fields.ts.start' = '2020-01-01 00:00:00', 'fields.ts.step' = '100 ms', 'fields.ts.max-past' = '2 s'`, floodRows), 1)
	return newTestRun(t, r, dir, pipeline, "sites: [{name: hub, tier: hub}, {name: a, tier: spoke, sources: {events: {}}}]")
}

// slowly makes a task take a while over the first batches that it writes, and call act before one of them.
func slowly(how turn, at int, act func(*runtime.Task)) turn {
	var task *runtime.Task
	batches := 0
	how.act = func(t *runtime.Task) { task = t }
	how.host = func(h *runtime.Host) { h.Tuning.BlockBytes = 1 }
	how.terms.Tap = func(string, batch.Schema, *batch.Batch) {
		if batches++; batches <= 20 {
			time.Sleep(3 * time.Millisecond)
		}
		if batches == at {
			act(task)
		}
	}
	return how
}

// requireAccounted checks that each row is in the results of one run, or shed by one.
func requireAccounted(t *testing.T, dir string, runs map[string]*testRun) {
	var read, shed, counted int64
	for name, run := range runs {
		run.merge(turn{})
		read, shed = read+run.status["a-0"].Read, shed+run.status["a-0"].Shed
		counted += run.status["a-0"].Late
		for _, w := range readTallies(t, dir, name) {
			counted += int64(w.N)
		}
	}
	ids := readIDs(t, dir, "*")
	require.Len(t, ids, int(read))
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(ids))), int(read))
	require.Positive(t, shed)
	require.Equal(t, []int64{floodRows, read}, []int64{read + shed, counted})
}

func TestShedRowsCountOnceThroughCrashes(t *testing.T) {
	eachSeed(t, 6, func(t *testing.T, seed uint64, r *rand.Rand) {
		dir := t.TempDir()
		run := newFloodedRun(t, r, dir, "v1")
		if seed%2 == 1 {
			withCrew(run).on(crewOf("n1", "n1", "n2"))
		}
		for range 3 {
			run.read("a", slowly(turn{crashAt: 2 + r.IntN(4)}, 2+r.IntN(4), (*runtime.Task).Stop))
		}
		run.read("a", slowly(turn{}, 0, nil))
		requireAccounted(t, dir, map[string]*testRun{"v1": run})
	})
}

func TestShedRowsCountOnceThroughASwitch(t *testing.T) {
	eachSeed(t, 6, func(t *testing.T, seed uint64, r *rand.Rand) {
		dir := t.TempDir()
		old, next := newFloodedRun(t, r, dir, "v1"), newFloodedRun(t, r, dir, "v2")
		if seed%2 == 1 {
			withCrew(old).on(crewOf("n1", "n1", "n2"))
			withCrew(next).on(crewOf("n1", "n1", "n2"))
		}
		sw := runtime.Switch{At: progress.Start, Now: seed > 3, Next: next.graph}
		if handover, ok := old.read("a", slowly(turn{}, 1+r.IntN(4), func(task *runtime.Task) { task.Yield(sw) })).Handover(); ok {
			next.read("a", slowly(turn{terms: runtime.Terms{Handover: handover}}, 0, nil))
		}
		requireAccounted(t, dir, map[string]*testRun{"v1": old, "v2": next})
	})
}

func TestAFullOutboxGetsNoRowsThatMayBeShed(t *testing.T) {
	eachSeed(t, 2, func(t *testing.T, seed uint64, r *rand.Rand) {
		dir := t.TempDir()
		run := newFloodedRun(t, r, dir, "v1")
		if seed%2 == 1 {
			withCrew(run).on(crewOf("n1", "n1", "n2"))
		}
		var stats *runtime.Stats
		var read int64
		run.stores["a-0"] = &taskStore{full: func() bool {
			full := stats.Shed.Load() < floodRows/2
			if full {
				read = stats.Read.Load()
			}
			return full
		}}
		run.read("a", lineByLine(turn{act: func(task *runtime.Task) { stats = &task.Stats }}))
		require.Zero(t, read)
		requireAccounted(t, dir, map[string]*testRun{"v1": run})
	})
}
