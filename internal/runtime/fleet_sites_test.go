package runtime_test

import (
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/testing/oracle"
	"github.com/headwater/headwater/internal/topology"
)

func TestSitesThatPlanApartGiveTheAnswerOfOneMachine(t *testing.T) {
	eachSeed(t, 40, func(t *testing.T, seed uint64, r *rand.Rand) {
		c, dir := oracle.Generate(seed), t.TempDir()
		writeFiles(t, dir, c.Inputs())
		run := newTestRun(t, r, dir, c.SQL(), c.Topology())
		hubs := slices.DeleteFunc(slices.Clone(run.sites), func(s topology.Site) bool { return s.Tier != topology.Hub })
		run.hub = slices.MinFunc(hubs, func(a, b topology.Site) int { return strings.Compare(a.Name, b.Name) }).Name

		// The hub begins with only some of the sites, and takes in the rest before any has sent.
		all := run.sites
		want := coreSections(run.planAt(run.hub))
		run.sites = slices.DeleteFunc(slices.Clone(all), func(s topology.Site) bool { return s.Name != run.hub && r.IntN(2) == 0 })
		require.Equal(t, want, coreSections(run.planAt(run.hub)))
		run.merge(turn{})
		run.sites = all

		run.stumble()
		run.finish()
		answer, got := c.Answer(), run.totals()
		require.NoError(t, answer.CheckSinks(os.DirFS(dir)), c.SQL())
		require.EqualValues(t, []int64{int64(answer.Read), int64(len(answer.Late)), int64(answer.Written)}, []int64{got.Read, got.Late, got.Written})
		require.Empty(t, run.notices)
	})
}

func coreSections(p *plan.Plan) (names []string) {
	for _, task := range p.Tasks {
		for _, step := range task.Steps {
			if task.Scope == graph.Global && step.Name != "" {
				names = append(names, taskName(task)+" "+step.Name)
			}
		}
	}
	slices.Sort(names)
	return names
}

func TestASiteThatJoinsLateReopensNoWindow(t *testing.T) {
	eachSeed(t, 20, func(t *testing.T, _ uint64, r *rand.Rand) {
		dir := t.TempDir()
		input := writeEvents(t, r, dir, "a", "b")
		run := newCountingRun(t, r, dir, counting("v1", 10, ""))
		require.False(t, run.merge(turn{}).Finished(), "with no sender it waits")

		run.setSites(fleetOf("a"))
		run.read("a", stopAt(oneOf(r, 10, 30, 1000)))
		floors := run.merge(turn{}).Status().Floors
		closed := floors["events"]

		run.setSites(fleetOf("a", "b"))
		if r.IntN(2) == 0 { // It may have heard of an older floor, or of none.
			floors = nil
		}
		joiner := turn{}
		joiner.terms.Floors = floors
		atSite := run.read("b", joiner).Status().Late
		run.finish()

		onTime := func(e event) bool { return e.site == "a" || atSecond(e.end(10)) > closed }
		require.Equal(t, input.windows(10, onTime), readTallies(t, dir, "v1"))
		require.Len(t, readIDs(t, dir, "*"), len(input.good))
		atHub := int64(len(input.windows(10, func(e event) bool { return !onTime(e) })))
		if floors != nil {
			atHub = 0
			require.EqualValues(t, len(slices.DeleteFunc(input.good, func(e event) bool { return e.site == "a" || onTime(e) && !e.late(10) })), atSite)
		}
		require.Equal(t, atHub, run.status["hub-1"].Late)
		require.Empty(t, run.notices)
	})
}

func TestARetiredSiteHoldsNoWindow(t *testing.T) {
	eachSeed(t, 12, func(t *testing.T, _ uint64, r *rand.Rand) {
		dir := t.TempDir()
		input := writeEvents(t, r, dir, "a", "b", "c")
		run := newCountingRun(t, r, dir, counting("v1", 10, ""), "a", "b")
		reached := run.read("a", stopAt(12)).Status().Watermark
		sent := func(e event) bool { return e.site == "a" && atSecond(e.end(10)) <= reached }
		status := run.merge(turn{}).Status()
		require.Empty(t, readTallies(t, dir, "v1"))
		slowest := status.Senders[len(status.Senders)-1]
		if status.Senders[0].Site == "b" {
			slowest = status.Senders[0]
		}
		require.Equal(t, []any{"b", []string{"events"}, progress.Start}, []any{slowest.Site, slowest.Tables, slowest.Watermark})

		// The last to go leaves behind windows that only the other held open.
		run.setSites(oneOf(r, fleetOf("a"), fleetOf()))
		run.merge(turn{})
		run.setSites(fleetOf())
		closed := run.merge(turn{}).Status().Floors["events"]
		want := input.windows(10, sent)
		require.Equal(t, want, readTallies(t, dir, "v1"))

		run.setSites(fleetOf("c"))
		run.finish()
		maps.Copy(want, input.windows(10, func(e event) bool { return e.site == "c" && atSecond(e.end(10)) > closed }))
		require.Equal(t, want, readTallies(t, dir, "v1"))
	})
}

func TestSitesOnEitherSideOfAChangeThatKeepsState(t *testing.T) {
	eachSeed(t, 20, func(t *testing.T, _ uint64, r *rand.Rand) {
		dir := t.TempDir()
		input := writeEvents(t, r, dir, "a", "b", "hub")
		run := newCountingRun(t, r, dir, counting("v1", 10, ""), "a", "b", "hub")
		versions := []*graph.Graph{
			run.graph,
			run.compile(counting("v1", 10, "WHERE note <> 'y'")),
			run.compile(strings.Replace(counting("v1", 10, "WHERE 1000 / id >= 0"), "COUNT(*)", "2 * COUNT(*) - COUNT(*)", 1)),
		}
		for range 4 {
			next := oneOf(r, versions...)
			keeps, why := plan.KeepsState(run.graph, next)
			require.True(t, keeps, why)
			run.graph = next
			run.stumble()
		}
		run.finish()
		require.Equal(t, input.windows(10, nil), readTallies(t, dir, "v1"))
		require.Len(t, readIDs(t, dir, "*"), len(input.good))
		require.Empty(t, run.notices)
	})
}
