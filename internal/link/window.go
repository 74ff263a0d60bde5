package link

import (
	"time"

	"github.com/headwater/headwater/internal/topology"
)

const (
	// A thin link carries requests in pieces, two at a time.
	minPieceBytes  = 1 << 10
	minWindowBytes = 2 * minPieceBytes
	maxWindowBytes = 8 << 20
	// pairBytes lets two whole requests through, which keeps a link busy. A window that is smaller has
	// at least what the link carries in floorDelay.
	pairBytes  = 3 * MaxRequestBytes / 2
	floorDelay = time.Second
	// queueDelay is how much longer than two round trips a reply may take before the window shrinks.
	queueDelay = 250 * time.Millisecond
	// growDelay is the longest reply after which it grows.
	growDelay = 3 * time.Second
	// A window that has shrunk to starvedBytes probes, and goes on with that while the delay that it found lasts.
	starvedBytes = 8 << 10
	// Probes are probeSpacing round trips apart, and at least minProbeGap; or idleProbeGap, if the last found nothing.
	probeSpacing = 20
	minProbeGap  = 10 * time.Second
	idleProbeGap = time.Minute
	probeBytes   = 16
)

// window bounds the bytes on their way in one direction, so that a small ask never waits long behind
// them. It follows delay, not loss, like TCP Vegas (Brakmo, O'Malley and Peterson, 1994).
//
// Such a window would starve behind a delay that is not its own, as when something else fills the line.
// So one that has shrunk now and then lets the link drain, and times a tiny piece, as BBR does (Cardwell, Cheng,
// Gunn, Hassas Yeganeh and Jacobson, ACM Queue 2016).
type window struct {
	limit           int
	bytes, requests int
	fastest         time.Duration // The shortest round trip seen, or 0.
	base            time.Duration // The same, since the last probe began.
	probing         bool          // The next request is a probe, or the one on its way.
	probed          time.Time
}

func newWindow(hint topology.Link) window {
	rate := float64(hint.BitsPerSecond) / 8
	bytes := max(rate*(4*hint.Latency+queueDelay/5).Seconds(), min(rate*floorDelay.Seconds(), pairBytes))
	if rate == 0 && hint.Latency > 0 { // It is known, and has no limit.
		bytes = pairBytes
	}
	return window{limit: int(min(max(bytes, minWindowBytes), maxWindowBytes))}
}

func (w *window) hasRoom() bool {
	return w.requests == 0 || !w.probing && w.bytes+minPieceBytes <= w.limit && w.requests < MaxRequests
}

// pieceBytes returns the most that one request should have.
func (w *window) pieceBytes() int {
	switch {
	case w.probing:
		return probeBytes
	case w.limit >= pairBytes:
		return MaxRequestBytes
	}
	return w.limit / 2
}

// enter counts a request. Call leave when that has ended, saying whether it was served.
func (w *window) enter(bytes int) (leave func(served bool) (took time.Duration)) {
	w.bytes += bytes
	w.requests++
	began, flight, pressed, probe := time.Now(), w.bytes, 2*w.bytes >= w.limit, w.probing
	return func(served bool) time.Duration {
		took := time.Since(began)
		if served && probe {
			w.base, w.probing, w.probed = took, false, time.Now()
		} else if served {
			w.adapt(bytes, flight, took, pressed)
		}
		w.bytes -= bytes
		w.requests--
		return took
	}
}

// adapt doubles a window that is in use in each round trip. It grows slowly once there is a queue, and
// halves if that is long.
func (w *window) adapt(bytes, flight int, took time.Duration, pressed bool) {
	delay := took - w.fastest
	w.observe(took)
	long := took > 2*w.base+queueDelay
	switch {
	case long:
		w.limit -= bytes / 2
	case pressed && took < w.base+queueDelay:
		w.limit += bytes
	case pressed && took < growDelay+w.base/2:
		w.limit += bytes / 3
	}
	floor := minWindowBytes
	if bytes >= minPieceBytes { // A smaller one says too little of the link's rate.
		// The link has carried the whole flight in a round trip, and this request in what that was longer.
		rate := float64(flight) / max(took, 1).Seconds()
		if delay > 0 { // Otherwise the round trip was wrong, as that of a hello to a busy hub is.
			rate = max(rate, float64(bytes)/(2*delay).Seconds())
		}
		floor = max(floor, int(min(rate*floorDelay.Seconds(), pairBytes)))
	}
	w.limit = min(max(w.limit, floor), maxWindowBytes)
	switch since := time.Since(w.probed); {
	case w.probing || since < probeSpacing*w.base:
	case w.base > w.fastest+queueDelay:
		w.probing = since > minProbeGap
	default:
		w.probing = long && w.limit <= starvedBytes && since > idleProbeGap
	}
}

// observe takes a round trip.
func (w *window) observe(took time.Duration) {
	if w.fastest == 0 || took < w.fastest {
		w.fastest = max(took, 1)
	}
	if w.base == 0 || took < w.base {
		w.base = max(took, 1)
	}
}
