package operator_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
)

func TestRowsOfASplitAreOrderedByLine(t *testing.T) {
	out, b := &tray{}, numbers(7, 8)
	b.Origin, b.Records = &batch.Origin{Split: "a.csv", FirstLine: 10, Records: []batch.Record{{Line: 0}, {Line: 1}, {Line: 4}}}, []uint32{0, 2}
	order := operator.NewOrder(out.context("", numbered, slices.Concat(numbered, graph.OrderColumns), out), &graph.Order{Label: "t"})
	require.NoError(t, order.Rows(b))
	require.Equal(t, []string{"7 n7 a.csv\x00lyon\x00t 10 0 @0", "8 n8 a.csv\x00lyon\x00t 14 0 @2"}, out.rows)
}

func TestMadeRowsAreOrderedByValueWhateverTheRounding(t *testing.T) {
	out, sums := &tray{}, batch.Schema{{Name: "sum", Type: batch.Of(batch.Double)}}
	b := batch.New(sums)
	for _, sum := range []float64{0.3, 0.30000000000000004, 0.4} {
		b.AppendRow(batch.Value{Float: sum})
	}
	order := operator.NewOrder(out.context("", sums, slices.Concat(sums, graph.OrderColumns), out), &graph.Order{Label: "t", By: []int{0}})
	require.NoError(t, order.Rows(b))
	// Checkpoints and frames hold these numbers, so they may never change.
	require.Equal(t, []string{
		"0.3 \x00t\x00lyon 3287657218056442412 0",
		"0.30000000000000004 \x00t\x00lyon 3287657218056442412 0",
		"0.4 \x00t\x00lyon 1871441894462617742 0",
	}, out.rows)
}

func TestARowBehindItsSplitsWatermarkIsLate(t *testing.T) {
	out, b := &tray{}, numbers(5, 3, 4)
	onTime := operator.NewOnTime(out.context("", numbered, numbered, out), &graph.OnTime{Time: 0})
	require.NoError(t, onTime.Rows(b))
	b.Origin, b.Records = &batch.Origin{Marks: []progress.Time{progress.Start, 9, 4, 4}}, []uint32{0, 2, 3}
	require.NoError(t, onTime.Rows(b))
	require.Equal(t, []string{"5 n5", "3 n3", "4 n4", "5 n5 @0", "4 n4 @3"}, out.rows)
	require.Equal(t, []string{"3 n3 @2"}, out.discarded)
	require.Contains(t, out.whys[0], "late: event time ")
}
