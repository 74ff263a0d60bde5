package runtime_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater"
	"github.com/headwater/headwater/internal/emulate"
	"github.com/headwater/headwater/internal/flow"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/testing/gocase"
	"github.com/headwater/headwater/internal/topology"
)

func newProgramRun(t *testing.T, r *rand.Rand, c *gocase.Case) *testRun {
	run := newEmptyRun(t, r, t.TempDir(), c.Topology())
	writeFiles(t, run.dir, c.Inputs())
	var err error
	run.graph, err = c.Compile(run.dir, r.Uint64())
	require.NoError(t, err)
	return run
}

func (r *testRun) programResults() []string {
	lines, err := gocase.Results(os.DirFS(r.dir), false)
	require.NoError(r, err)
	return lines
}

// emulated runs the pipeline as `headwater run` would, at the fleet's hub.
func (r *testRun) emulated() *testRun {
	p, err := plan.New(r.graph, &topology.Topology{Sites: r.sites}, plan.Auto, r.hub, r.hub)
	require.NoError(r, err)
	run, err := emulate.Prepare(p, emulate.Options{Host: newBareHost(), RejectsDir: filepath.Join(r.dir, "rejects")})
	require.NoError(r, err)
	require.NoError(r, run.Execute(r.Context()))
	require.NoError(r, run.Close())
	return r
}

func TestAFleetGivesAProgramTheAnswerOfRun(t *testing.T) {
	eachSeed(t, 12, func(t *testing.T, seed uint64, r *rand.Rand) {
		c := gocase.Generate(seed)
		want := newProgramRun(t, r, c).emulated().programResults()
		run, rough := newProgramRun(t, r, c), true
		if seed%2 == 1 {
			withChangingCrews(run, &rough)
		}

		// The hub begins with only some of the sites, and so of the regions.
		all := run.sites
		run.sites = slices.DeleteFunc(slices.Clone(all), func(s topology.Site) bool { return s.Name != run.hub && r.IntN(2) == 0 })
		rough = false
		run.merge(turn{})
		run.sites, rough = all, true

		run.stumble()
		rough = false
		run.finish()
		require.Equal(t, want, run.programResults(), "%s\n%s", strings.Join(c.Outline, "\n"), c.Topology())
		require.Empty(t, run.notices)
	})
}

type eventRow struct {
	TS time.Time
	ID int
}

func (a *tally) Add(row eventRow)   { a.N, a.Sum = a.N+1, a.Sum+row.ID }
func (a *tally) Merge(other *tally) { a.N, a.Sum = a.N+other.N, a.Sum+other.Sum }

func TestRegionsJoinAndLeaveAFleet(t *testing.T) {
	type result struct {
		E      time.Time
		N, Sum int
	}
	p := headwater.New()
	area := p.RegionalTask("area")
	rows := headwater.From[eventRow](p, "events", headwater.File("none.csv"), headwater.EventTime("ts", delaySeconds*time.Second))
	headwater.Aggregate(headwater.KeyBy(rows, func(eventRow) struct{} { return struct{}{} }), headwater.Tumbling(10*time.Second),
		func(_ struct{}, w headwater.Span, a *tally) result { return result{w.End, a.N, a.Sum} }, area,
	).To("tallies", area, headwater.File("out/${region}.json"))
	inRegions := func(sites ...string) string {
		text := fleetOf(sites...)
		for site, region := range map[string]string{"a": "eu", "b": "eu", "c": "us"} {
			text = strings.Replace(text, "name: "+site+",", fmt.Sprintf("name: %s, region: %s,", site, region), 1)
		}
		return text
	}
	eachSeed(t, 4, func(t *testing.T, _ uint64, r *rand.Rand) {
		run := newEmptyRun(t, r, t.TempDir(), inRegions("a", "b"))
		input := writeEvents(t, r, run.dir, "a", "b", "c")
		var err error
		run.graph, err = flow.Of(p).Compile(run.dir)
		require.NoError(t, err)
		reached := run.read("a", stopAt(40)).Status().Watermark
		run.merge(turn{})
		require.Empty(t, readTallies(t, run.dir, "eu"), "b holds its region's windows open")

		run.regions = []string{"eu", "us"}
		run.setSites(inRegions("a", "b", "c"))
		run.read("c", turn{})
		run.merge(turn{})
		require.Equal(t, input.windows(10, func(e event) bool { return e.site == "c" }), readTallies(t, run.dir, "us"), "and no other's")
		require.Empty(t, readTallies(t, run.dir, "eu"))

		run.setSites(inRegions("c"))
		run.merge(turn{})
		want := input.windows(10, func(e event) bool { return e.site == "a" && atSecond(e.end(10)) <= reached })
		require.Equal(t, want, readTallies(t, run.dir, "eu"), "what a had sent outlives the region's last site")
	})
}
