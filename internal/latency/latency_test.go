package latency_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/latency"
)

func TestQuantilesRoundUpByLittle(t *testing.T) {
	for d := time.Microsecond; d < math.MaxInt64/4; d += d/3 + time.Microsecond {
		var h latency.Histogram
		h.Add(0, 98)
		h.Add(d, 2)
		require.Equal(t, time.Microsecond, h.Quantile(0.5))
		require.GreaterOrEqual(t, h.Quantile(0.99), d)
		require.LessOrEqual(t, h.Quantile(0.99), d+d/50+time.Microsecond)
	}
	require.Zero(t, new(latency.Histogram).Quantile(0.5))
}
