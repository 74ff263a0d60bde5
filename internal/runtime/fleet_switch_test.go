package runtime_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/runtime"
)

// yieldSomewhere makes a site's task hand over, through crashes, and perhaps not finish yet.
func yieldSomewhere(run *testRun, site string, inherited runtime.Handover, sw runtime.Switch) runtime.Handover {
	r := run.rand
	for {
		how := turn{act: func(task *runtime.Task) { task.Yield(sw) }, actAt: r.Int64N(25), crashAt: r.IntN(8)}
		how.terms.Handover = inherited
		if handover, ready := run.read(site, how).Handover(); ready {
			return handover
		}
	}
}

func TestEachRowCountsInOneVersion(t *testing.T) {
	eachSeed(t, 40, func(t *testing.T, _ uint64, r *rand.Rand) { eachRowCountsInOneVersion(t, r, func(*testRun) {}) })
}

func eachRowCountsInOneVersion(t *testing.T, r *rand.Rand, setUp func(*testRun)) {
	dir, sites := t.TempDir(), []string{"a", "b"}
	input := writeEvents(t, r, dir, sites...)
	sizes := []int{10, oneOf(r, 5, 10, 15), oneOf(r, 4, 10)}
	var runs []*testRun
	for i, size := range sizes {
		runs = append(runs, newCountingRun(t, r, dir, counting(fmt.Sprint("v", i), size, ""), sites...))
		setUp(runs[i])
	}
	hurried := false
	handovers := map[string]runtime.Handover{}
	for i, run := range runs[:2] {
		sw := runtime.Switch{At: oneOf(r, progress.Start, atSecond(60)), Now: r.IntN(4) == 0, Next: runs[i+1].graph}
		if r.IntN(10) == 0 {
			sw.Next = nil
		}
		hurried = hurried || sw.Now || sw.Next == nil
		for _, site := range sites {
			handovers[site] = yieldSomewhere(run, site, handovers[site], sw)
		}
	}
	for _, site := range sites {
		for _, crashAt := range []int{1 + r.IntN(5), 0} {
			runs[2].read(site, turn{terms: runtime.Terms{Handover: handovers[site]}, crashAt: crashAt})
		}
	}

	var read, late, rejected int64
	for i, run := range runs {
		run.stumble()
		run.finish()
		require.True(t, run.merge(turn{}).Finished())
		require.Empty(t, run.notices)
		totals := run.totals()
		read, late, rejected = read+totals.Read, late+totals.Late, rejected+totals.Rejected

		ids, tallies := readIDs(t, dir, fmt.Sprint("v", i, "-*")), readTallies(t, dir, fmt.Sprint("v", i))
		for _, w := range tallies {
			late += int64(w.N)
		}
		if !hurried {
			require.Equal(t, input.windows(sizes[i], func(e event) bool { return slices.Contains(ids, e.id) }), tallies, "version %d", i)
		}
	}
	ids := slices.Sorted(slices.Values(readIDs(t, dir, "*")))
	require.Len(t, ids, len(input.good))
	require.Len(t, slices.Compact(ids), len(input.good))
	require.EqualValues(t, []int64{int64(len(input.good) + input.bad), int64(input.bad), int64(len(input.good))},
		[]int64{read, rejected, late}, "read, rejected, and late or tallied")
}

func TestVersionsMeetAtTheBoundary(t *testing.T) {
	eachSeed(t, 12, func(t *testing.T, _ uint64, r *rand.Rand) {
		dir := t.TempDir()
		input := writeEvents(t, r, dir, "a", "b")
		old, next := newCountingRun(t, r, dir, counting("v1", 10, ""), "a", "b"), newCountingRun(t, r, dir, counting("v2", 15, ""), "a", "b")
		boundaries := map[string]progress.Time{}
		for site, reads := range map[string]int{"a": 1, "b": 25} { // The second hears of it late.
			latest := old.read(site, stopAt(reads)).Status().Latest
			task := old.read(site, turn{act: func(task *runtime.Task) { task.Yield(runtime.Switch{At: atSecond(30), Next: next.graph}) }})
			require.True(t, task.Finished())
			at := task.Status().SwitchAt
			require.Equal(t, max(atSecond(30), latest-latest%(30*progress.Second)+30*progress.Second), at)
			boundaries[site] = at

			handover, _ := task.Handover()
			p := old.planAt(site)
			restored, ready := old.prepare(p, p.Tasks[0], turn{}).Handover()
			require.True(t, ready)
			require.Equal(t, handover, restored)
			next.read(site, turn{terms: runtime.Terms{Handover: handover}})
		}
		old.merge(turn{})
		next.merge(turn{})
		require.Equal(t, input.windows(10, func(e event) bool { return atSecond(e.second) < boundaries[e.site] }), readTallies(t, dir, "v1"))
		require.Equal(t, input.windows(15, func(e event) bool { return atSecond(e.second) >= boundaries[e.site] }), readTallies(t, dir, "v2"))
	})
}
