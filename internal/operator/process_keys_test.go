package operator

import (
	"bytes"
	"cmp"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/batch"
)

func TestPackedKeysSortAsTheirValues(t *testing.T) {
	schema := batch.Schema{{Type: batch.Of(batch.String)}, {Type: batch.Of(batch.Double)}, {Type: batch.Of(batch.BigInt)}}
	rapid.Check(t, func(t *rapid.T) {
		b, back := batch.New(schema), batch.New(schema)
		var packed [2][]byte
		for row := range packed {
			b.AppendRow(
				batch.Value{Text: rapid.StringOfN(rapid.RuneFrom([]rune{0, 1, 'é'}), 0, 2, -1).Draw(t, "text"), Null: rapid.Bool().Draw(t, "null")},
				batch.Value{Float: rapid.SampledFrom([]float64{math.Inf(-1), -2, -1, math.Copysign(0, -1), 0, 1e-320, 3}).Draw(t, "float")},
				batch.Value{Int: rapid.Int64().Draw(t, "int")})
			packed[row] = packKey(nil, b.Columns, row)
			require.True(t, unpackKey(back, packed[row]))
			require.Equal(t, b.Row(row), back.Row(0))
			require.False(t, unpackKey(back, packed[row][:rapid.IntRange(0, len(packed[row])-1).Draw(t, "cut")]))
		}
		x, y := b.Row(0), b.Row(1)
		rank := map[bool]int{true: 0, false: 1}
		want := cmp.Or(cmp.Compare(rank[x[0].Null], rank[y[0].Null]), cmp.Compare(x[0].Text, y[0].Text), cmp.Compare(x[1].Float, y[1].Float), cmp.Compare(x[2].Int, y[2].Int))
		require.Equal(t, want, bytes.Compare(packed[0], packed[1]))
	})
}
