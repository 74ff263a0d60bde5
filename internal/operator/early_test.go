package operator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
)

func TestSpillsAndRestartsChangeNoResult(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		plain, c := newCounter(4, 2, 64*mib), newCounter(4, 2, 64*mib)
		whole, merge := plain.whole(t), c.build(t, operator.Role{TakesPartials: true}, c)
		role := operator.Role{MakesPartials: true, Checkpointed: true}
		partial := c.build(t, role, merge)
		node, op := c.node(t)
		keyed := operator.KeyedAggregate(node, op, role)
		var saves [][]byte
		var now int64
		checkpoint := func(t *rapid.T) {
			all := saves == nil || rapid.IntRange(0, 7).Draw(t, "base") == 0
			if all {
				saves = nil
			}
			// The save goes through the shards of a site of several nodes.
			parts, err := keyed.Divide(save(partial, all), rapid.IntRange(1, 3).Draw(t, "shards"))
			require.NoError(t, err)
			var w codec.Writer
			keyed.Join(&w, parts)
			saves = slices.Insert(saves, 0, w.Buf)
		}
		add := func(t *rapid.T) {
			b := visitRows(rapid.IntRange(1, 4).Draw(t, "rows"), func(int64) visit {
				return visit{now + rapid.Int64Range(0, 4).Draw(t, "ahead"), rapid.Int64Range(0, 5).Draw(t, "key"), fmt.Sprint(rapid.IntRange(0, 3).Draw(t, "user"))}
			})
			require.NoError(t, whole.Rows(b))
			require.NoError(t, partial.Rows(b))
		}
		t.Repeat(map[string]func(*rapid.T){
			"rows": add, "more rows": add, "checkpoint": checkpoint,
			"advance": func(t *rapid.T) {
				now++
				require.NoError(t, partial.Advance(now*progress.Second))
			},
			"spill": func(t *rapid.T) {
				require.NoError(t, partial.SpillThrough((now+rapid.Int64Range(0, 4).Draw(t, "through"))*progress.Second))
			},
			"restart": func(t *rapid.T) {
				checkpoint(t)
				partial = c.build(t, role, merge)
				require.NoError(t, partial.Load(saves))
			},
		})
		require.NoError(t, whole.Advance(progress.End))
		require.NoError(t, partial.Advance(progress.End))
		require.ElementsMatch(t, plain.totals, c.totals)
	})
}

// census notes the arrivals beside each partial, by key.
type census struct {
	recorder
	of   operator.Spiller
	keys map[int64][]uint32
}

func (a *census) Rows(b *batch.Batch) error {
	for row, n := range a.of.Arrivals() {
		key := b.Columns[1].Ints[row]
		a.keys[key] = append(a.keys[key], n)
	}
	return nil
}

func TestArrivalsAreCountedBesidePartials(t *testing.T) {
	out := &census{keys: map[int64][]uint32{}}
	partial := newCounter(1, 1, 64*mib).build(t, operator.Role{MakesPartials: true}, out)
	out.of = partial
	spill := func(b *batch.Batch) map[int64][]uint32 {
		clear(out.keys)
		require.NoError(t, partial.Rows(b))
		require.NoError(t, partial.SpillThrough(progress.Second))
		return out.keys
	}
	uneven := visitRows(6, func(i int64) visit { return visit{0, i / 4, "u"} })
	require.Empty(t, spill(uneven))

	require.NoError(t, partial.Rows(visitRows(2, func(int64) visit { return visit{0, 9, "u"} })))
	partial.CountArrivals(true)
	require.Equal(t, map[int64][]uint32{0: {4}, 1: {2}, 9: {1}}, spill(uneven), "rows from before counting began count as one")
	require.Equal(t, map[int64][]uint32{0: {4}, 1: {2}}, spill(uneven), "a spill starts the counts again")

	pieces := spill(visitRows(15, func(i int64) visit { return visit{0, 7, fmt.Sprint(i, strings.Repeat("x", 100_000))} }))[7]
	require.Greater(t, len(pieces), 1)
	require.Equal(t, append([]uint32{15}, make([]uint32, len(pieces)-1)...), pieces)
}
