package pace_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/pace"
	"github.com/headwater/headwater/internal/progress"
)

var epoch = time.Unix(1e9, 0)

func TestTheClockFollowsAWatermark(t *testing.T) {
	var c pace.Clock
	now, mark := epoch, 1000*progress.Second
	// It moves in jumps, and is looked at between them too.
	run := func(jumps int, every time.Duration, by progress.Time) {
		for range jumps {
			c.Observe(now.Add(every/2), mark)
			now, mark = now.Add(every), mark+by
			c.Observe(now, mark)
		}
	}
	c.Observe(now, progress.Start)
	run(10, time.Millisecond, 100*progress.Second)
	require.False(t, c.Known(), "the rows that waited for the source say nothing")
	run(1, 180*time.Millisecond, 0)
	run(3, time.Second, progress.Second)
	require.True(t, c.Known())
	require.InDelta(t, 10, c.Left(now, mark+10*progress.Second).Seconds(), 1)

	run(40, 250*time.Millisecond, 15*progress.Second)
	require.InDelta(t, 10, c.Left(now, mark+600*progress.Second).Seconds(), 0.01, "a replay at 60 times the speed")
	require.InDelta(t, 2, c.Since(now, mark-120*progress.Second).Seconds(), 0.01)
	require.InDelta(t, -5, c.Left(now.Add(15*time.Second), mark+600*progress.Second).Seconds(), 0.01, "it has stalled")
}

const (
	pane = 60 * time.Second
	tick = 10 * time.Millisecond
)

// link carries 1,000 updates a second.
func link(staleness time.Duration) pace.Link {
	return pace.Link{BytesPerSecond: 10_000, UpdateBytes: 10, MaxStaleness: staleness}
}

// outcome is what one pane cost, and how late it was.
type outcome struct {
	keys, early, repeats int
	staleness            float64
}

// simulate schedules one pane. arrive returns the keys that come in a tick.
func simulate(l pace.Link, quiet time.Duration, arrive func(at time.Duration) []int) (o outcome) {
	var cache pace.Cache
	numbers := map[int]uint32{}
	var next time.Duration
	queued := 0.0
	for at := time.Duration(0); at < pane; at += tick {
		for _, key := range arrive(at) {
			if _, seen := numbers[key]; !seen {
				numbers[key] = uint32(len(numbers))
			}
			cache.Add(epoch.Add(at), []uint32{numbers[key]}, []uint32{1})
		}
		if queued = max(0, queued-l.BytesPerSecond*tick.Seconds()); at >= next {
			loaded := l
			loaded.Backlog += queued
			d := cache.Evict(epoch.Add(at), loaded, pace.Outlook{Elapsed: at, Watched: at, Left: pane - at, Quiet: quiet})
			o.early, next, queued = o.early+d.Evicted, at+d.Wait, queued+float64(d.Evicted)*l.UpdateBytes
		}
	}
	o.keys, o.repeats = len(numbers), o.early-len(numbers)
	for key := range uint32(o.keys) {
		if cache.Dirty(key) {
			o.repeats, queued = o.repeats+1, queued+l.UpdateBytes
		}
	}
	o.staleness = queued / l.BytesPerSecond
	return o
}

// drawn returns arrivals of so many keys in each tick.
func drawn(n int, key func(r *rand.Rand, at time.Duration) int) func(time.Duration) []int {
	r := rand.New(rand.NewPCG(1, 2))
	return func(at time.Duration) (keys []int) {
		for range n {
			keys = append(keys, key(r, at))
		}
		return keys
	}
}

func uniform(n, keys int) func(time.Duration) []int {
	return drawn(n, func(r *rand.Rand, _ time.Duration) int { return r.IntN(keys) })
}

func TestNothingLeavesEarlyThatNeedNot(t *testing.T) {
	require.Zero(t, simulate(link(10*time.Second), 0, uniform(5, 8000)).early, "all fits in the time allowed")
	require.Zero(t, link(10*time.Second).Lead(8000))
	require.Greater(t, link(time.Second).Lead(8000), 7*time.Second)

	behind := link(time.Second)
	behind.Backlog = 1e6
	require.Zero(t, simulate(behind, 0, uniform(5, 8000)).early, "the link is busy")
}

func TestKeysThatNeverComeAgainAreFree(t *testing.T) {
	o := simulate(link(time.Second), 0, drawn(5, func(r *rand.Rand, _ time.Duration) int { return r.Int() }))
	require.Less(t, o.staleness, 1.25)
	require.Zero(t, o.repeats)
}

func TestStalenessIsTradedForRepeats(t *testing.T) {
	repeats := 0
	for _, staleness := range []time.Duration{6 * time.Second, 4 * time.Second, 3 * time.Second} {
		o := simulate(link(staleness), 0, uniform(5, 8000))
		require.InDelta(t, 0.9*staleness.Seconds(), o.staleness, 0.4, "it uses the time that it is given")
		require.Greater(t, o.repeats, repeats)
		repeats = o.repeats
	}
	// The best is to send 6,400 keys in the last 6.4 s, of which 1,100 come again.
	require.Less(t, repeats, 1600)
}

func TestRareKeysGoFirst(t *testing.T) {
	o := simulate(link(2*time.Second), 0, drawn(40, func(r *rand.Rand, _ time.Duration) int {
		if r.IntN(40) == 0 {
			return 1500 + r.IntN(1e6)
		}
		return r.IntN(1500)
	}))
	require.Less(t, o.staleness, 2.1)
	require.Less(t, o.repeats, 20)
}

func TestBusyKeysAreNotSentInVain(t *testing.T) {
	o := simulate(link(0), 0, uniform(100, 3000))
	require.Less(t, o.early, 800, "each comes three times a second, and the link needs 3 s for them all")
}

func TestKeysThatHaveStoppedAreFree(t *testing.T) {
	// Each comes about 40 times within half a second.
	o := simulate(link(time.Second), 0, drawn(40, func(r *rand.Rand, at time.Duration) int { return int(at/tick) + r.IntN(50) }))
	require.Less(t, o.staleness, 1.25)
	require.Less(t, o.repeats, 100)
}

func TestTheWatermarksDelayIsUsed(t *testing.T) {
	const delay = 4 * time.Second
	busy := uniform(40, 4000)
	o := simulate(link(time.Second), delay, func(at time.Duration) []int {
		if at > pane-delay {
			return nil
		}
		return busy(at)
	})
	require.Less(t, o.staleness, 1.25)
	require.Less(t, o.repeats, 100)
}
