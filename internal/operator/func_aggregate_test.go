package operator_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/aggregate"
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/rowtype"
	"github.com/headwater/headwater/internal/typed"
	"github.com/headwater/headwater/internal/usercode"
)

// histogram panics at a zero, when it has already changed a field. Its Merge takes over the other's map.
type histogram struct {
	rows int
	seen map[int32]int
}

func (h *histogram) Add(v int32) {
	if h.rows++; v == 0 {
		panic("zero")
	}
	if h.seen == nil {
		h.seen = map[int32]int{}
	}
	h.seen[v]++
}

func (h *histogram) Merge(other *histogram) {
	for v, n := range h.seen {
		other.seen[v] += n
	}
	h.rows, h.seen = h.rows+other.rows, other.seen
}

func goAggregate(out *tray, windows progress.Windows, role operator.Role, next operator.Operator, functions ...aggregate.Function) *operator.Aggregate {
	op, schema := &graph.Aggregate{Windows: windows, End: -1, Keys: []int{1}}, slices.Concat(graph.WindowColumns, input[1:2])
	for _, f := range functions {
		op.Calls = append(op.Calls, graph.Call{Function: f, Args: []int{2}, Text: "F(v)"})
		schema = append(schema, batch.Field{Type: f.Result()})
	}
	return operator.NewAggregate(out.context("", input, schema, next), op, role)
}

func TestAccumulatorsMatchPlainLoopsThroughSplitsAndRestarts(t *testing.T) {
	newFunction, _, _, err := typed.Accumulate[int32, histogram](rowOf[int32]())
	require.NoError(t, err)
	key, err := rowtype.Stored[int32]()
	require.NoError(t, err)
	describe := func(k int32, start, end time.Time, h *histogram) string {
		return fmt.Sprint(start.Unix(), end.Unix(), k, *h)
	}
	results, err := typed.Results(key, rowOf[string](), describe)
	require.NoError(t, err)

	rapid.Check(t, func(t *rapid.T) {
		size, slide := rapid.SampledFrom([]int64{2, 4, 32}).Draw(t, "size"), int64(2)
		windows := progress.Windows{Size: size * progress.Second, Slide: slide * progress.Second}
		out, f := &tray{}, newFunction("top", rapid.IntRange(1, 3).Draw(t, "instances"))
		var stages [2]*operator.Aggregate
		var saves [2][][]byte
		build := func() {
			finish := operator.NewFunc(out.context("top", nil, numbered[1:], out), &graph.Func{Reads: []int{0, 1, 3, 4}, New: results})
			stages[1] = goAggregate(out, windows, operator.Role{TakesPartials: true, Checkpointed: true}, finish, f)
			stages[0] = goAggregate(out, windows, operator.Role{MakesPartials: true, Checkpointed: true}, stages[1], f)
			for i, stage := range stages {
				require.NoError(t, stage.Load(saves[i]))
			}
		}
		build()
		want, zeros := map[[2]int64]*histogram{}, 0
		for now := range rapid.Int64Range(1, 5).Draw(t, "steps") {
			values := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) [3]int64 {
				return [3]int64{now + rapid.Int64Range(0, 3).Draw(t, "ahead"), rapid.Int64Range(0, 4).Draw(t, "k"), rapid.Int64Range(-3, 3).Draw(t, "v")}
			}), 1, 8).Draw(t, "rows")
			values = slices.Repeat(values, rapid.SampledFrom([]int{1, 1, 100}).Draw(t, "repeats"))
			require.NoError(t, stages[0].Rows(rows(values...)))
			require.NoError(t, stages[0].Advance(now*progress.Second))
			require.NoError(t, stages[0].SpillThrough((now+rapid.Int64Range(0, 4).Draw(t, "spill"))*progress.Second))
			for _, v := range values {
				if v[2] == 0 {
					zeros++
					continue
				}
				for end := v[0]/slide*slide + slide; end <= v[0]+size; end += slide {
					if want[[2]int64{end, v[1]}] == nil {
						want[[2]int64{end, v[1]}] = &histogram{}
					}
					want[[2]int64{end, v[1]}].Add(int32(v[2]))
				}
			}
			for i, stage := range stages {
				var w codec.Writer
				stage.Save(&w, now == 0)
				saves[i] = slices.Insert(saves[i], 0, w.Buf)
			}
			if rapid.Bool().Draw(t, "restart") {
				build()
			}
		}
		require.NoError(t, stages[0].Advance(progress.End))
		var lines []string
		for group := range maps.Keys(want) {
			lines = append(lines, describe(int32(group[1]), time.Unix(group[0]-size, 0), time.Unix(group[0], 0), want[group]))
		}
		require.ElementsMatch(t, lines, out.rows)
		require.Len(t, out.discarded, zeros)
	})
}

var oneSecond = progress.Windows{Size: progress.Second, Slide: progress.Second}

func TestAGoAggregateKeepsToSQLsRules(t *testing.T) {
	f, _, err := typed.AccumulateTo[int32, histogram]("F", rowOf[int32](), rowOf[int](), func(h *histogram) int { return h.rows / h.seen[1] })
	require.NoError(t, err)
	count, err := aggregate.Bind("COUNT", false, []batch.Type{input[2].Type})
	require.NoError(t, err)
	out := &tray{}
	a := goAggregate(out, oneSecond, operator.Role{}, out, count, f)
	b := rows([3]int64{0, 1, 1}, [3]int64{0, 1, 0}, [3]int64{0, 1, 2}, [3]int64{0, 1, 0}, [3]int64{0, 2, 0}, [3]int64{0, 3, 2})
	b.Columns[2].SetNull(3)
	b.Columns[2].SetNull(4)
	require.NoError(t, errors.Join(a.Rows(b), a.Advance(progress.End)))
	require.Equal(t, []string{"0 1000000 999000 1 2 2", "0 1000000 999000 2 0 NULL"}, out.rows, "COUNT leaves out the row that F rejects")
	require.Len(t, out.whys, 2)
	require.Contains(t, out.whys[0], "function F panicked: zero\n")
	require.Contains(t, out.whys[1], "F(v): function F panicked: runtime error: integer divide by zero\n")
}

// knot cannot be merged, and a zero ties it to itself.
type knot struct{ next *knot }

func (k *knot) Add(v int32) {
	if k.next = new(knot); v == 0 {
		k.next.next = k.next
	}
}

func (*knot) Merge(*knot) { panic("never") }

func TestAnAccumulatorThatCannotBeMergedOrStoredFailsTheTask(t *testing.T) {
	newFunction, _, _, err := typed.Accumulate[int32, knot](rowOf[int32]())
	require.NoError(t, err)
	out, f := &tray{}, newFunction("tie", 1)
	a := goAggregate(out, progress.Windows{Size: 2 * progress.Second, Slide: progress.Second}, operator.Role{}, out, f)
	require.NoError(t, a.Rows(rows([3]int64{0, 1, 1}, [3]int64{1, 1, 1})))
	p, ok := errors.AsType[*usercode.Panic](a.Advance(progress.End))
	require.True(t, ok)
	require.Regexp(t, `^Merge of operator "tie" panicked: never\n\S+\(\*knot\).Merge\n`, p.Error())

	for _, role := range []operator.Role{{}, {MakesPartials: true}} {
		a = goAggregate(out, oneSecond, role, out, f)
		require.NoError(t, a.Rows(rows([3]int64{0, 1, 0})))
		func() {
			defer func() {
				require.ErrorContains(t, recover().(usercode.Fault).Err, `operator "tie" has an accumulator that cannot be stored`)
			}()
			require.NoError(t, a.Advance(progress.End))
		}()
	}
}
