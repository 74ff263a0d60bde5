package runtime

import (
	"time"

	"github.com/headwater/headwater/internal/connector"
)

const (
	// A split keeps so many sightings for each 'scan.shed-after', and at most maxSightings.
	sightingsPerLimit = 64
	maxSightings      = 1024
	// easeFor is how long a writer that has been held up too long is then not made to wait.
	easeFor = 250 * time.Millisecond
	// leastHold is more than a writer waits for a reader that is free.
	leastHold = time.Millisecond
)

// wait works out how long the blocks of one split have waited, and never overstates that.
type wait struct {
	taken     int64
	sightings []sighting // Oldest first.

	readAt    time.Time
	held      time.Duration // How much longer its writer has lately been held up than not.
	easeUntil time.Time
}

// sighting says that a split had so much input at some time.
type sighting struct {
	end int64
	at  time.Time
}

// since returns a time at which all of the block that has just been read was there.
func (w *wait) since(lag connector.Lag, now time.Time, limit time.Duration) time.Time {
	since := now
	if !lag.Last.IsZero() && lag.Last.Before(now) {
		since = lag.Last
	}
	if lag.Taken <= 0 {
		return since
	}
	for w.taken += lag.Taken; len(w.sightings) > 0 && w.sightings[0].end < w.taken; {
		w.sightings = w.sightings[1:]
	}
	n := len(w.sightings)
	if n > 0 && w.sightings[0].at.Before(since) {
		since = w.sightings[0].at
	}
	switch {
	case lag.Left <= 0:
		w.sightings = nil
	case n == 0 || n < maxSightings && now.Sub(w.sightings[n-1].at) >= limit/sightingsPerLimit:
		w.sightings = append(w.sightings, sighting{w.taken + lag.Left, now})
	}
	return since
}

// eases reports whether the split's writer must be let go on, whatever is shed for that. Its rows
// wait where they cannot be seen, so the time for which it is held up stands for theirs.
func (w *wait) eases(lag connector.Lag, now time.Time, limit time.Duration) bool {
	free := max(now.Sub(w.readAt)-lag.Held, 0)
	if w.readAt = now; now.Before(w.easeUntil) {
		return true
	}
	if w.held = min(max(w.held-free, 0)+lag.Held, limit); w.held == limit {
		w.easeUntil = now.Add(easeFor)
	}
	return w.held == limit
}
