package runtime_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater"
	"github.com/headwater/headwater/internal/flow"
)

type tick struct {
	TS time.Time
	ID int
}

// tickCount panics at each tenth second.
type tickCount struct {
	N    int
	Loop *tickCount
}

func (c *tickCount) Add(row tick) {
	if c.N++; row.TS.Unix()%10 == 0 {
		panic("a round number")
	}
	if row.ID == loopingID {
		c.Loop = c
	}
}

func (c *tickCount) Merge(other *tickCount) { c.N += other.N }

const loopingID = 13

// newTickRun counts 200 seconds of rows from each of two files, less those that code panics on.
func newTickRun(t *testing.T, id int) *testRun {
	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{"in/a-0.csv": ticks(1, 0, 200), "in/a-1.csv": ticks(id, 0, 200)})
	p, two := headwater.New(), headwater.Parallelism(2)
	rows := headwater.From[tick](p, "events", headwater.With{"connector": "filesystem", "format": "csv"}, headwater.EventTime("ts", 0)).
		Filter(func(row tick) bool { return 10/(row.TS.Unix()%10-5) != 0 }, two)
	headwater.Aggregate(headwater.KeyBy(rows, func(row tick) int { return row.ID }), headwater.WholeInput(),
		func(id int, _ headwater.Span, c *tickCount) [2]int { return [2]int{id, c.N} }, two).To("counts", headwater.File(dir+"/counts.jsonl"))

	run := newCountingRun(t, rand.New(rand.NewPCG(1, 1)), dir, counting("unused", 1, ""), "a")
	var err error
	run.graph, err = flow.Of(p).Compile(dir)
	require.NoError(t, err)
	return run
}

func TestStatusCountsTheRowsThatPanicsReject(t *testing.T) {
	for _, nodes := range []layout{{self: "n1"}, crewOf("n1", "n1", "n2", "n3")} {
		run := withCrew(newTickRun(t, 2)).on(nodes)
		status := run.read("a", turn{}).Status()
		require.Equal(t, []int64{80, 80}, []int64{status.Rejected, status.Panics})
		require.Regexp(t, `^operator "\S+" panicked: .+\n.+\n\t.+fleet_panic_test.go:\d+`, status.LastPanic)
		require.NotContains(t, status.LastPanic, "internal/typed")
		run.merge(turn{})
		type count struct{ Value [2]int }
		require.ElementsMatch(t, []count{{[2]int{1, 160}}, {[2]int{2, 160}}}, readLines[count](t, run.dir, "counts.jsonl"))
	}
}

func TestAnAccumulatorThatCannotBeSavedIsNoInternalError(t *testing.T) {
	_, wait := newTickRun(t, loopingID).background("a", turn{})
	require.Regexp(t, `^operator "\S+" has an accumulator that cannot be stored: .*cycle`, wait().Error())
}
