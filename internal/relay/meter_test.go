package relay

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/progress"
)

func TestKeysAreNotMergedIfTheirOrderSavesMore(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, ordered := range []bool{true, false} {
		w := newWorld(t, 1, 3, 1, 1, graph.Automatic)
		clear(w.want)
		b := batch.New(partials)
		for key := range int64(2 * meterRows) {
			if !ordered {
				key = random.Int64()
			}
			w.want[group{progress.Second, key}] = 3
			b.AppendRow(batch.Value{Int: progress.Second}, batch.Value{Int: key}, batch.Value{Int: 1})
		}
		for _, s := range w.sites {
			s.script = []step{{rows: b, watermark: progress.Second}, {rows: batch.New(partials), watermark: progress.End}}
		}
		w.start()
		require.Equal(t, ordered, w.finish().Lent == 0)
	}
}
