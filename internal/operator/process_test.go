package operator_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/rowtype"
	"github.com/headwater/headwater/internal/typed"
	"github.com/headwater/headwater/internal/usercode"
)

type sumCall = *typed.Call[string, int64, string]

func echo(c sumCall, value int64) error {
	c.Emit(strconv.FormatInt(value, 10))
	return nil
}

// tally adds a value to its key's state. A zero clears it.
func tally(c sumCall, value int64) error {
	if *c.State() += value; value == 0 {
		c.Clear()
	}
	return nil
}

// keyRange returns a row for each of n keys.
func keyRange(n int, at, value int64) (rows []keyedRow) {
	for i := range n {
		rows = append(rows, keyedRow{time: at, key: strconv.Itoa(i), value: value, split: "x", line: int64(i)})
	}
	return rows
}

func TestProcessSortsManyRowsOverRestarts(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	rig := newProcessRig(t, handling(t, echo, nil), func(op *graph.Process) { op.Instances = 3 })
	var all []keyedRow
	for mark := int64(0); len(all) < 40_000; mark += r.Int64N(20) {
		rig.reach(mark)
		rows, split := make([]keyedRow, 1+r.IntN([]int{3, 300, 5000}[r.IntN(3)])), strconv.Itoa(r.IntN(3))
		for i := range rows {
			ahead := r.Int64N([]int64{5, 30, 30, 1000}[r.IntN(4)])
			rows[i] = keyedRow{time: mark + ahead, key: strconv.Itoa(r.IntN(9)), value: int64(len(all) + i), split: split, line: r.Int64N(4)}
		}
		rig.give(rows...)
		if all = append(all, rows...); r.IntN(2) == 0 {
			if rig.save(r.IntN(8) == 0); r.IntN(3) == 0 {
				rig.restart()
			}
		}
	}
	rig.reach(progress.End)
	slices.SortStableFunc(all, func(a, b keyedRow) int {
		return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.split, b.split), cmp.Compare(a.line, b.line))
	})
	require.Len(t, rig.made, len(all))
	for i, row := range all {
		require.Equal(t, fmt.Sprint(row.time, " ", row.value), rig.made[i])
	}
}

func TestProcessHoldsRowsCompactly(t *testing.T) {
	rig := newProcessRig(t, handling(t, tally, nil))
	const n = 10_000
	for i := range int64(n) {
		row := keyedRow{time: n - i, split: strings.Repeat("a long path/", 20), line: i}
		if i%1000 == 0 {
			row.time = 2 * n
		}
		rig.give(row)
	}
	require.Less(t, rig.Size(), 70*n, "though they came one by one")
	end, holds := rig.EarliestEnd()
	require.Equal(t, []any{int64(2), true}, []any{end, holds})
	rig.reach(n + 1)
	require.Less(t, rig.Size(), 2*n, "a few rows that are far ahead keep no others")
}

func TestProcessSavesWhatChanged(t *testing.T) {
	rig := newProcessRig(t, handling(t, tally, nil))
	rig.give(keyRange(5000, 1, 7)...)
	rig.give(keyRange(5000, 9, 0)...)
	rig.reach(2)
	require.Greater(t, rig.save(true), 30_000)
	require.Less(t, rig.save(false), 20)
	rig.give(keyedRow{time: 2, key: "1", value: 1}, keyedRow{time: 2, key: "2"}, keyedRow{time: 2, key: "new"}, keyedRow{time: 8, key: "3"})
	rig.reach(3)
	require.Less(t, rig.save(false), 120)
	rig.restart()
	require.Less(t, rig.save(false), 20)

	rig.reach(10)
	require.Zero(t, rig.Size(), "every key has been cleared")
	rig.save(false)
	rig.restart()
	require.Zero(t, rig.Size())
}

func TestProcessChargesWhatItsStateTakes(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	for _, keys := range []int{3, 2000, 60_000} {
		rig := newProcessRig(t, handling(t, func(c *typed.Call[string, []string, string], _ int64) error {
			*c.State() = append(*c.State(), strings.Repeat("x", 128))
			return nil
		}, nil), inArrivalOrder)
		before := heap()
		for range 60_000 / keys {
			for rows := range slices.Chunk(keyRange(keys, 0, 0), 1000) {
				rig.give(rows...)
			}
		}
		require.InEpsilon(t, heap()-before, rig.Size(), 0.4, "%d keys", keys)
	}
}

