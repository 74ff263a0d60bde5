package operator_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
)

const overBudget = "state.max-memory"

func TestTheBudgetStopsABatchPartWay(t *testing.T) {
	c := newCounter(1, 1, mib)
	err := c.whole(t).Rows(visitRows(20_000, func(i int64) visit { return visit{i / 100, i, "u"} }))
	require.ErrorContains(t, err, overBudget)
	require.Less(t, c.budget.Used(), mib+mib/10)
}

func TestTheBudgetCoversPartialsLoadsAndWindows(t *testing.T) {
	roomy := newCounter(2, 1, 64*mib)
	source := roomy.whole(t)
	require.NoError(t, source.Rows(keysAt(0, 20_000)))
	need := roomy.budget.Used()
	require.Equal(t, need, source.Size())

	require.ErrorContains(t, newCounter(2, 1, need/2).whole(t).Load([][]byte{save(source, true)}), overBudget)

	hub := newCounter(2, 1, need/2)
	spoke := roomy.build(t, operator.Role{MakesPartials: true}, hub.build(t, operator.Role{TakesPartials: true}, hub))
	require.NoError(t, spoke.Rows(keysAt(0, 20_000)))
	require.ErrorContains(t, spoke.Advance(progress.End), overBudget)

	tight := newCounter(2, 1, need+need/4).whole(t)
	require.NoError(t, tight.Rows(keysAt(0, 20_000)))
	require.ErrorContains(t, tight.Advance(progress.End), overBudget)
}

// A large pane closes, and may be reused for one row, before another aggregate needs nearly all.
func TestSparePanesNeverFailARunThatFits(t *testing.T) {
	alone := newCounter(1, 1, 64*mib)
	require.NoError(t, alone.whole(t).Rows(keysAt(0, 40_000)))
	for reuse := range 2 {
		c := newCounter(1, 1, alone.budget.Used()+8<<10)
		first, second := c.whole(t), c.whole(t)
		require.NoError(t, first.Rows(keysAt(0, 4000)))
		require.NoError(t, first.Advance(progress.Second))
		require.Zero(t, c.budget.Used())
		require.NoError(t, first.Rows(keysAt(1, reuse)))
		require.Equal(t, reuse == 1, first.Size() > 100<<10, "a reused pane counts in full")

		require.NoError(t, second.Rows(keysAt(0, 40_000)))
		require.Equal(t, c.budget.Used(), first.Size()+second.Size())
		c.totals = nil
		require.NoError(t, first.Rows(keysAt(1, 1)))
		require.NoError(t, first.Advance(progress.End))
		require.Equal(t, []total{{2, 1 << 16, int64(1 + reuse), 1}}, c.totals)
	}
}

func TestALargePaneIsNotKeptAsASpare(t *testing.T) {
	c := newCounter(1, 1, 8*mib)
	a := c.whole(t)
	require.NoError(t, a.Rows(keysAt(0, 40_000)))
	require.NoError(t, a.Advance(progress.Second))
	require.NoError(t, a.Rows(keysAt(1, 1)))
	require.Less(t, a.Size(), 4<<10)
}
