package runtime

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/connector"
)

// A source brings 200 records a second for a minute and then 50, and a task takes 100.
func TestOnlyTheExcessIsShed(t *testing.T) {
	const limit, block = 10 * time.Second, 10
	var arrivals []time.Duration
	for at := time.Duration(0); at < 3*time.Minute; at += 5 * time.Millisecond {
		if at < time.Minute || at%(20*time.Millisecond) == 0 {
			arrivals = append(arrivals, at)
		}
	}
	var w wait
	var now time.Duration
	epoch, shed, known := time.Unix(0, 0), 0, 0
	for next := 0; next < len(arrivals); next += block {
		last := arrivals[next+block-1]
		for now = max(now, last); known < len(arrivals) && arrivals[known] <= now; {
			known++
		}
		since := w.since(connector.Lag{Taken: block, Left: int64(known - next - block)}, epoch.Add(now), limit).Sub(epoch)
		require.GreaterOrEqual(t, since, last, "a wait is never overstated")
		require.LessOrEqual(t, len(w.sightings), sightingsPerLimit+1)
		if now-since > limit {
			require.Less(t, last, time.Minute)
			shed += block
		} else {
			require.Less(t, now-last, limit+limit/20)
			now += 100 * time.Millisecond
		}
	}
	require.InDelta(t, 200*60-100*70, shed, 50, "what came in the minute, less what could be done within the limit of its end")
}

func TestAWriterIsEasedOnlyWhileItIsMostlyHeldUp(t *testing.T) {
	const limit, step = 2 * time.Second, 10 * time.Millisecond
	var w wait
	now := time.Unix(0, 0)
	eased := func(span, held time.Duration) (reads int) {
		for range span / step {
			if now = now.Add(step); w.eases(connector.Lag{Held: held}, now, limit) {
				reads++
			}
		}
		return reads
	}
	require.Zero(t, eased(time.Minute, step/3))
	require.Zero(t, eased(limit-2*step, step))
	require.Greater(t, eased(time.Second, step), 90)
	eased(easeFor, step/3)
	require.Zero(t, eased(time.Minute, step/3))
}
