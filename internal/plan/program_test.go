package plan_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	hw "github.com/headwater/headwater"
	"github.com/headwater/headwater/internal/flow"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/plan"
)

type reading struct {
	TS time.Time
	K  string
	V  int64
}

type total struct{ Sum int64 }

func (a *total) Add(r reading)      { a.Sum += r.V }
func (a *total) Merge(other *total) { a.Sum += other.Sum }

type mean struct{ Sum, Count int64 }

func (a *mean) Add(r reading)     { a.Sum, a.Count = a.Sum+r.V, a.Count+1 }
func (a *mean) Merge(other *mean) { a.Sum, a.Count = a.Sum+other.Sum, a.Count+other.Count }

type readings = hw.Stream[reading]

func from(p *hw.Pipeline, name string) readings {
	return hw.From[reading](p, name, hw.File(name+".jsonl"), hw.EventTime("ts", 0))
}

func same(r reading) reading { return r }

func positive(r reading) bool { return r.V > 0 }

func keyed(s readings) hw.Keyed[string, reading] {
	return hw.KeyBy(s, func(r reading) string { return r.K })
}

func sum(s readings, window hw.Window, options ...hw.Option) readings {
	return hw.Aggregate(keyed(s), window, func(k string, w hw.Span, a *total) reading { return reading{w.Start, k, a.Sum} }, options...)
}

func echo[S any](s readings, options ...hw.Option) readings {
	return hw.Process(keyed(s), func(c hw.Context[string, S, reading], r reading) error { c.Emit(r); return nil }, nil, options...)
}

var minutes = hw.Tumbling(time.Minute)

var programs = map[string]func(p *hw.Pipeline){
	"automatic": func(p *hw.Pipeline) { sum(from(p, "temps").Filter(positive), minutes).Print() },
	"process":   func(p *hw.Pipeline) { echo[int](from(p, "temps")).Print() },
	"whole":     func(p *hw.Pipeline) { sum(from(p, "temps"), hw.WholeInput(), hw.Parallelism(3)).Print() },
	"tasks": func(p *hw.Pipeline) {
		edge, core := p.LocalTask("edge", hw.Parallelism(2)), p.GlobalTask("core")
		hot := from(p, "temps").Filter(positive, edge, hw.Name("hot"), hw.ZoneFields("k"))
		sum(hot, hw.TumblingCount(3), edge, hw.Name("runs")).To("alarms", edge)
		sum(hw.Map(hot, same, core, hw.Shuffle(), hw.Parallelism(4)), minutes, core).To("totals", core)
	},
	"shared": func(p *hw.Pipeline) {
		edge, area := p.LocalTask("edge"), p.RegionalTask("area")
		both := hw.Map(from(p, "temps").Union(from(p, "cars")), same, hw.Name("once"))
		echo[int](both, edge).To("here", edge)
		sum(both, minutes, area).To("near", area, hw.File("near.jsonl"))
		sum(both, minutes).Print()
	},
	"regional": func(p *hw.Pipeline) {
		area := p.RegionalTask("area")
		regions := sum(from(p, "temps"), minutes, area, hw.Name("regions"))
		regions.To("near", area, hw.File("${region}.jsonl"))
		sum(regions, hw.Tumbling(time.Hour), hw.Name("world")).Print()
	},
	"only-regional": func(p *hw.Pipeline) {
		area := p.RegionalTask("area")
		hw.Map(from(p, "temps"), same, area).To("near", area)
	},
	"global": func(p *hw.Pipeline) { hw.Map(from(p, "temps"), same, p.GlobalTask("core")).Print() },
	"raw":    func(p *hw.Pipeline) { from(p, "temps").To("all") },
	"global-to-local": func(p *hw.Pipeline) {
		wide := hw.Map(from(p, "temps"), same, p.GlobalTask("core"), hw.Name("wide"))
		echo[int](wide.Filter(positive), p.LocalTask("edge"), hw.Name("narrow")).Print()
	},
	"regional-to-local-sink": func(p *hw.Pipeline) {
		sum(from(p, "temps"), minutes, p.RegionalTask("area")).To("here", p.LocalTask("edge"))
	},
	"global-to-local-view": func(p *hw.Pipeline) {
		hw.Map(from(p, "temps"), same, p.GlobalTask("core")).View("wide")
		p.SQL("CREATE LOCAL VIEW narrow AS SELECT k FROM wide; SELECT k FROM narrow")
	},
	"leaving": func(p *hw.Pipeline) { hw.Map(from(p, "temps"), same, p.LocalTask("edge"), hw.Fields("k")).Print() },
	"global-source": func(p *hw.Pipeline) {
		hw.From[reading](p, "temps", p.GlobalTask("core")).Print()
	},
	"impatient": func(p *hw.Pipeline) {
		p.Set("global.max-wait", "1 s")
		echo[int](sum(from(p, "temps"), minutes)).Print()
	},
}

