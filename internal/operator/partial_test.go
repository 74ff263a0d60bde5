package operator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
)

// gauge notes the size of the largest batch that passes.
type gauge struct {
	operator.Operator
	largest int
}

func (g *gauge) Rows(b *batch.Batch) error {
	g.largest = max(g.largest, b.Size())
	return g.Operator.Rows(b)
}

func TestALargeSetTravelsAndIsSavedInPieces(t *testing.T) {
	for _, width := range []int{36, 100_000} {
		n, c := 3*mib/width, newCounter(1, 1, 256*mib)
		link := &gauge{Operator: c.build(t, operator.Role{TakesPartials: true}, c)}
		role := operator.Role{MakesPartials: true, Checkpointed: true}
		before, after := c.build(t, role, link), c.build(t, role, link)
		require.NoError(t, before.Rows(keysAt(0, 1000))) // Small groups hide the large one in an average.
		require.NoError(t, before.Rows(visitRows(n, func(i int64) visit { return visit{0, 7, fmt.Sprint(i, strings.Repeat("x", width))} })))
		require.NoError(t, after.Load([][]byte{save(before, true)}))
		require.NoError(t, after.Advance(progress.End))
		require.Less(t, link.largest, 2*mib)
		require.Len(t, c.totals, 1000)
		require.Equal(t, total{1, 7, int64(n + 1), int64(n + 1)}, c.totals[7])
	}
}

func TestACheckpointHoldsOnlyTheNewValuesOfASet(t *testing.T) {
	c := newCounter(1, 1, 64*mib)
	a := c.whole(t)
	var saves [][]byte
	for round := range int64(20) {
		require.NoError(t, a.Rows(visitRows(200, func(i int64) visit { return visit{0, 0, fmt.Sprint(1e6 + round*100 + i)} })))
		saves = slices.Insert(saves, 0, save(a, round == 0))
		require.Less(t, len(saves[0]), len(saves[len(saves)-1])+1)
		if round%3 == 0 {
			a = c.whole(t)
			require.NoError(t, a.Load(saves))
		}
	}
	require.NoError(t, a.Advance(progress.End))
	require.Equal(t, []total{{1, 0, 4000, 2100}}, c.totals)
}
