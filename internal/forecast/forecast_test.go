package forecast

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// miss returns the greatest error on the last of some days, which start before 1970.
func miss(f Forecaster, step time.Duration, days int, rate func(hour float64) float64) (worst float64) {
	next := []float32{0}
	for end := step; end <= time.Duration(days)*24*time.Hour; end += step {
		actual := rate((end - step).Hours())
		if end > time.Duration(days-1)*24*time.Hour {
			worst = max(worst, math.Abs(actual-float64(next[0])))
		}
		f.Next(next, Step{(end - 48*time.Hour).Microseconds(), step}, []float32{float32(actual)})
	}
	return worst
}

func TestMeanFadesAndForgets(t *testing.T) {
	m, next := &Mean{History: 2, Fading: 0.5}, []float32{0}
	for _, step := range [][2]float32{{6, 6}, {3, 4}, {0, 1}, {0, 0}} {
		m.Next(next, Step{}, step[:1])
		require.Equal(t, step[1], next[0])
	}
}

func TestEachMethodFollowsItsShapeAndBestFindsIt(t *testing.T) {
	rising := func(hour float64) float64 { return 10 * hour }
	shifts := func(hour float64) float64 { return 50 * float64(int(hour)%24/12) }
	require.Greater(t, miss(&Mean{History: 8, Fading: 0.8}, time.Hour, 3, rising), 30.0)
	for _, f := range []Forecaster{&Trend{}, New()} {
		require.Less(t, miss(f, time.Hour, 3, rising), 17.0)
	}
	for _, step := range []time.Duration{10 * time.Minute, time.Hour, 6 * time.Hour} {
		require.Greater(t, miss(&Trend{}, step, 12, shifts), 30.0)
		for _, f := range []Forecaster{&Daily{}, New()} {
			require.Less(t, miss(f, step, 12, shifts), 1.0, "steps of %s", step)
		}
	}
}

func TestAForgottenSeriesIsLikeANewOne(t *testing.T) {
	for _, f := range []Forecaster{&Mean{History: 3, Fading: 1}, &Trend{}, &Daily{}, New()} {
		next := make([]float32, 2)
		for hour := range int64(30) {
			f.Next(next[:1], Step{hour * time.Hour.Microseconds(), time.Hour}, []float32{float32(hour)})
		}
		f.Forget(0)
		f.Next(next, Step{30 * time.Hour.Microseconds(), time.Hour}, []float32{5, 5})
		require.Positive(t, next[0])
		require.Equal(t, next[0], next[1])
	}
}
