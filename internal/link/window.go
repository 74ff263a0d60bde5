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
)

// window bounds the bytes on their way in one direction, so that a small ask never waits long behind
// them. It follows delay, not loss, like TCP Vegas (Brakmo, O'Malley and Peterson, 1994).
type window struct {
	limit           int
	bytes, requests int
	fastest         time.Duration // The shortest round trip seen, or 0.
}

func newWindow(hint topology.Link) window {
	rate := float64(hint.BitsPerSecond) / 8
	bytes := max(rate*(4*hint.Latency+queueDelay/5).Seconds(), min(rate*floorDelay.Seconds(), pairBytes))
	if rate == 0 && hint.Latency > 0 { // It is known, and has no limit.
		bytes = pairBytes
	}
	return window{limit: int(min(max(bytes, minWindowBytes), maxWindowBytes))}
}

func (w *window) hasRoom() bool { return w.bytes < w.limit && w.requests < MaxRequests }

// pieceBytes returns the most that one request should have.
func (w *window) pieceBytes() int {
	if w.limit >= pairBytes {
		return MaxRequestBytes
	}
	return w.limit / 2
}

// enter counts a request. Call leave when that has ended, saying whether it was served.
func (w *window) enter(bytes int) (leave func(served bool) (took time.Duration)) {
	w.bytes += bytes
	w.requests++
	began, flight, pressed := time.Now(), w.bytes, 2*w.bytes >= w.limit
	return func(served bool) time.Duration {
		took := time.Since(began)
		if served {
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
	switch {
	case took > 2*w.fastest+queueDelay:
		w.limit -= bytes / 2
	case pressed && took < w.fastest+queueDelay:
		w.limit += bytes
	case pressed && took < growDelay+w.fastest/2:
		w.limit += bytes / 3
	}
	floor := minWindowBytes
	if bytes >= minPieceBytes { // A smaller one says too little of the link's rate.
		// The link has carried the whole flight in a round trip, and this request in what that was longer.
		rate := max(float64(flight)/max(took, 1).Seconds(), float64(bytes)/max(2*delay, 1).Seconds())
		floor = max(floor, int(min(rate*floorDelay.Seconds(), pairBytes)))
	}
	w.limit = min(max(w.limit, floor), maxWindowBytes)
}

// observe takes a round trip.
func (w *window) observe(took time.Duration) {
	if w.fastest == 0 || took < w.fastest {
		w.fastest = max(took, 1)
	}
}