func TestProcessSaysWhatOutgrewItsBudget(t *testing.T) {
	rig := newProcessRig(t, handling(t, tally, nil))
	rig.budget.Limit = 1 << 19
	rig.give(keyRange(5000, 1, 1)...)
	require.ErrorContains(t, rig.Advance(2), `the states and timers of operator "watch" outgrew the task's 0.5 MiB of state memory; clear the state`)
	rig.restart()
	require.ErrorContains(t, rig.Rows(keyedBatch(keyRange(20_000, 1, 1)...)), `the rows that wait for the watermark at operator "watch" outgrew`)
}

func TestProcessPassesOnALongRunOfTimersInPieces(t *testing.T) {
	tick := func(c sumCall) error {
		c.Emit(c.Key())
		c.SetTimer(c.Time().Add(time.Microsecond))
		return nil
	}
	const keys, ticks = 5, 10_000
	rig := newProcessRig(t, handling(t, func(c sumCall, _ int64) error { return tick(c) }, tick), func(op *graph.Process) { op.Instances = 3 })
	rig.give(keyRange(keys, 0, 0)...)
	rig.reach(ticks)
	rig.reach(progress.End) // The timers that are set fire, and set no more.
	require.Len(t, rig.made, keys*(ticks+2))
	for i, text := range rig.made {
		require.Equal(t, fmt.Sprint(i/keys, " ", i%keys), text)
	}
	require.LessOrEqual(t, rig.largest, 2048)
}

func TestProcessRejectsWhatItCannotDo(t *testing.T) {
	setNow := func(c sumCall) error {
		c.SetTimer(c.Time())
		return nil
	}
	for _, c := range []struct {
		onRow, onTimer func(sumCall) error
		change         func(*graph.Process)
		left, reason   string
	}{
		{onRow: setNow, left: "x:7", reason: `operator "watch": it set a timer, but has no function for timers`},
		{onRow: setNow, onTimer: setNow, change: withoutTime, left: "x:7", reason: "its stream has no event time"},
		{onRow: setNow, onTimer: setNow, left: "k@5", reason: "has fired 10000 timers in a row that were set in the past"},
		{onRow: setNow, onTimer: func(sumCall) error { panic("oops") }, left: "k@5", reason: "in a timer, operator \"watch\" panicked: oops\n"},
		{left: "x:7", reason: "in the year 11970", onTimer: setNow, onRow: func(c sumCall) error {
			c.SetTimer(c.Time().AddDate(10_000, 0, 0))
			return nil
		}},
		{left: "x:7", reason: "may emit at most 1048576 rows", onRow: func(c sumCall) error {
			for {
				c.Emit("")
			}
		}},
	} {
		rig := newProcessRig(t, handling(t, func(call sumCall, value int64) error {
			if value == 0 {
				return c.onRow(call)
			}
			return echo(call, value)
		}, c.onTimer))
		if c.change != nil {
			c.change(&rig.op)
			rig.restart()
		}
		rig.give(keyedRow{time: 5, key: "k", split: "x", line: 7}, keyedRow{time: 6, key: "k", value: 1, split: "x", line: 8})
		rig.reach(progress.End)
		require.Equal(t, []string{"rejected " + c.left}, rig.left, c.reason)
		require.Contains(t, rig.reasons[0], c.reason)
		require.Len(t, rig.made, 1, "the next row goes on")
	}
}

func TestProcessWithoutEventTimeSortsAtTheEnd(t *testing.T) {
	rig := newProcessRig(t, handling(t, echo, nil), withoutTime)
	rig.give(keyedRow{value: 3, split: "y", line: 1}, keyedRow{value: 2, split: "x", line: 2})
	rig.reach(100)
	rig.save(false)
	rig.restart()
	rig.give(keyedRow{value: 1, split: "x", line: 1})
	require.Empty(t, rig.made)
	rig.reach(progress.End)
	require.Equal(t, []string{"1", "2", "3"}, rig.made)
}

