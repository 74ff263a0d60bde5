package runtime_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/runtime"
	"github.com/headwater/headwater/internal/testing/oracle"
	"github.com/headwater/headwater/internal/topology"
)

func TestAnyNodesGiveTheAnswerOfOneMachine(t *testing.T) {
	eachSeed(t, 24, func(t *testing.T, seed uint64, r *rand.Rand) {
		c, dir := oracle.Generate(seed), t.TempDir()
		writeFiles(t, dir, c.Inputs())
		run := newTestRun(t, r, dir, c.SQL(), c.Topology())
		hubs := slices.DeleteFunc(slices.Clone(run.sites), func(s topology.Site) bool { return s.Tier != topology.Hub })
		run.hub = slices.MinFunc(hubs, func(a, b topology.Site) int { return strings.Compare(a.Name, b.Name) }).Name
		rough := true
		if nodes := withChangingCrews(run, &rough); seed%2 == 1 {
			nodes.scatterFiles(&rough)
		}
		run.stumble()
		run.stumble()
		rough = false
		run.finish()

		answer, got := c.Answer(), run.totals()
		require.NoError(t, answer.CheckSinks(os.DirFS(dir)), c.SQL())
		require.EqualValues(t, []int64{int64(answer.Read), int64(len(answer.Late)), int64(answer.Written)}, []int64{got.Read, got.Late, got.Written})
		results := int(got.Rejected) - len(answer.Rejected)
		require.True(t, answer.MinRejectedResults <= results && results <= answer.MaxRejectedResults, "%d rejected", got.Rejected)
		require.Empty(t, run.notices)
	})
}

func TestEachRowCountsInOneVersionWithCrews(t *testing.T) {
	eachSeed(t, 8, func(t *testing.T, seed uint64, r *rand.Rand) {
		rough := false
		eachRowCountsInOneVersion(t, r, func(run *testRun) {
			if nodes := withChangingCrews(run, &rough); seed%2 == 1 {
				nodes.scatterFiles(&rough)
			}
		})
	})
}

// ticks is a file with a row for each of some seconds, whose id is the same in all.
func ticks(id, from, until int) string {
	text := "ts,id,note\n"
	for second := from; second < until; second++ {
		text += eventLine(second, id)
	}
	return text
}

// twoFolders gives n1 and n2 different files of one path.
func twoFolders(t *testing.T) *testCrew {
	files := map[string]string{"n1/in/a-0.csv": ticks(1, 0, 200), "n2/in/a-0.csv": ticks(100, 0, 200)}
	return withCrew(newSingleSiteRun(t, counting("v1", 10, ""), files)).apart()
}

func ownFiles(self string, live ...string) layout {
	return layout{self: self, live: live, having: []string{"n1", "n2"}}
}

// requireTicks checks the windows of twoFolders, given when n2's rows count.
func requireTicks(c *testCrew, counts func(end progress.Time) bool) {
	want := map[int]tally{}
	for end := 10; end <= 200; end += 10 {
		if want[end] = (tally{10, 10}); counts(atSecond(end)) {
			want[end] = tally{20, 1010}
		}
	}
	c.finish()
	require.Equal(c, want, readTallies(c.T, c.dir, "v1"))
}

func TestALoneNodeKeepsItsPlaceInACrew(t *testing.T) {
	t.Parallel()
	c := twoFolders(t)
	joined := c.on(layout{self: "n1"}).readSome(50, 1, runtime.Terms{}).Watermark
	c.on(ownFiles("n3", "n1", "n2", "n3"))
	requireTicks(c, func(end progress.Time) bool { return end > joined })
	require.EqualValues(t, 400, c.totals().Read)
	require.Empty(t, c.notices)
}

func TestANodeThatIsLeftAloneKeepsItsPlace(t *testing.T) {
	t.Parallel()
	c := twoFolders(t)
	c.on(ownFiles("n2", "n1", "n2")).readSome(30, 2, runtime.Terms{})
	c.on(layout{self: "n1"}).finish()
	ids := readIDs(t, c.dir, "*")
	require.ElementsMatch(t, slices.Concat(slices.Repeat([]int{1}, 200), slices.Repeat([]int{100}, 30)), ids)
	require.Len(t, c.notices, 1)
	require.Contains(t, c.notices[0], `n2:in/a-0.csv is gone from table "events"`)
}