// compileProgram compiles what a manager would be sent. Each step is put on the line of its number,
// so that messages do not change with this file.
func compileProgram(t *testing.T, declare func(*hw.Pipeline)) (*graph.Graph, error) {
	p := hw.New()
	declare(p)
	if err := flow.Of(p).Mistake; err != nil {
		return nil, err
	}
	program, err := flow.Decode(flow.Of(p).Encode())
	require.NoError(t, err)
	for i := range program.Steps {
		program.Steps[i].At = flow.At{File: "p.go", Line: i + 1}
	}
	return program.Compile("")
}

func planProgram(t *testing.T, declare func(*hw.Pipeline), sites, how string) (*plan.Plan, error) {
	g, err := compileProgram(t, declare)
	switch {
	case err != nil:
		return nil, err
	case how == "fleet":
		return plan.Fleet(g, parseSites(t, sites), "hub", []string{"cars", "temps"})
	}
	return plan.New(g, parseSites(t, sites), plan.Placement(how))
}

const twoRegions = `sites:
- {name: hub, tier: hub}
- {name: a, tier: spoke, region: eu, sources: {temps: {}, cars: {}}}
- {name: b, tier: spoke, region: eu, sources: {temps: {}}}
- {name: c, tier: spoke, region: us, sources: {cars: {}}}
`

func TestCodeHasOneCopyForEachSiteWhoeverReadsIt(t *testing.T) {
	for _, how := range []string{"auto", "central", "fleet"} {
		p, err := planProgram(t, programs["shared"], twoRegions, how)
		require.NoError(t, err)
		var sites []string
		for _, task := range p.Tasks {
			for _, step := range task.Steps {
				if step.Node.Name == "once" && step.Kind == plan.Whole {
					sites = append(sites, step.For.Name)
				}
			}
		}
		require.ElementsMatch(t, []string{"a", "b", "c"}, sites, how)
	}
}

func TestOriginsTravelOnlyToWhatJudgesRows(t *testing.T) {
	for name, want := range map[string]bool{"tasks": true, "only-regional": true, "process": false, "automatic": false, "raw": false} {
		p, err := planProgram(t, programs[name], twoRegions, "auto")
		require.NoError(t, err)
		require.Equal(t, want, p.Channels[0].Streams[0].Inputs[0].Raw(plan.Auto), name)
	}
}

