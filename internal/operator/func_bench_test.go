package operator_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/rowtype"
	"github.com/headwater/headwater/internal/typed"
)

type deviceEvent struct {
	Time   time.Time
	Device string
	Temp   float64
	Load   int
}

type deviceTotals struct {
	Events, MaxLoad int
	Temp            float64
}

func (t *deviceTotals) Add(e deviceEvent) { t.Merge(&deviceTotals{1, e.Load, e.Temp}) }

func (t *deviceTotals) Merge(other *deviceTotals) {
	*t = deviceTotals{t.Events + other.Events, max(t.MaxLoad, other.MaxLoad), t.Temp + other.Temp}
}

// BenchmarkFilterKeyAggregate is the task loop's part of the reference workload in Go, a minute at a time.
func BenchmarkFilterKeyAggregate(b *testing.B) {
	const blocks, blockRows = 64, 2600
	in, out, random := rowOf[deviceEvent](), &lengths{}, rand.New(rand.NewPCG(1, 2))
	var batches []*batch.Batch
	for range blocks {
		events, block := make([]deviceEvent, blockRows), batch.New(in.Schema())
		for i := range events {
			events[i] = deviceEvent{time.Unix(0, 0), fmt.Sprintf("device-%05d", random.IntN(10_000)), random.Float64(), random.IntN(100)}
		}
		in.Append(block.Columns, events, nil)
		block.Len, batches = blockRows, append(batches, block)
	}
	newFunction, _, _, err := typed.Accumulate[deviceEvent, deviceTotals](in)
	require.NoError(b, err)
	key, err := rowtype.Stored[string]()
	require.NoError(b, err)
	results, err := typed.Results(key, rowOf[deviceTotals](), func(_ string, _, _ time.Time, t *deviceTotals) deviceTotals { return *t })
	require.NoError(b, err)

	f, all, keyed := newFunction("totals", 1), []int{0, 1, 2, 3}, slices.Concat(key.Schema(), in.Schema())
	groups := slices.Concat(graph.WindowColumns, key.Schema(), batch.Schema{{Type: f.Result()}})
	op := operator.NewFunc(out.context("", groups, rowOf[deviceTotals]().Schema(), out), &graph.Func{Reads: []int{0, 1, 3, 4}, New: results})
	op = operator.NewAggregate(out.context("", keyed, groups, op), &graph.Aggregate{
		Windows: oneSecond, Time: 1, End: -1, Keys: []int{0}, Calls: []graph.Call{{Function: f, Args: []int{1, 2, 3, 4}}},
	}, operator.Role{})
	op = operator.NewFunc(out.context("", in.Schema(), keyed, op), &graph.Func{
		Reads: all, Carry: all, New: typed.Map(in, key, func(e deviceEvent) string { return e.Device }),
	})
	op = operator.NewFunc(out.context("", in.Schema(), in.Schema(), op), &graph.Func{
		Reads: all, Carry: all, New: typed.Filter(in, func(e deviceEvent) bool { return e.Load > 10 }),
	})
	b.ReportAllocs()
	times := make([]int64, blockRows)
	for now := progress.Time(0); b.Loop(); now += progress.Second {
		for i := range times {
			times[i] = now
		}
		for _, block := range batches {
			block.Columns[0].Ints = times
			require.NoError(b, op.Rows(block))
		}
		require.NoError(b, op.Advance(now+progress.Second))
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*blocks*blockRows), "ns/row")
}
