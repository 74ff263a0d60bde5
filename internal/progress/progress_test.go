package progress_test

import (
	"os"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/testing/seed"
)

func TestMain(m *testing.M) {
	seed.Fix()
	os.Exit(m.Run())
}

func TestFrontierWaitsForTheSlowest(t *testing.T) {
	f := progress.NewFrontier(2)
	require.False(t, f.Advance(0, 10))
	require.True(t, f.Advance(1, 5))
	require.False(t, f.Advance(1, 4))
	require.EqualValues(t, 5, f.Low())
	require.True(t, f.Advance(1, progress.End))
	require.EqualValues(t, 10, f.Low())
	require.Equal(t, progress.End, progress.NewFrontier(0).Low())
}

func TestSplitMarksOnlyRowsThatAreBehind(t *testing.T) {
	s := progress.Split{Delay: 5, Watermark: progress.Start}
	require.Empty(t, s.Observe(nil, []int64{10, 20, 15}))
	require.Equal(t, []int64{15, progress.Start, 25}, s.Observe(nil, []int64{14, 30, 3}))
	require.EqualValues(t, 25, s.Watermark)
}

// The zones change their clocks at 02:00, at midnight, and by half an hour.
func TestWindowsAreMadeOfWholePanes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]int64{progress.Millisecond, progress.Second, progress.Day}).Draw(t, "unit")
		zone, err := time.LoadLocation(rapid.SampledFrom([]string{"UTC", "Europe/Paris", "America/Havana", "America/Santiago", "Australia/Lord_Howe"}).Draw(t, "zone"))
		require.NoError(t, err)
		w := progress.Windows{
			Size: unit * rapid.Int64Range(1, 9).Draw(t, "size"), Slide: unit * rapid.Int64Range(1, 9).Draw(t, "slide"),
			Offset: progress.Second * 1800 * rapid.Int64Range(-50, 50).Draw(t, "offset"), Zone: zone,
		}
		first := rapid.Int64Range(-400, 22000).Draw(t, "day") * progress.Day
		for at := first; at < first+200*progress.Day; at += 17 * 3600 * progress.Second {
			start, end := w.PaneOf(at)
			next := w.NextEnd(at)
			nextStart, _ := w.PaneOf(end)
			endPane, _ := w.PaneOf(next)
			startPane, _ := w.PaneOf(w.StartOf(next))
			if start > at || at >= end || nextStart != end || next < end || endPane != next || startPane != w.StartOf(next) || w.NextEnd(next-1) != next {
				t.Fatalf("at %d: pane %d to %d, window %d to %d", at, start, end, w.StartOf(next), next)
			}
		}
	})
}

func TestDaysFollowTheZonesClock(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	require.NoError(t, err)
	w := progress.Windows{Size: progress.Day, Slide: progress.Day, Zone: paris}
	start, end := w.PaneOf(time.Date(2026, 3, 29, 12, 0, 0, 0, paris).UnixMicro())
	require.Equal(t, time.Date(2026, 3, 29, 0, 0, 0, 0, paris).UnixMicro(), start)
	require.Equal(t, 23*3600*progress.Second, end-start)
	require.Equal(t, "tumble 1 d in Europe/Paris", w.String())
}
