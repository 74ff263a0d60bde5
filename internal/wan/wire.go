package wan

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/headwater/headwater/internal/topology"
)

const (
	// A packet arrives whole, so it holds about this much of the link's time.
	packetTime     = time.Millisecond
	minPacketBytes = 64
	maxPacketBytes = 32 << 10
)

// wire is one direction of a link. All the connections over it share its bandwidth.
type wire struct {
	link    topology.Link
	carried atomic.Int64

	mu   sync.Mutex
	busy time.Time // When the last packet will have left.
}

func (w *wire) packetBytes() int {
	if w.link.BitsPerSecond == 0 {
		return maxPacketBytes
	}
	return int(min(max(w.link.BitsPerSecond/8/int64(time.Second/packetTime), minPacketBytes), maxPacketBytes))
}

// send books the wire for a packet, and returns when its last bit leaves.
func (w *wire) send(bytes int, now time.Time) time.Time {
	w.carried.Add(int64(bytes))
	if w.link.BitsPerSecond == 0 {
		return now
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.busy.Before(now) {
		w.busy = now
	}
	w.busy = w.busy.Add(time.Duration(int64(bytes) * 8 * int64(time.Second) / w.link.BitsPerSecond))
	return w.busy
}

// clear forgets the packets that wait to leave.
func (w *wire) clear() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy = time.Time{}
}