func TestACrewThatHasFinishedNeedsItsFilesNoMore(t *testing.T) {
	t.Parallel()
	c := twoFolders(t)
	c.on(ownFiles("n1", "n1", "n2")).finish()
	read := c.totals().Read
	require.NoError(t, os.RemoveAll(filepath.Join(c.dir, "n2/in")))
	c.finish()
	require.Equal(t, read, c.totals().Read)
	require.Empty(t, c.notices)
}

func TestWindowsWaitForADeadNodeWhileTheOthersAreRead(t *testing.T) {
	for _, seen := range []bool{false, true} {
		t.Run(fmt.Sprint("seen before ", seen), func(t *testing.T) {
			t.Parallel()
			c := twoFolders(t)
			waitsFor := runtime.SplitStatus{Table: "events", Split: "*", Node: "n2", Watermark: progress.Start}
			if seen {
				splits := c.on(ownFiles("n1", "n1", "n2")).readSome(30, 2, runtime.Terms{}).Splits
				waitsFor = splits[slices.IndexFunc(splits, func(s runtime.SplitStatus) bool { return s.Node == "n2" })]
			}
			task, wait := c.on(ownFiles("n3", "n1", "n3")).background("a", turn{host: func(h *runtime.Host) { h.Tuning.AlignBytes = 0 }})
			s := awaitStatus(t, task, func(s runtime.Status) bool { return s.Latest == atSecond(199) && len(s.Splits) == 1 })
			require.Equal(t, []any{"it waits for node n2", []string{"n1", "n3"}, waitsFor.Watermark, waitsFor}, []any{s.Blocked, s.Nodes, s.Watermark, s.Splits[0]})
			require.Positive(t, s.BlockedFor)
			task.Stop()
			require.NoError(t, wait())
			require.False(t, task.Finished())
			require.NoError(t, task.Close())

			c.on(ownFiles("n2", "n1", "n2"))
			requireTicks(c, func(progress.Time) bool { return true })
			require.Empty(t, c.notices)
		})
	}
}

func TestFloorsHoldForANodeThatComesLater(t *testing.T) {
	t.Parallel()
	c := twoFolders(t)
	c.on(ownFiles("n1", "n1")).readSome(20, 1, runtime.Terms{Floors: map[string]progress.Time{"events": atSecond(50)}})
	c.on(ownFiles("n1", "n1", "n2")).finish()
	tallies := readTallies(t, c.dir, "v1")
	require.Len(t, tallies, 15)
	require.Equal(t, tally{20, 1010}, tallies[60])
	require.EqualValues(t, 100, c.totals().Late)
}

func TestBadRowsOfOtherNodesAreKeptOnce(t *testing.T) {
	eachSeed(t, 8, func(t *testing.T, _ uint64, r *rand.Rand) {
		c := twoFolders(t)
		c.rand = r
		text := ticks(100, 0, 30) + "never,1,x\n" + eventLine(2, 7) + strings.TrimPrefix(ticks(100, 30, 200), "ts,id,note\n")
		writeFiles(t, c.dir, map[string]string{"n2/in/a-0.csv": text})
		l := ownFiles("n1", "n1", "n2", "n3")
		for range 4 {
			l.doomed = oneOf(r, "n2", "n3")
			c.on(l).read("a", turn{crashAt: oneOf(r, 0, 2, 5)})
		}
		c.on(ownFiles("n1", "n1", "n2"))
		requireTicks(c, func(progress.Time) bool { return true })
		type entry struct {
			Kind, Site, Split, Row string
			Line                   int
		}
		require.ElementsMatch(t, []entry{
			{"rejected", "a", "n2:in/a-0.csv", "never,1,x", 32}, {"late", "a", "n2:in/a-0.csv", strings.TrimSpace(eventLine(2, 7)), 33},
		}, readLines[entry](t, c.dir, "rejects/*"))
	})
}

