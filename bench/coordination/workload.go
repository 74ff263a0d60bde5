// Package coordination replays the experiment of Peiro Sajjad, Liu and Vlassov ("Optimizing Windowed
// Aggregation over Geo-Distributed Data Streams", IEEE EDGE 2018) on a simulated clock: with the paper's
// methods, and with Headwater's own code. The paper's unit of time is taken as a second.
package coordination

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// Window is the length of the tumbling windows.
	Window = 3600 * time.Second
	// WarmUp is how many windows the figures leave out.
	WarmUp = 2
	// CorePrice is that of an update to the core, where one to a peer costs 1.
	CorePrice = 18
	// PeerLatency is the delay between two edges, one way.
	PeerLatency = 2 * time.Millisecond

	coreLatency = 30 * time.Millisecond
	maxRate     = 100 // Of a key at an edge, in tuples a window.
)

// tuple is one arrival, at a time from the start of its window.
type tuple struct {
	at  time.Duration
	key int
}

// Workload is the tuples that reach each edge in each window.
type Workload struct {
	edges, keys int
	windows     [][][]tuple // By window and edge, in order of time.
}

// Generate gives equal shares of the keys to 1, 2, ... and all edges. At each of its edges a key has
// a rate from 1 to 100 a window, and arrives as a Poisson process.
func Generate(seed uint64, edges, keys, windows int) *Workload {
	random := rand.New(rand.NewPCG(seed, 0))
	w := &Workload{edges: edges, keys: keys, windows: make([][][]tuple, windows)}
	for i := range w.windows {
		w.windows[i] = make([][]tuple, edges)
	}
	for key := range keys {
		for _, edge := range random.Perm(edges)[:1+key%edges] {
			gap := float64(Window) / float64(1+random.IntN(maxRate))
			for _, window := range w.windows {
				for at := gap * random.ExpFloat64(); at < float64(Window); at += gap * random.ExpFloat64() {
					window[edge] = append(window[edge], tuple{time.Duration(at), key})
				}
			}
		}
	}
	for _, window := range w.windows {
		for _, tuples := range window {
			slices.SortFunc(tuples, func(a, b tuple) int { return cmp.Or(cmp.Compare(a.at, b.at), a.key-b.key) })
		}
	}
	return w
}

// Traffic is a number of updates over each kind of link.
type Traffic struct {
	Core  float64 `json:"core"`
	Peers float64 `json:"peers"`
}

func (t Traffic) cost() float64 { return CorePrice*t.Core + t.Peers }

// Outcome is what a method does in one window, or on average.
type Outcome struct {
	Updates Traffic `json:"updates"`
	Control Traffic `json:"control"` // As so many updates.
	// Staleness is the seconds from the window's end until the core has all of it.
	Staleness float64 `json:"staleness_seconds"`
}

// Cost returns the price of the updates and the control traffic.
func (o Outcome) Cost() float64 { return o.Updates.cost() + o.Control.cost() }

// mean averages the windows after the warm-up.
func mean(windows []Outcome) (m Outcome) {
	n := float64(len(windows) - WarmUp)
	for _, o := range windows[WarmUp:] {
		m.Updates = Traffic{m.Updates.Core + o.Updates.Core/n, m.Updates.Peers + o.Updates.Peers/n}
		m.Control = Traffic{m.Control.Core + o.Control.Core/n, m.Control.Peers + o.Control.Peers/n}
		m.Staleness += o.Staleness / n
	}
	return m
}

// Optima returns the least that any method could send, without and with coordination. They need the
// future, so they have no staleness.
func (w *Workload) Optima() (oblivious, coordinated Outcome) {
	var alone, together []Outcome
	for _, window := range w.windows {
		keys, pairs := map[int]bool{}, map[[2]int]bool{}
		for edge, tuples := range window {
			for _, t := range tuples {
				keys[t.key], pairs[[2]int{edge, t.key}] = true, true
			}
		}
		alone = append(alone, Outcome{Updates: Traffic{Core: float64(len(pairs))}})
		together = append(together, Outcome{Updates: Traffic{Core: float64(len(keys)), Peers: float64(len(pairs) - len(keys))}})
	}
	return mean(alone), mean(together)
}

// uplink is the queue of an edge's link to the core.
type uplink struct {
	capacity float64       // In updates a second, or in bytes.
	free     time.Duration // When it will have sent all that it has.
}

// send returns when some updates will have reached the core.
func (l *uplink) send(now time.Duration, updates float64) time.Duration {
	l.free = max(l.free, now) + time.Duration(updates/l.capacity*float64(time.Second))
	return l.free + coreLatency
}
