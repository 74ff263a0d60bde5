package main

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"time"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// share is a key at one edge.
type share struct{ key, rate uint32 }

// workload is the generator of Peiro Sajjad, Liu and Vlassov (IEEE EDGE 2018). Each key is at some
// edges, chosen at random, and arrives at each by a Poisson process with a rate of its own.
type workload struct {
	windows int
	maxRate uint64 // The most that an edge expects of one key in a window.
	window  time.Duration
	items   []string
	edges   [][]share
}

// newWorkload puts equal shares of the keys at least, least + 1, and so on up to most edges.
func newWorkload(edges, keys, least, most, maxRate, windows int, window time.Duration) *workload {
	w, random := &workload{windows: windows, maxRate: uint64(maxRate), window: window, edges: make([][]share, edges)}, rand.New(rand.NewPCG(1, 2))
	for key := range keys {
		w.items = append(w.items, fmt.Sprintf("item-%05d", key))
		for _, edge := range random.Perm(edges)[:least+key%(most-least+1)] {
			w.edges[edge] = append(w.edges[edge], share{uint32(key), 1 + random.Uint32N(uint32(maxRate))})
		}
	}
	return w
}

// updates returns how many partials the edges expect to make in a window, and of how many keys.
func (w *workload) updates() (partials, keys float64) {
	seen := func(rate uint32) float64 { return 1 - math.Exp(-float64(rate)) }
	rates := make([]uint32, len(w.items))
	for _, shares := range w.edges {
		for _, s := range shares {
			partials += seen(s.rate)
			rates[s.key] += s.rate
		}
	}
	for _, rate := range rates {
		keys += seen(rate)
	}
	return partials, keys
}

// arrival is a sale, in numbers.
type arrival struct {
	window int
	at     time.Duration // Since the epoch, in whole microseconds.
	key    uint32
	cents  int64
}

// arrivals yields an edge's sales in order. Together they are one Poisson process, in which each
// belongs to a key with a chance in proportion to the key's rate.
func (w *workload) arrivals(edge int) iter.Seq[arrival] {
	return func(yield func(arrival) bool) {
		shares, total := w.edges[edge], 0.0
		for _, s := range shares {
			total += float64(s.rate)
		}
		source := rand.NewPCG(3, uint64(edge))
		random, gap, micros := rand.New(source), 1/total, float64(w.window.Microseconds())
		for t := gap * random.ExpFloat64(); t < float64(w.windows); t += gap * random.ExpFloat64() {
			a := arrival{window: int(t)}
			a.at = time.Duration(a.window)*w.window + time.Duration((t-float64(a.window))*micros)*time.Microsecond
			for {
				bits := source.Uint64()
				if s := shares[bits>>32*uint64(len(shares))>>32]; uint32(bits>>16&0xffff*w.maxRate>>16) < s.rate {
					a.key, a.cents = s.key, int64(1+bits&0xffff*10_000>>16)
					break
				}
			}
			if !yield(a) {
				return
			}
		}
	}
}

// weigh is linear in the count and the sum. So its total over all sales equals that over all results,
// unless a sale is lost, doubled or in the wrong group.
func weigh(window int, key uint32, sales, cents int64) uint64 {
	h := (uint64(window)<<32 | uint64(key) + 1) * 0x9e3779b97f4a7c15
	return (h ^ h>>29 | 1) * uint64(sales<<32+cents)
}