func TestWhichChangesToAProgramKeepState(t *testing.T) {
	type richer struct {
		TS   time.Time
		K    string
		V    int64
		Note string
	}
	stats, seen := hw.Name("stats"), hw.Name("seen")
	both := func(s readings) { sum(s, minutes, stats).To("x"); echo[int](s, seen).To("y") }
	before, err := compileProgram(t, func(p *hw.Pipeline) { both(hw.Map(from(p, "temps"), same)) })
	require.NoError(t, err)
	const aggregates, processes = "the windows, keys or aggregates", "the operators that process"
	for name, c := range map[string]struct {
		change func(p *hw.Pipeline, s readings)
		why    string
	}{
		"nothing":       {func(_ *hw.Pipeline, s readings) { both(s) }, ""},
		"a filter":      {func(p *hw.Pipeline, s readings) { both(s.Filter(positive, p.LocalTask("edge"))) }, ""},
		"two more maps": {func(_ *hw.Pipeline, s readings) { both(hw.Map(hw.Map(s, asRicher[richer]), fromRicher[richer])) }, ""},
		"parallelism": {func(_ *hw.Pipeline, s readings) {
			sum(s, minutes, stats, hw.Parallelism(2)).To("x")
			echo[int](s, seen, hw.Parallelism(3)).To("y")
		}, ""},
		"a global task": {func(p *hw.Pipeline, s readings) {
			core := p.GlobalTask("core")
			sum(s, minutes, stats, core).To("x")
			echo[int](s, seen, core).To("y")
		}, ""},
		"a map at the hub": {func(p *hw.Pipeline, s readings) { both(hw.Map(s, same, p.GlobalTask("core"))) }, "what the sites send"},
		"a regional map":   {func(p *hw.Pipeline, s readings) { both(hw.Map(s, same, p.RegionalTask("area"))) }, "a regional task"},
		"the window": {func(_ *hw.Pipeline, s readings) {
			sum(s, hw.Tumbling(time.Hour), stats).To("x")
			echo[int](s, seen).To("y")
		}, aggregates},
		"the accumulator": {func(_ *hw.Pipeline, s readings) {
			hw.Aggregate(keyed(s), minutes, func(string, hw.Span, *mean) reading { return reading{} }, stats).To("x")
			echo[int](s, seen).To("y")
		}, aggregates},
		"the key's type": {func(_ *hw.Pipeline, s readings) {
			byValue := hw.KeyBy(s, func(r reading) int64 { return r.V })
			hw.Aggregate(byValue, minutes, func(int64, hw.Span, *total) reading { return reading{} }, stats).To("x")
			echo[int](s, seen).To("y")
		}, aggregates},
		"an aggregate's name": {func(_ *hw.Pipeline, s readings) { sum(s, minutes).To("x"); echo[int](s, seen).To("y") }, aggregates},
		"a process's name":    {func(_ *hw.Pipeline, s readings) { sum(s, minutes, stats).To("x"); echo[int](s).To("y") }, processes},
		"the state's type": {func(_ *hw.Pipeline, s readings) {
			sum(s, minutes, stats).To("x")
			echo[string](s, seen).To("y")
		}, processes},
		"a process's scope": {func(p *hw.Pipeline, s readings) {
			sum(s, minutes, stats).To("x")
			echo[int](s, seen, p.LocalTask("edge")).To("y")
		}, processes},
	} {
		t.Run(name, func(t *testing.T) {
			after, err := compileProgram(t, func(p *hw.Pipeline) { c.change(p, hw.Map(from(p, "temps"), same)) })
			require.NoError(t, err)
			keeps, why := plan.KeepsState(before, after)
			require.Equal(t, c.why == "", keeps, why)
			require.Contains(t, why, c.why)
		})
	}
}

func asRicher[T any](reading) (row T) { return row }

func fromRicher[T any](T) reading { return reading{} }

func TestAnAggregateOfTheWholeInputDelaysNoSwitch(t *testing.T) {
	g, err := compileProgram(t, programs["whole"])
	require.NoError(t, err)
	require.EqualValues(t, 8, plan.Boundary(7, g, g))
}

func TestARegionStaysWhereItsStateIs(t *testing.T) {
	const sites = twoRegions + `- {name: d, tier: spoke, region: eu}
links: [{between: [a, b], latency: 30ms}, {between: [a, d], latency: 10ms}, {between: [b, d], latency: 10ms}]`
	first, err := planProgram(t, programs["regional"], sites, "auto")
	require.NoError(t, err)
	require.Equal(t, []string{"hub", "d"}, first.Hubs)

	slower, err := planProgram(t, programs["regional"], strings.ReplaceAll(sites, "10ms", "90ms"), "auto")
	require.NoError(t, err)
	require.NotEqual(t, first.Fingerprint(), slower.Fingerprint())
	for kept, want := range map[string]*plan.Plan{"d": first, "c": slower, "gone": slower} {
		got, err := plan.New(slower.Graph, slower.Topology, plan.Auto, "hub", kept)
		require.NoError(t, err)
		require.Equal(t, want.Fingerprint(), got.Fingerprint(), kept)
	}
}
