package link

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/topology"
)

const (
	// The smallest window lets one full request through at a time.
	minWindowBytes = MaxRequestBytes / 2
	maxWindowBytes = 8 << 20
	// Two full requests keep a link busy, and are allowed while a reply takes under pairDelay.
	pairBytes = 3 * minWindowBytes
	pairDelay = 3 * time.Second
	// queueDelay is how much longer than two round trips a reply may take before the window shrinks.
	queueDelay = 250 * time.Millisecond
)

// window bounds the bytes on their way in one direction, so that a small ask never waits long behind
// them. It follows delay, not loss, like TCP Vegas (Brakmo, O'Malley and Peterson, 1994). Those
// who wait enter in turn.
type window struct {
	mu              sync.Mutex
	limit           int
	bytes, requests int
	fastest         time.Duration // The shortest round trip seen, or 0.
	waiting         []*waiter
	capacity        *capacity // May be nil.
}

type waiter struct {
	bytes   int
	entered chan struct{}
}

func newWindow(hint topology.Link) *window {
	bytes := float64(hint.BitsPerSecond) / 8 * (4*hint.Latency + queueDelay/5).Seconds()
	return &window{limit: int(min(max(bytes, minWindowBytes), maxWindowBytes))}
}

// enter waits for room. Call leave when the request has ended, saying whether it was served.
func (w *window) enter(ctx context.Context, bytes int) (leave func(served bool), err error) {
	me := &waiter{bytes, make(chan struct{})}
	w.mu.Lock()
	w.waiting = append(w.waiting, me)
	w.admit()
	w.mu.Unlock()
	select {
	case <-me.entered:
	case <-ctx.Done():
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if i := slices.Index(w.waiting, me); i >= 0 {
		w.waiting = slices.Delete(w.waiting, i, i+1)
		return nil, context.Cause(ctx)
	}
	began, pressed := time.Now(), 2*w.bytes >= w.limit
	return func(served bool) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if served {
			w.adapt(bytes, time.Since(began), pressed)
		}
		if w.capacity != nil {
			w.capacity.note(bytes, time.Since(began), served && len(w.waiting) > 0)
		}
		w.bytes -= bytes
		w.requests--
		w.admit()
	}, nil
}

func (w *window) admit() {
	for len(w.waiting) > 0 && w.bytes < w.limit && w.requests < MaxRequests {
		w.bytes += w.waiting[0].bytes
		w.requests++
		close(w.waiting[0].entered)
		w.waiting = slices.Delete(w.waiting, 0, 1)
	}
}

// adapt doubles a window that is in use, or halves one that fills a queue, in each round trip.
func (w *window) adapt(bytes int, took time.Duration, pressed bool) {
	w.note(took)
	if took > 2*w.fastest+queueDelay {
		w.limit -= bytes / 2
	} else if pressed && took < pairDelay+w.fastest/2 {
		w.limit += bytes
	}
	floor := minWindowBytes
	if took < pairDelay && bytes >= minWindowBytes {
		floor = pairBytes
	}
	w.limit = min(max(w.limit, floor), maxWindowBytes)
}

// observe takes the round trip of a request that did not pass the window.
func (w *window) observe(took time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.note(took)
}

func (w *window) note(took time.Duration) {
	if w.fastest == 0 || took < w.fastest {
		w.fastest = max(took, 1)
	}
}

func (w *window) roundTrip() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.fastest
}