func TestAReaderNoticesFilesThatAreReplacedOrRenamed(t *testing.T) {
	t.Parallel()
	c := twoFolders(t)
	writeFiles(t, c.dir, map[string]string{"n2/in/a-1.csv": ticks(5, 0, 2)})
	task, wait := c.on(layout{self: "n1", live: []string{"n1", "n2"}, having: allNodes[:3]}).background("a", turn{host: func(h *runtime.Host) { h.Tuning.AlignBytes = 0 }})
	awaitStatus(t, task, func(s runtime.Status) bool { return s.Read == 402 && len(s.Splits) == 1 })
	task.Stop()
	require.NoError(t, wait())
	require.NoError(t, task.Close())

	require.NoError(t, os.Rename(filepath.Join(c.dir, "n2/in/a-1.csv"), filepath.Join(c.dir, "n2/in/a-2.csv")))
	writeFiles(t, c.dir, map[string]string{"n2/in/a-0.csv": ticks(200, 0, 200)})
	c.on(ownFiles("n1", "n1", "n2")).finish()
	require.EqualValues(t, 402, c.totals().Read)
	require.Len(t, c.notices, 3)
	for i, want := range []string{"node n3 left before it had read any of", `on node n2, table "events" reads no more of in/a-0.csv`, "on node n2, in/a-2.csv is not read"} {
		require.Contains(t, c.notices[i], want)
	}
}

func TestNodesThatNameSharedFilesDifferentlyReadThemOnce(t *testing.T) {
	t.Parallel()
	files := map[string]string{"n1/in/a-0.csv": ticks(1, 0, 20), "n2/in/a-other.csv": ticks(1, 0, 20)}
	c := withCrew(newSingleSiteRun(t, counting("v1", 10, ""), files)).apart()
	require.EqualValues(t, 20, c.on(crewOf("n2", "n1", "n2")).read("a", turn{}).Status().Read)
	require.Equal(t, []string{`table "events" is shared, but nodes n1 and n2 have no split of one name, so only those of n1 are read`}, c.notices)
}

func TestStatusOfAnotherNodesPipe(t *testing.T) {
	t.Parallel()
	run := newSingleSiteRun(t, counting("v1", 10, ""), nil)
	how, pipe := run.piped()
	withCrew(run).on(layout{self: "n1", live: []string{"n1", "n2"}, having: []string{"n2"}})
	task, wait := run.background("a", how)
	write(t, pipe, "ts,id,note\n", eventLine(12, 1), eventLine(25, 2), "2999-01-01 00:00:00,3,x\n")
	s := awaitStatus(t, task, func(s runtime.Status) bool {
		return s.Read == 3 && s.Splits[0].Future && s.Splits[0].QuietFor > 0 && s.WindowEnd == atSecond(30)
	})
	require.Equal(t, []any{atSecond(22), atSecond(25), "stdin", "n2", int64(1)}, []any{s.Watermark, s.Latest, s.Splits[0].Split, s.Splits[0].Node, s.Rejected})
	require.Positive(t, s.StateBytes)

	task.Pause(true)
	write(t, pipe, eventLine(26, 4))
	s = awaitStatus(t, task, func(s runtime.Status) bool { return s.BlockedFor > 100*time.Millisecond })
	require.Equal(t, []any{"the disk is full", int64(3)}, []any{s.Blocked, s.Read})
	task.Pause(false)
	awaitStatus(t, task, func(s runtime.Status) bool { return s.Read == 4 && !s.Splits[0].Future })

	task.Yield(runtime.Switch{At: atSecond(60), Next: run.graph}) // A pipe waits for no boundary.
	require.NoError(t, wait())
	run.merge(turn{})
	require.Equal(t, map[int]tally{20: {1, 1}, 30: {2, 6}}, readTallies(t, run.dir, "v1"))
}

func TestAnotherNodeCallsItsSplitIdle(t *testing.T) {
	t.Parallel()
	run := newSingleSiteRun(t, strings.Replace(counting("v1", 1, ""), "'csv'", "'csv', 'scan.watermark.idle-timeout' = '10 ms'", 1), nil)
	how, pipe := run.piped()
	withCrew(run).on(layout{self: "n1", live: []string{"n1", "n2"}, having: []string{"n2"}})
	task, _ := run.background("a", how)
	write(t, pipe, "ts,id,note\n", eventLine(12, 1))
	awaitStatus(t, task, func(s runtime.Status) bool { return s.Read == 1 && s.Watermark > atSecond(12-delaySeconds) })
}

