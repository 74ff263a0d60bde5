package operator_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
)

// groupOf returns the key group of a key of one column.
func groupOf(t *testing.T, key batch.Value) (group int) {
	node := &graph.Node{Inputs: []*graph.Node{{Schema: batch.Schema{{Type: key.Type}}}}}
	keyed := operator.KeyedAggregate(node, &graph.Aggregate{Keys: []int{0}}, operator.Role{})
	schema, _ := keyed.Items()
	items := batch.New(schema)
	items.AppendRow(batch.Value{}, key)
	require.NoError(t, operator.NewRouter(keyed, operator.KeyGroups, func(shard int, _ *batch.Batch) error {
		group = shard
		return nil
	}).Rows(items))
	return group
}

func TestKeyGroupsAreTheSameInEveryBuild(t *testing.T) {
	double := func(f float64) int { return groupOf(t, batch.Value{Type: batch.Of(batch.Double), Float: f}) }
	require.Equal(t, []int{54, 7, 107}, []int{
		groupOf(t, batch.Value{Type: batch.Of(batch.BigInt), Int: -7}), groupOf(t, batch.Value{Type: batch.Of(batch.String), Text: "lyon"}), double(1.5),
	})
	require.Equal(t, double(0), double(math.Copysign(0, -1)))
	require.Equal(t, double(math.NaN()), double(-math.NaN()))
}

func TestSavesGoFromOneOperatorToShardsAndBack(t *testing.T) {
	c := newCounter(2, 1, 256*mib)
	node, op := c.node(t)
	keyed, whole := operator.KeyedAggregate(node, op, operator.Role{Checkpointed: true}), c.whole(t)
	var saves [][]byte
	for round := range int64(3) {
		require.NoError(t, whole.Rows(visitRows(3000, func(i int64) visit { return visit{round + i%2, i % 500, fmt.Sprint(i % 7)} })))
		// One key's set takes several rows of a save.
		require.NoError(t, whole.Rows(visitRows(15, func(i int64) visit { return visit{2, 7, fmt.Sprint(round, i, strings.Repeat("x", 100_000))} })))
		require.NoError(t, whole.Advance(round*progress.Second))
		saves = slices.Insert(saves, 0, save(whole, round == 0))
	}
	c.totals = nil
	require.NoError(t, whole.Advance(progress.End))
	want := c.totals

	for _, shards := range []int{3, 1, 5} {
		divided := make([][][]byte, shards)
		for _, data := range saves {
			parts, err := keyed.Divide(data, shards)
			require.NoError(t, err)
			for i, part := range parts {
				divided[i] = append(divided[i], part)
			}
		}
		var parts [][]byte
		for _, saved := range divided {
			shard := keyed.NewShard(operator.Context{Node: node, Budget: c.budget})
			require.NoError(t, shard.Load(saved))
			var w codec.Writer
			shard.Save(&w, true)
			parts = append(parts, w.Buf)
		}
		var joined codec.Writer
		keyed.Join(&joined, parts)
		saves = [][]byte{joined.Buf}

		c.totals, whole = nil, c.whole(t)
		require.NoError(t, whole.Load(saves))
		require.NoError(t, whole.Advance(progress.End))
		require.ElementsMatch(t, want, c.totals, "%d shards", shards)
	}
}

func FuzzDivide(f *testing.F) {
	c := newCounter(1, 1, 64*mib)
	whole := c.whole(f)
	require.NoError(f, whole.Rows(keysAt(0, 5)))
	f.Add(save(whole, true))
	node, op := c.node(f)
	keyed := operator.KeyedAggregate(node, op, operator.Role{})
	f.Fuzz(func(t *testing.T, data []byte) {
		parts, err := keyed.Divide(data, 3)
		if err != nil {
			require.ErrorIs(t, err, codec.ErrMalformed)
			return
		}
		var joined codec.Writer
		keyed.Join(&joined, parts)
		again, err := keyed.Divide(joined.Buf, 3)
		require.NoError(t, err)
		require.Equal(t, parts, again)
	})
}
