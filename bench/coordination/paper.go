package coordination

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// The parameters of the driver of the paper's simulator. Its history is one window.
const (
	timeStep   = 25 * time.Second
	laziness   = 0.15
	threshold  = 3
	hysteresis = 0.15
)

// Method is one of those that the paper compares.
type Method int

// The paper's methods. All schedule their updates as Heintz, Chandra and Sitaraman do (HPDC 2015).
const (
	Oblivious  Method = iota // No key has an aggregation point.
	AllToOne                 // The first edge is that of every key.
	MaxArrival               // Each key's is the edge that reported the highest rate.
	MinLoad                  // Each key's is the edge that has the fewest keys.
)

const (
	nowhere     = -1 // The point of a key that has none.
	coordinator = 0
)

// edge is a site that runs one of the paper's methods. Its slices are by key.
type edge struct {
	uplink
	cached []int // The arrivals since the key entered the cache.
	keys   []int // The keys in the cache.
	inbox  []int // The keys of peers' updates, which come one step after they left.

	arrivals   int
	own, all   []int // This window's arrivals, without and with peers' updates.
	rates      []int // How many keys had each count of all in the last window.
	registered []int // The rate that the coordinator has, or 0.
}

// paper is a region that runs one of the paper's methods.
type paper struct {
	method Method
	edges  []*edge
	points []int // By key.
	load   []int // How many keys each edge is the point of.
	window Outcome
	done   time.Duration // When the core will have all that has been sent.
}

// Paper runs a method over links to the core that carry capacity updates a second. A registration,
// a withdrawal and each copy of an assignment count as one update between peers.
func (w *Workload) Paper(method Method, capacity float64) Outcome {
	p := &paper{method: method, points: slices.Repeat([]int{nowhere}, w.keys), load: make([]int, w.edges)}
	if method == AllToOne {
		clear(p.points)
	}
	for range w.edges {
		p.edges = append(p.edges, &edge{
			uplink: uplink{capacity: capacity},
			cached: make([]int, w.keys), own: make([]int, w.keys), all: make([]int, w.keys), registered: make([]int, w.keys),
		})
	}
	var outcomes []Outcome
	for i, window := range w.windows {
		p.window = Outcome{}
		p.run(time.Duration(i)*Window, slices.Clone(window))
		if method == MaxArrival || method == MinLoad {
			p.coordinate()
		}
		for _, e := range p.edges {
			e.predict()
		}
		outcomes = append(outcomes, p.window)
	}
	return mean(outcomes)
}

func (p *paper) run(start time.Duration, tuples [][]tuple) {
	for t := timeStep; t <= Window; t += timeStep {
		for i, e := range p.edges {
			for ; len(tuples[i]) > 0 && tuples[i][0].at < t; tuples[i] = tuples[i][1:] {
				e.own[tuples[i][0].key]++
				e.merge(tuples[i][0].key)
			}
			for _, key := range e.inbox {
				e.merge(key)
			}
			e.inbox = e.inbox[:0]
		}
		for i, e := range p.edges {
			for _, key := range e.evict(e.size(t)) {
				// What is left at the end goes straight to the core, to save a hop.
				if point := p.points[key]; point != nowhere && point != i && t < Window {
					p.edges[point].inbox = append(p.edges[point].inbox, key)
					p.window.Updates.Peers++
				} else {
					p.done = max(p.done, e.send(start+t, 1))
					p.window.Updates.Core++
				}
			}
		}
	}
	p.window.Staleness = max(p.done-start-Window, coreLatency).Seconds()
}

func (e *edge) merge(key int) {
	if e.cached[key] == 0 {
		e.keys = append(e.keys, key)
	}
	e.cached[key]++
	e.all[key]++
	e.arrivals++
}

// size returns how many keys the cache may hold at t into the window.
func (e *edge) size(t time.Duration) int {
	x, eager := t.Seconds()/Window.Seconds(), 0.0
	for rate, keys := range e.rates {
		if keys > 0 && rate > 0 {
			eager += float64(keys) * max(0, 1-math.Pow(x, float64(rate))-math.Pow(1-x, float64(rate)))
		}
	}
	lazy := max(0, (e.capacity-float64(e.arrivals)/t.Seconds())*(Window-t).Seconds())
	return int(laziness*lazy + (1-laziness)*math.Round(eager))
}

// evict shrinks the cache to size, and returns the keys that leave: those with the fewest arrivals.
// The paper leaves ties open; here they go by key.
func (e *edge) evict(size int) []int {
	if len(e.keys) <= size {
		return nil
	}
	evicted := slices.SortedFunc(slices.Values(e.keys), func(a, b int) int { return cmp.Or(e.cached[a]-e.cached[b], a-b) })[:len(e.keys)-size]
	for _, key := range evicted {
		e.cached[key] = 0
	}
	e.keys = slices.DeleteFunc(e.keys, func(key int) bool { return e.cached[key] == 0 })
	return evicted
}

func (e *edge) predict() {
	e.rates = make([]int, slices.Max(e.all)+1)
	for _, count := range e.all {
		e.rates[count]++
	}
	clear(e.all)
	clear(e.own)
	e.arrivals = 0
}

// coordinate registers and withdraws keys, assigns those that need it, and publishes the changes.
func (p *paper) coordinate() {
	for key, point := range p.points {
		assign := false
		for i, e := range p.edges {
			switch rate := e.own[key]; {
			case e.registered[key] == 0 && rate >= threshold:
				e.registered[key], assign = rate, true
			case e.registered[key] > 0 && float64(rate) < math.Round(threshold*(1-hysteresis)):
				e.registered[key], assign = 0, assign || i == point
			default:
				continue
			}
			if i != coordinator {
				p.window.Control.Peers++
			}
		}
		if !assign {
			continue
		}
		if p.points[key] = p.choose(key); p.points[key] == point {
			continue
		}
		p.window.Control.Peers += float64(len(p.edges) - 1)
		if point != nowhere {
			p.load[point]--
		}
		if p.points[key] != nowhere {
			p.load[p.points[key]]++
		}
	}
}

func (p *paper) choose(key int) int {
	current := p.points[key]
	if current != nowhere && p.edges[current].registered[key] == 0 {
		current = nowhere
	}
	best := current
	for i, e := range p.edges {
		switch {
		case e.registered[key] == 0:
		case best == nowhere,
			p.method == MaxArrival && e.registered[key] > p.edges[best].registered[key],
			p.method == MinLoad && p.load[i] < p.load[best]:
			best = i
		}
	}
	if p.method == MinLoad && current != nowhere && p.load[current]-p.load[best] < 2 {
		return current
	}
	return best
}