func TestStateThatOutgrowsOneNodeFitsInSeveral(t *testing.T) {
	t.Parallel()
	const pipeline = `SET 'state.max-memory' = '4 mb';
CREATE TABLE events (ts TIMESTAMP(3), id BIGINT, WATERMARK FOR ts AS ts)
  WITH ('connector' = 'datagen', 'rows-per-second' = 'unlimited', 'number-of-rows' = '150000', 'fields.ts.start' = '2020-01-01 00:00:00',
    'fields.ts.step' = '1 ms', 'fields.id.kind' = 'sequence', 'fields.id.start' = '1', 'fields.id.end' = '150000');
CREATE TABLE tallies (id BIGINT, n BIGINT) WITH ('connector' = 'blackhole', 'scope' = 'local');
INSERT INTO tallies SELECT id, COUNT(*) FROM TUMBLE(events, ts, INTERVAL '1' HOUR) GROUP BY window_start, window_end, id;`
	run := newSingleSiteRun(t, pipeline, nil)
	run.setSites("sites: [{name: hub, tier: hub}, {name: a, tier: spoke, sources: {events: {}}}]")
	c, how := withCrew(run), turn{host: func(h *runtime.Host) { h.Tuning = runtime.Tuning{} }}
	_, wait := c.on(crewOf("n1", "n1")).background("a", how)
	require.ErrorContains(t, wait(), "outgrew")
	require.EqualValues(t, 150000, c.on(crewOf("n1", allNodes...)).read("a", how).Status().Written)
}

func TestACrewShowsProvisionalRowsAndCorrectsThem(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{"in/a-0.csv": ticks(1, 0, 10), "in/b-0.csv": ticks(100, 0, 10)})
	run := newCountingRun(t, rand.New(rand.NewPCG(1, 1)), dir, "SET 'global.max-wait' = '10 ms';"+counting("v1", 10, ""), "a", "b")
	c := withCrew(run).on(crewOf("n1", "n1", "n2", "n3"))
	c.read("a", turn{})
	p := c.planAt("hub")
	hub := p.Tasks[slices.IndexFunc(p.Tasks, func(task *plan.Task) bool { return len(task.In) > 0 })]
	ctx, cancel := context.WithTimeout(t.Context(), stuckAfter)
	defer cancel()
	task := c.prepare(p, hub, turn{terms: runtime.Terms{Tap: func(string, batch.Schema, *batch.Batch) { cancel() }}})
	require.NoError(t, task.Run(ctx))
	require.NoError(t, task.Close())
	require.Equal(t, map[int]tally{10: {10, 10}}, readTallies(t, dir, "v1"))

	c.read("b", turn{})
	c.on(crewOf("n2", "n1", "n2")).merge(turn{})
	type row struct {
		Op string `json:"_op"`
		tally
	}
	shown := map[tally]int{} // The restart may or may not have found the provisional row in a checkpoint.
	for _, r := range readLines[row](t, dir, "out/v1.json") {
		if shown[r.tally] += map[string]int{"insert": 1, "delete": -1}[r.Op]; shown[r.tally] == 0 {
			delete(shown, r.tally)
		}
	}
	require.Equal(t, map[tally]int{{20, 1010}: 1}, shown)
}

func TestANodeWithAnotherPipelineIsRefused(t *testing.T) {
	t.Parallel()
	c := twoFolders(t).on(ownFiles("n1", "n1", "n2"))
	p := c.planAt("a")
	c.graph = c.compile(counting("v1", 10, "WHERE id > 5"))
	var terms runtime.Terms
	host := newBareHost()
	c.staff(p.Tasks[0], host, &terms)
	task, err := runtime.NewFleetTask(p, p.Tasks[0], host, terms)
	require.NoError(t, err)
	require.EqualError(t, task.Open(), "on node n2: it has another version of the pipeline than the task's owner")
	require.NoError(t, task.Close())
}
