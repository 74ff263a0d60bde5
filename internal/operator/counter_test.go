package operator_test

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/aggregate"
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
)

const mib = 1 << 20

var visits = batch.Schema{input[0], input[1], {Name: "user", Type: batch.Of(batch.String)}}

type visit struct {
	second, key int64
	user        string
}

func visitRows(n int, at func(i int64) visit) *batch.Batch {
	b := batch.New(visits)
	for i := range int64(n) {
		v := at(i)
		b.AppendRow(batch.Value{Int: v.second * progress.Second}, batch.Value{Int: v.key}, batch.Value{Text: v.user})
	}
	return b
}

// keysAt returns one visit for each of n keys that no other second has.
func keysAt(second int64, n int) *batch.Batch {
	return visitRows(n, func(i int64) visit { return visit{second, second<<16 + i, "u"} })
}

// total is one result of a counter.
type total struct{ end, key, rows, users int64 }

// counter describes COUNT(user) and COUNT(DISTINCT user) by key, over windows given in seconds, and
// collects their results.
type counter struct {
	recorder
	size, slide int64
	budget      *operator.Budget
	totals      []total
	merged      int // How many partials of COUNT(user) have been merged.
}

func newCounter(size, slide int64, limit int) *counter {
	return &counter{size: size, slide: slide, budget: &operator.Budget{Limit: limit}}
}

func (c *counter) Rows(b *batch.Batch) error {
	for i := range b.Len {
		c.totals = append(c.totals, total{b.Columns[1].Ints[i] / progress.Second, b.Columns[3].Ints[i], b.Columns[4].Ints[i], b.Columns[5].Ints[i]})
	}
	return nil
}

func (c *counter) node(t require.TestingT) (*graph.Node, *graph.Aggregate) {
	op := &graph.Aggregate{Windows: progress.Windows{Size: c.size * progress.Second, Slide: c.slide * progress.Second}, End: -1, Keys: []int{1}}
	schema := slices.Concat(graph.WindowColumns, visits[1:2])
	for _, distinct := range []bool{false, true} {
		count, err := aggregate.Bind("COUNT", distinct, []batch.Type{visits[2].Type})
		require.NoError(t, err)
		if !distinct {
			count = meteredFunction{count, &c.merged}
		}
		op.Calls = append(op.Calls, graph.Call{Function: count, Args: []int{2}})
		schema = append(schema, batch.Field{Type: count.Result()})
	}
	return &graph.Node{Op: op, Inputs: []*graph.Node{{Schema: visits}}, Schema: schema}, op
}

func (c *counter) build(t require.TestingT, role operator.Role, next operator.Operator) *operator.Aggregate {
	node, op := c.node(t)
	return operator.NewAggregate(operator.Context{Node: node, Env: expr.Env{Zone: time.UTC}, Discards: c, Budget: c.budget, Next: next}, op, role)
}

func (c *counter) whole(t require.TestingT) *operator.Aggregate {
	return c.build(t, operator.Role{Checkpointed: true}, c)
}

// meteredFunction counts the partials that its states merge.
type meteredFunction struct {
	aggregate.Function
	merged *int
}

type meteredState struct {
	aggregate.State
	merged *int
}

func (f meteredFunction) NewState() aggregate.State {
	return meteredState{f.Function.NewState(), f.merged}
}

func (s meteredState) Merge(groups, rows []uint32, partial []*batch.Column) error {
	*s.merged += len(rows)
	return s.State.Merge(groups, rows, partial)
}

func save(a *operator.Aggregate, all bool) []byte {
	var w codec.Writer
	a.Save(&w, all)
	return w.Buf
}
