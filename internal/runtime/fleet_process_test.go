package runtime_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater"
	"github.com/headwater/headwater/internal/flow"
	"github.com/headwater/headwater/internal/rejects"
	"github.com/headwater/headwater/internal/runtime"
)

// link names a row and the one before it with the same key.
type link struct{ ID, Before int }

const (
	linkKeys  = 3
	refusedID = 7
)

func newLinkingRun(t *testing.T, r *rand.Rand, dir string, sites ...string) *testRun {
	type row struct {
		TS time.Time
		ID int
	}
	p := headwater.New()
	rows := headwater.From[row](p, "events", headwater.With{"connector": "filesystem", "format": "csv"}, headwater.EventTime("ts", delaySeconds*time.Second))
	headwater.Process(headwater.KeyBy(rows, func(r row) int { return r.ID % linkKeys }), func(c headwater.Context[int, int, link], r row) error {
		c.Emit(link{r.ID, *c.State()})
		if *c.State() = r.ID; r.ID == refusedID {
			return errors.New("refused")
		}
		return nil
	}, nil, headwater.Parallelism(1+r.IntN(2))).To("links", headwater.File(dir+"/links.jsonl"))

	run := newCountingRun(t, r, dir, counting("unused", 1, ""), sites...)
	var err error
	run.graph, err = flow.Of(p).Compile(dir)
	require.NoError(t, err)
	return run
}

func (e event) punctual() bool { return e.second >= e.shown-delaySeconds }

// links is what one machine makes of the events that keep accepts. IDs ascend by split and line.
func (all events) links(keep func(event) bool) (links []link) {
	var last [linkKeys]int
	for _, e := range slices.SortedStableFunc(slices.Values(all.good), func(a, b event) int { return cmp.Compare(a.second, b.second) }) {
		if e.punctual() && e.id != refusedID && keep(e) {
			links, last[e.id%linkKeys] = append(links, link{e.id, last[e.id%linkKeys]}), e.id
		}
	}
	return links
}

func TestProcessSeesOneOrderWhateverCrashes(t *testing.T) {
	eachSeed(t, 12, func(t *testing.T, _ uint64, r *rand.Rand) {
		dir := t.TempDir()
		input := writeEvents(t, r, dir, "a", "b", "hub")
		run := newLinkingRun(t, r, dir, "a", "b", "hub")
		run.stumble()
		run.stumble()
		run.finish()
		require.Equal(t, input.links(func(event) bool { return true }), readLines[link](t, dir, "links.jsonl"))
		got := run.totals()
		require.Equal(t, got.Read, got.Written+got.Late+got.Rejected)
	})
}

func TestProcessNamesTheLineOfARowThatItHeld(t *testing.T) {
	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{"in/a-0.csv": "ts,id,note\n" + eventLine(2, 1) + eventLine(1, refusedID)})
	run := newLinkingRun(t, rand.New(rand.NewPCG(1, 1)), dir, "a")
	run.read("a", turn{})
	var kept []rejects.Entry
	run.merge(turn{host: func(h *runtime.Host) { h.Discarded = func(e rejects.Entry) { kept = append(kept, e) } }})
	require.Len(t, kept, 1)
	split := strings.ReplaceAll(kept[0].Split, string(os.PathSeparator), "/")
	require.Regexp(t, `^a .*in/a-0.csv:3 operator "process#\d": refused {"id":"7","ts":"2020-01-01`,
		fmt.Sprintf("%s %s:%d %s %s", kept[0].Site, split, kept[0].Line, kept[0].Reason, kept[0].Row))
}

func TestASiteThatJoinsAProcessLateKeepsItsOrder(t *testing.T) {
	eachSeed(t, 12, func(t *testing.T, _ uint64, r *rand.Rand) {
		dir := t.TempDir()
		input := writeEvents(t, r, dir, "a", "b")
		run := newLinkingRun(t, r, dir, "a")
		reached := run.read("a", stopAt(oneOf(r, 10, 30))).Status().Watermark
		floors := run.merge(turn{}).Status().Floors
		require.Equal(t, reached, floors["events"])

		run.setSites(fleetOf("a", "b"))
		joiner := turn{}
		if r.IntN(2) == 0 { // Or else it has heard of no floor.
			joiner.terms.Floors = floors
		}
		run.read("b", joiner)
		run.finish()
		require.Equal(t, input.links(func(e event) bool { return e.site == "a" || atSecond(e.second) >= reached }), readLines[link](t, dir, "links.jsonl"))
		got := run.totals()
		require.Equal(t, got.Read, got.Written+got.Late+got.Rejected)
		if joiner.terms.Floors != nil {
			require.Zero(t, run.status["hub-1"].Late, "late rows stay at their site")
		}
	})
}

