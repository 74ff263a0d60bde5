package headwater_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/flow"
)

// copied is an accumulator whose methods lack a pointer receiver.
type copied struct{ Rows int }

func (copied) Add(event)     {}
func (copied) Merge(*copied) {}

func TestAnImpossiblePipelineIsRefusedWithItsLineAndReason(t *testing.T) {
	type pipeline = *headwater.Pipeline
	keep := func(event) bool { return true }
	ignore := func(headwater.Context[string, int, int], event) error { return nil }
	untimed := func(p pipeline) headwater.Stream[event] { return headwater.From[event](p, "plain") }
	sumOver := func(s headwater.Stream[event], w headwater.Window, options ...headwater.Option) {
		headwater.Aggregate(byKey(s), w, totalOf, options...).Print()
	}
	for want, declare := range map[string]func(pipeline){
		`operator "late" of local task "edge" reads the rows of operator "early" of global task "core"`: func(p pipeline) {
			events(p).Filter(keep, p.GlobalTask("core"), headwater.Name("early")).Filter(keep, p.LocalTask("edge"), headwater.Name("late")).Print()
		},
		`operator "filter#1" of local task "edge" has a shuffle grouping, by which rows would leave their site`: func(p pipeline) {
			events(p).Filter(keep, p.LocalTask("edge"), headwater.Shuffle()).Print()
		},
		`operator "filter#1" has a fields grouping, by which rows would leave their site`: func(p pipeline) {
			events(p).Filter(keep, headwater.Fields("key")).Print()
		},
		`sink "print#1" cannot be in local task "edge"`: func(p pipeline) { events(p).Print(p.LocalTask("edge")) },
		`would change only a copy`: func(p pipeline) {
			headwater.Aggregate(byKey(events(p)), headwater.WholeInput(), func(string, headwater.Span, *copied) int { return 0 })
		},
		`cannot read rows of map[string]interface {}`: func(p pipeline) { headwater.From[map[string]any](p, "s") },
		`source "s" has rows with no exported field`:  func(p pipeline) { headwater.From[adder](p, "s").Print() },
		`local task "second" has no source: its operator "filter#2" reads only other tasks`: func(p pipeline) {
			events(p).Filter(keep, p.LocalTask("first")).Filter(keep, p.LocalTask("second")).Print()
		},
		`global task "idle" has no operator`:      func(p pipeline) { p.GlobalTask("idle"); events(p).Print() },
		`there is another task called "a"`:        func(p pipeline) { p.GlobalTask("a"); p.LocalTask("a") },
		`filter is in two tasks, "a" and "b"`:     func(p pipeline) { events(p).Filter(keep, p.LocalTask("a"), p.GlobalTask("b")) },
		`is given a task that is not of its`:      func(p pipeline) { events(p).Filter(keep, headwater.New().LocalTask("a")) },
		`source "s" cannot be in global task "a"`: func(p pipeline) { headwater.From[event](p, "s", p.GlobalTask("a")).Print() },
		`cannot have a parallelism of 0`:          func(p pipeline) { p.LocalTask("a", headwater.Parallelism(0)) },
		`the parallelism cannot be 1000`:          func(p pipeline) { events(p).Filter(keep, headwater.Parallelism(1000)) },
		`is grouped by "kye", but its rows have`:  func(p pipeline) { events(p).Filter(keep, headwater.Fields("kye")) },
		`has a grouping for rows of int`:          func(p pipeline) { events(p).Filter(keep, headwater.CustomGrouping(func(int, int) int { return 0 })) },
		`aggregate does not take a Grouping`:      func(p pipeline) { sumOver(events(p), headwater.WholeInput(), headwater.Shuffle()) },
		`filter does not take EventTime`:          func(p pipeline) { events(p).Filter(keep, headwater.EventTime("time", 0)) },
		`filter has a function that is nil`:       func(p pipeline) { events(p).Filter(nil) },
		`union reads a stream that is not of its`: func(p pipeline) { events(p).Union(events(headwater.New())) },
		`"a#b" cannot be the name of this`:        func(p pipeline) { events(p).Filter(keep, headwater.Name("a#b")) },
		`"" cannot be the name of this sink`:      func(p pipeline) { events(p).To("") },
		`"events"`:                                func(p pipeline) { events(p).To("events") },
		`sink "out" has the option 'scope'`:       func(p pipeline) { events(p).To("out", headwater.With{"scope": "local"}) },
		`source "s" cannot use its types`:         func(p pipeline) { headwater.From[struct{ F func() }](p, "s").Print() },
		`takes event time from "key", which is`:   func(p pipeline) { headwater.From[event](p, "s", headwater.EventTime("key", 0)) },
		`lets rows be -1s out of order`:           func(p pipeline) { headwater.From[event](p, "s", headwater.EventTime("time", -time.Second)) },
		`but its rows have no event time`:         func(p pipeline) { sumOver(events(p).Union(untimed(p)), headwater.Tumbling(time.Second)) },
		`aggregate has windows of 10ns`:           func(p pipeline) { sumOver(events(p), headwater.Tumbling(10)) },
		`has a window or slide of 0s`:             func(p pipeline) { sumOver(events(p), headwater.Window{}) },
		`that is longer than its windows`:         func(p pipeline) { sumOver(events(p), headwater.Sliding(time.Second, time.Minute)) },
		`count cannot have windows of 0 rows`:     func(p pipeline) { sumOver(events(p), headwater.TumblingCount(0)) },
		`one input with event time and one`:       func(p pipeline) { headwater.Process2(byKey(events(p)), byKey(untimed(p)), ignore, ignore, nil) },
		`selects no column for the field sum`: func(p pipeline) {
			events(p).View("v")
			headwater.Query[total](p, "SELECT `time` AS `start`, key FROM v")
		},
		`needs BIGINT for its field value, but`:    func(p pipeline) { events(p).View("v"); headwater.Query[int](p, "SELECT key FROM v") },
		`SQL:1:8: view "v" has no column "absent"`: func(p pipeline) { events(p).View("v"); p.SQL("SELECT absent FROM v") },
		`unknown setting 'state.max-memroy'`:       func(p pipeline) { p.Set("state.max-memroy", "1 gb") },
	} {
		p := headwater.New()
		declare(p)
		_, err := flow.Of(p).Compile("")
		require.ErrorContains(t, err, want)
		require.Regexp(t, `^\w+_test.go:\d+: `, err.Error())
		_, isMistake := errors.AsType[*diag.Error](err)
		require.True(t, isMistake, want)
	}
}

func TestAStreamWithoutASinkIsPointedOut(t *testing.T) {
	p := headwater.New()
	s := events(p)
	s.Filter(func(event) bool { return true }, headwater.Name("forgotten"))
	_, err := flow.Of(p).Compile("")
	require.ErrorContains(t, err, "the pipeline writes nothing")

	s.Print()
	g, err := flow.Of(p).Compile("")
	require.NoError(t, err)
	require.Len(t, g.Warnings, 1)
	require.ErrorContains(t, g.Warnings[0], `operator "forgotten" does not run`)
}