func TestProcessFailsOnAStateThatCannotBeSaved(t *testing.T) {
	type ring struct{ next *ring }
	rig := newProcessRig(t, handling(t, func(c *typed.Call[string, ring, string], _ int64) error {
		c.State().next = c.State()
		return nil
	}, nil), inArrivalOrder)
	rig.give(keyedRow{})
	defer func() {
		require.ErrorContains(t, recover().(usercode.Fault).Err, `cannot save the state of operator "watch"`)
	}()
	rig.save(true)
}

func TestProcessUndoesACallWhoseRowDoesNotFit(t *testing.T) {
	type call = *typed.Call[string, int64, time.Time]
	code, _, err := typed.Process(typeOf[string](t), typeOf[int64](t), (*rowtype.Type[int64])(nil), typeOf[time.Time](t), func(c call, years int64) error {
		*c.State() += years
		c.Emit(c.Time())
		c.Emit(c.Time().AddDate(int(*c.State()), 0, 0))
		return nil
	}, nil, nil)
	require.NoError(t, err)
	rig := newProcessRig(t, code, withOneInput, inArrivalOrder, withoutTime)
	rig.result = batch.Of(batch.Timestamp)
	rig.restart()
	rig.give(keyedRow{value: 1}, keyedRow{value: 10_000}, keyedRow{value: 1})
	require.Equal(t, []string{"1", "2", "1", "3"}, rig.made)
	require.Len(t, rig.reasons, 1)
	require.Contains(t, rig.reasons[0], "made a row that does not fit")
}

func TestProcessRejectsATimerThatItsNewCodeCannotTake(t *testing.T) {
	rig := newProcessRig(t, scriptedCode(t), inArrivalOrder)
	rig.give(keyedRow{time: 1, key: "k", value: 74})
	rig.save(true)
	rig.op.New = handling(t, func(*typed.Call[string, diary, string], int64) error { return nil }, nil)
	rig.restart()
	rig.reach(100)
	require.Equal(t, []string{"rejected k@6"}, rig.left)
}

func FuzzProcessLoad(f *testing.F) {
	rig := newProcessRig(f, scriptedCode(f))
	rig.give(keyedRow{time: 1, key: "a\x00", value: 5}, keyedRow{time: 1, key: "b", value: 74}, keyedRow{time: 9, key: "b", value: 5})
	rig.reach(2)
	rig.save(true)
	f.Add(rig.saves[0])
	f.Fuzz(func(t *testing.T, data []byte) {
		rig := newProcessRig(t, handling(t, func(*typed.Call[string, diary, string], int64) error { return nil }, nil))
		if err := rig.Load([][]byte{data}); err != nil {
			require.ErrorIs(t, err, codec.ErrMalformed)
			return
		}
		rig.save(true)
		rig.restart()
		rig.reach(progress.End)
		require.Zero(t, rig.Size())
	})
}

// BenchmarkProcess adds to the states of 1,000 keys, from four splits that are a batch out of order.
func BenchmarkProcess(b *testing.B) {
	for name, changes := range map[string][]func(*graph.Process){"ordered": nil, "arrival": {inArrivalOrder}} {
		b.Run(name, func(b *testing.B) {
			const n = 2000
			rig, r := newProcessRig(b, handling(b, tally, nil), changes...), rand.New(rand.NewPCG(1, 2))
			var batches []*batch.Batch
			for split := range 4 {
				rows := make([]keyedRow, n)
				for i := range rows {
					rows[i] = keyedRow{time: int64(i) + r.Int64N(10), key: strconv.Itoa(r.IntN(1000)), value: 1, split: strconv.Itoa(split), line: int64(i)}
				}
				batches = append(batches, keyedBatch(rows...))
			}
			b.ReportAllocs()
			for mark := int64(n); b.Loop(); mark += n {
				for _, rows := range batches {
					require.NoError(b, rig.Rows(rows))
					for i := range n {
						rows.Columns[0].Ints[i] += n
					}
				}
				rig.reach(mark)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*4*n), "ns/row")
		})
	}
}
