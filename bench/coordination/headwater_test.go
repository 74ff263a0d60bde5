package coordination

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/graph"
)

// The clock is simulated, so these are counts and not speeds.
func TestHeadwaterIsNearTheMinimumAndTradesCostForStaleness(t *testing.T) {
	w := Generate(1, 6, 1000, 4)
	_, least := w.Optima()
	run := func(strategy graph.Strategy, staleness time.Duration) Outcome {
		o, err := w.Headwater(graph.Settings{Strategy: strategy, MaxStaleness: staleness}, 25)
		require.NoError(t, err)
		return o
	}
	cheap := run(graph.Automatic, 10*time.Second)
	require.Equal(t, least.Updates.Core, cheap.Updates.Core)
	require.LessOrEqual(t, cheap.Cost(), 1.15*least.Cost())
	require.LessOrEqual(t, cheap.Staleness, w.Paper(Oblivious, 25).Staleness)

	fresh := run(graph.Automatic, time.Second)
	require.Less(t, fresh.Staleness, cheap.Staleness/2)
	require.Less(t, fresh.Cost(), 1.5*least.Cost())
	require.Less(t, run(graph.Oblivious, 10*time.Second).Staleness, 11.0, "it would take 23 s to send all at the end")
}