func TestARetiredSiteHoldsNoRowOfAProcess(t *testing.T) {
	eachSeed(t, 6, func(t *testing.T, _ uint64, r *rand.Rand) {
		dir := t.TempDir()
		input := writeEvents(t, r, dir, "a", "b")
		run := newLinkingRun(t, r, dir, "a", "b")
		run.read("a", turn{})
		status := run.merge(turn{}).Status()
		require.Empty(t, readLines[link](t, dir, "links.jsonl"))
		require.Equal(t, "b", status.Senders[0].Site)
		require.Greater(t, status.WindowEnd, atSecond(0))

		run.setSites(fleetOf())
		require.False(t, run.merge(turn{}).Finished(), "a site may yet join")
		require.Equal(t, input.links(func(e event) bool { return e.site == "a" }), readLines[link](t, dir, "links.jsonl"))
	})
}

func TestTimersRunOnToTheGreatestWatermark(t *testing.T) {
	type pulse struct{ Second int64 }
	const last = 50 // The greatest watermark, at the end of a split that has only rows which are dropped.
	eachSeed(t, 12, func(t *testing.T, seed uint64, r *rand.Rand) {
		dir := t.TempDir()
		writeFiles(t, dir, map[string]string{
			"in/a-0.csv": "ts,id,note\n" + eventLine(last+delaySeconds, 0),
			"in/a-1.csv": "ts,id,note\n" + eventLine(0, 1) + eventLine(10, 0),
			"in/b-0.csv": "ts,id,note\n" + eventLine(1, 2) + eventLine(20, 0),
		})
		p := headwater.New()
		rows := headwater.From[eventRow](p, "events", headwater.With{"connector": "filesystem", "format": "csv"},
			headwater.EventTime("ts", delaySeconds*time.Second)).Filter(func(r eventRow) bool { return r.ID > 0 })
		one := func(eventRow) struct{} { return struct{}{} }
		if seed%2 == 1 { // Each site's copy ends on its own.
			rows = headwater.Process(headwater.KeyBy(rows, one), func(c headwater.Context[struct{}, int, eventRow], r eventRow) error {
				c.Emit(r)
				return nil
			}, nil, p.LocalTask("edge"))
		}
		type call = headwater.Context[struct{}, int, pulse]
		again := func(c call, _ eventRow) error {
			c.SetTimer(c.Time().Add(time.Second))
			return nil
		}
		headwater.Process(headwater.KeyBy(rows, one), again, func(c call) error {
			c.Emit(pulse{(c.Time().UnixMicro() - atSecond(0)) / 1e6})
			return again(c, eventRow{})
		}).To("pulses", headwater.File(dir+"/pulses.jsonl"))

		run := newCountingRun(t, r, dir, counting("unused", 1, ""), "a", "b")
		var err error
		run.graph, err = flow.Of(p).Compile(dir)
		require.NoError(t, err)
		run.read("a", lineByLine(stopAt(1+r.IntN(5))))
		run.read("a", turn{})
		run.merge(turn{}) // The hub starts again between the ends of the two sites.
		run.finish()

		var want []pulse
		for second := range int64(last + 1) {
			want = append(want, pulse{second + 1})
		}
		require.Equal(t, want, readLines[pulse](t, dir, "pulses.jsonl"))
	})
}

func TestEqualSplitsOfTwoNodesHaveOneOrder(t *testing.T) {
	for _, first := range []string{"n1", "n2"} {
		t.Run(first, func(t *testing.T) {
			t.Parallel()
			dir, header := t.TempDir(), "ts,id,note\n"
			writeFiles(t, dir, map[string]string{
				"n1/in/a-0.csv": header + eventLine(1, 3) + eventLine(1, 9),
				"n2/in/a-0.csv": header + eventLine(1, 6) + eventLine(1, 12),
			})
			c := withCrew(newLinkingRun(t, rand.New(rand.NewPCG(1, 1)), dir, "a")).apart()
			c.on(ownFiles(first, first)).readSome(2, 1, runtime.Terms{}) // Its rows arrive first.
			c.on(ownFiles(first, "n1", "n2")).finish()
			require.Equal(t, []link{{3, 0}, {6, 3}, {9, 6}, {12, 9}}, readLines[link](t, dir, "links.jsonl"))
		})
	}
}
