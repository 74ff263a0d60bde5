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
		unit := rapid.SampledFrom([]int64{progress.Millisecond, progress.Second, 420 * progress.Second, 1800 * progress.Second, 3600 * progress.Second, progress.Day}).Draw(t, "unit")
		zone, err := time.LoadLocation(rapid.SampledFrom([]string{"UTC", "Asia/Kathmandu", "Europe/Paris", "America/Havana", "America/Santiago", "Australia/Lord_Howe"}).Draw(t, "zone"))
		require.NoError(t, err)
		w := progress.Windows{
			Size: unit * rapid.Int64Range(1, 9).Draw(t, "size"), Slide: unit * rapid.Int64Range(1, 9).Draw(t, "slide"),
			Offset: progress.Second * 1800 * rapid.Int64Range(-50, 50).Draw(t, "offset"), Zone: zone,
		}
		day := time.UnixMicro(rapid.Int64Range(-400, 22000).Draw(t, "day") * progress.Day).In(zone)
		if _, change := day.ZoneBounds(); !change.IsZero() {
			day = change
		}
		for at := day.UnixMicro() - 60*unit; at < day.UnixMicro()+60*unit; at += unit / 3 {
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

func TestWindowsStartByTheZonesClock(t *testing.T) {
	const hour = 3600 * progress.Second
	for _, c := range []struct {
		zone        string
		size, slide int64
		at, start   string // start is that of the first window to end after at.
	}{
		{"Asia/Kolkata", hour, hour, "2024-03-28T10:10:00+05:30", "2024-03-28T10:00:00+05:30"},
		{"Asia/Kolkata", 24 * hour, 6 * hour, "2024-03-28T10:10:00+05:30", "2024-03-27T12:00:00+05:30"},
		{"Asia/Shanghai", 12 * hour, 12 * hour, "2024-03-28T10:10:00+08:00", "2024-03-28T00:00:00+08:00"},
		{"Europe/Paris", 6 * hour, 6 * hour, "2025-10-26T05:10:00+01:00", "2025-10-26T00:00:00+02:00"},
		{"Europe/Paris", hour, hour, "2025-10-26T02:10:00+01:00", "2025-10-26T02:00:00+01:00"},
		{"Pacific/Apia", 24 * hour, 24 * hour, "2011-12-29T12:00:00-10:00", "2011-12-29T00:00:00-10:00"},
	} {
		zone, err := time.LoadLocation(c.zone)
		require.NoError(t, err)
		at, err := time.Parse(time.RFC3339, c.at)
		require.NoError(t, err)
		w := progress.Windows{Size: c.size, Slide: c.slide, Zone: zone}
		require.Equal(t, c.start, time.UnixMicro(w.StartOf(w.NextEnd(at.UnixMicro()))).In(zone).Format(time.RFC3339), "%v", c)
	}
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
