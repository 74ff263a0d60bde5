// Package latency counts delays in constant memory.
package latency

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// Each power of two of microseconds is cut into 2^fineBits buckets, so a quantile is within 2%.
const (
	fineBits = 6
	buckets  = (64 - fineBits) << fineBits
)

// Histogram is safe for concurrent use. Its zero value is empty.
type Histogram struct {
	counts [buckets]atomic.Int64
}

// Add counts n results that took d.
func (h *Histogram) Add(d time.Duration, n int) {
	micros := uint64(max(d.Microseconds(), 0))
	shift := max(bits.Len64(micros)-fineBits-1, 0)
	h.counts[shift<<fineBits+int(micros>>shift)].Add(int64(n))
}

// Quantile returns a delay that a share q of the results did not exceed, or 0 if there are none.
// It rounds up.
func (h *Histogram) Quantile(q float64) time.Duration {
	var total int64
	for i := range h.counts {
		total += h.counts[i].Load()
	}
	rank := max(int64(math.Ceil(q*float64(total))), 1)
	for i := range h.counts {
		if rank -= h.counts[i].Load(); rank <= 0 {
			shift := max(i>>fineBits-1, 0)
			return time.Duration((i-shift<<fineBits+1)<<shift) * time.Microsecond
		}
	}
	return 0
}
