package operator_test

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/aggregate"
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/testing/seed"
)

func TestMain(m *testing.M) {
	seed.Fix()
	os.Exit(m.Run())
}

var input = batch.Schema{
	{Name: "ts", Type: batch.Of(batch.Timestamp)}, {Name: "k", Type: batch.Of(batch.Int)}, {Name: "v", Type: batch.Of(batch.Int)},
}

// recorder writes down results as "start-end key=sum", in seconds, and what else reaches it.
type recorder struct {
	lines     []string
	watermark progress.Time
}

func (r *recorder) Rows(b *batch.Batch) error {
	for i := range b.Len {
		row := b.Row(i)
		if row[2].Int < r.watermark {
			return fmt.Errorf("a row at %d came after the watermark %d", row[2].Int, r.watermark)
		}
		r.lines = append(r.lines, fmt.Sprintf("%d-%d %d=%d", row[0].Int/progress.Second, row[1].Int/progress.Second, row[3].Int, row[4].Int))
	}
	return nil
}

func (r *recorder) Advance(to progress.Time) error {
	r.watermark = to
	return nil
}

func (r *recorder) Reject(_ *batch.Batch, _ batch.Schema, _ int, reason string) error {
	r.lines = append(r.lines, "rejected: "+reason)
	return nil
}

func (r *recorder) Late(b *batch.Batch, _ batch.Schema, row int, _ string) error {
	r.lines = append(r.lines, fmt.Sprint("late: ", b.Columns[2].Ints[row]))
	return nil
}

// newSum returns SUM(v) by k, over windows given in seconds.
func newSum(t require.TestingT, size, slide int64, role operator.Role, discards operator.Discards, next operator.Operator) *operator.Aggregate {
	sum, err := aggregate.Bind("SUM", false, []batch.Type{input[2].Type})
	require.NoError(t, err)
	op := &graph.Aggregate{
		Windows: progress.Windows{Size: size * progress.Second, Slide: slide * progress.Second},
		End:     -1, Keys: []int{1}, Calls: []graph.Call{{Function: sum, Args: []int{2}, Text: "SUM(v)"}},
	}
	node := &graph.Node{Op: op, Inputs: []*graph.Node{{Schema: input}}, Schema: slices.Concat(graph.WindowColumns, input[1:])}
	return operator.NewAggregate(operator.Context{Node: node, Env: expr.Env{Zone: time.UTC}, Discards: discards, Budget: &operator.Budget{Limit: 1 << 30}, Next: next}, op, role)
}

func rows(values ...[3]int64) *batch.Batch {
	b := batch.New(input)
	for _, v := range values {
		b.AppendRow(batch.Value{Int: v[0] * progress.Second}, batch.Value{Int: v[1]}, batch.Value{Int: v[2]})
	}
	return b
}

func TestHoppingWindowsMatchANaiveSumThroughSplitsAndRestarts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size, slide := rapid.Int64Range(1, 6).Draw(t, "size"), rapid.Int64Range(1, 6).Draw(t, "slide")
		out := &recorder{watermark: progress.Start}
		var stages [2]*operator.Aggregate
		var saves [2][][]byte
		build := func() {
			stages[1] = newSum(t, size, slide, operator.Role{TakesPartials: true, Checkpointed: true}, out, out)
			stages[0] = newSum(t, size, slide, operator.Role{MakesPartials: true, Checkpointed: true}, out, stages[1])
		}
		build()
		totals, now := map[[2]int64]int64{}, int64(-20)
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			row := [3]int64{now + rapid.Int64Range(0, 9).Draw(t, "ahead"), rapid.Int64Range(0, 2).Draw(t, "k"), rapid.Int64Range(1, 99).Draw(t, "v")}
			for start := row[0] - size + 1; start <= row[0]; start++ {
				if start%slide == 0 {
					totals[[2]int64{start, row[1]}] += row[2]
				}
			}
			require.NoError(t, stages[0].Rows(rows(row)))
			now += rapid.SampledFrom([]int64{0, 0, 1, 2, 40}).Draw(t, "advance")
			require.NoError(t, stages[0].Advance(now*progress.Second))
			all := saves[0] == nil || rapid.IntRange(0, 5).Draw(t, "base") == 0
			for i, stage := range stages {
				var w codec.Writer
				stage.Save(&w, all)
				if all {
					saves[i] = nil
				}
				saves[i] = slices.Insert(saves[i], 0, w.Buf)
			}
			if rapid.Bool().Draw(t, "restart") {
				build()
				require.NoError(t, stages[0].Load(saves[0]))
				require.NoError(t, stages[1].Load(saves[1]))
			}
		}
		require.NoError(t, stages[0].Advance(progress.End))
		var want []string
		for key, total := range totals {
			want = append(want, fmt.Sprintf("%d-%d %d=%d", key[0], key[0]+size, key[1], total))
		}
		require.ElementsMatch(t, want, out.lines)
		require.Equal(t, progress.End, out.watermark)
		require.Zero(t, stages[0].Size()+stages[1].Size(), "closed panes must free their state")
	})
}

func TestARowIsLateByItsOwnSplitsWatermark(t *testing.T) {
	out := &recorder{watermark: progress.Start}
	sum := newSum(t, 10, 10, operator.Role{}, out, out)
	b := rows([3]int64{5, 0, 1}, [3]int64{5, 0, 2}, [3]int64{5, 0, 4}, [3]int64{5, 0, 8})
	b.Origin = &batch.Origin{Marks: []int64{progress.Start, 10*progress.Second - 1, 10 * progress.Second, progress.Start}}
	b.Records = []uint32{0, 1, 2, 3}
	require.NoError(t, sum.Rows(b))
	require.NoError(t, sum.Advance(10*progress.Second))
	require.Equal(t, []string{"late: 4", "0-10 0=11"}, out.lines)
}

func TestASumIsCheckedOnOutput(t *testing.T) {
	out := &recorder{watermark: progress.Start}
	sum := newSum(t, 10, 10, operator.Role{}, out, out)
	const big = 2_000_000_000
	require.NoError(t, sum.Rows(rows([3]int64{1, 0, big}, [3]int64{1, 0, big}, [3]int64{1, 0, -big}, [3]int64{1, 1, big}, [3]int64{1, 1, big})))
	require.NoError(t, sum.Advance(progress.End))
	require.Len(t, out.lines, 2)
	require.Contains(t, out.lines[0], "rejected: SUM(v): ")
	require.Equal(t, "0-10 0=2000000000", out.lines[1])
}

func TestACheckpointCostsWhatChanged(t *testing.T) {
	out := &recorder{watermark: progress.Start}
	sum := newSum(t, 10, 10, operator.Role{Checkpointed: true}, out, out)
	for k := range int64(10_000) {
		require.NoError(t, sum.Rows(rows([3]int64{1, k, k * k % 9973})))
	}
	var all, changes codec.Writer
	sum.Save(&all, true)
	require.NoError(t, sum.Rows(rows([3]int64{1, 7, 1})))
	sum.Save(&changes, false)
	require.Greater(t, len(all.Buf), 10_000)
	require.Less(t, len(changes.Buf), 100)
}
