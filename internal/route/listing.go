package route

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/headwater/headwater/internal/forecast"
	"github.com/headwater/headwater/internal/progress"
)

const (
	maxListed       = 1 << 16 // Keys that one member follows.
	maxListedInAll  = 1 << 18 // Those of all members together, beyond which keys are hashed.
	forgetKeysAfter = 48 * time.Hour

	classBits = 3
	noPoint   = math.MaxUint8
)

// Class returns the class in which to register a key that is expected to have rate arrivals in a pane, or
// 0 not to register it. Each class has three times the rate of the one before. A key stays in the one that
// it has until it is a factor of two outside it, so that a steady workload sends no changes.
func Class(rate float32, has uint8) uint8 {
	bounds := [1<<classBits + 1]float32{0, 0.2, 0.6, 1.8, 5.4, 16, 49, 146, math.MaxFloat32}
	if has > 0 && 2*rate >= bounds[has] && rate/2 < bounds[has+1] {
		return has
	}
	class := uint8(1<<classBits - 1)
	for class > 0 && rate < bounds[class] {
		class--
	}
	return class
}

// ledger is the keys that one member has registered. It and its coordinator each keep a copy, so a key's hash
// travels once, and after that its place stands for it.
type ledger struct{ entries []entry }

type entry struct {
	id    uint32
	class uint8 // 0 if the place is free.
	point uint8
}

// changes has a class for each place, which is 0 to withdraw its key, and then one for each added key.
type changes struct {
	places, added []uint32
	classes       []uint8
}

// apply puts new keys in the first free places. If an assignment crosses a change, a place may get the point of
// its last key, but then its own follows.
func (l *ledger) apply(c changes) {
	for i, place := range c.places {
		if int(place) < len(l.entries) {
			l.entries[place].class = c.classes[i]
		}
	}
	place := 0
	for i, id := range c.added {
		for place < len(l.entries) && l.entries[place].class > 0 {
			place++
		}
		if place == maxListed {
			return
		}
		if place == len(l.entries) {
			l.entries = append(l.entries, entry{})
		}
		l.entries[place] = entry{id, c.classes[len(c.places)+i], noPoint}
	}
}

// listing is a member's part in giving each key a point of its own: it forecasts its keys' rates, and registers them.
type listing struct {
	width    uint8
	ledger   ledger
	assigned bool // Whether any points have come.

	series     map[uint32]int32 // By ID.
	keys       []followed
	free       []int32
	counts     []float32
	forecaster forecast.Forecaster
	since      int64 // The number of the last pane that it has learned from.
	steps      int
}

type followed struct {
	id       uint32
	inUse    bool
	steps    uint8 // In how many it has arrived, up to 2.
	lastSeen progress.Time
}

func newListing(width uint8, closed int64) *listing {
	return &listing{width: width, series: map[uint32]int32{}, forecaster: forecast.New(), since: closed}
}

func (l *listing) observe(hashes []uint64, arrivals []uint32) {
	for i, hash := range hashes {
		id := keyID(hash, l.width)
		series, ok := l.series[id]
		if !ok {
			if len(l.series) == maxListed {
				continue
			}
			if last := len(l.free) - 1; last >= 0 {
				series, l.free = l.free[last], l.free[:last]
			} else {
				series, l.keys, l.counts = int32(len(l.keys)), append(l.keys, followed{}), append(l.counts, 0)
			}
			l.series[id], l.keys[series] = series, followed{id: id, inUse: true}
		}
		if arrivals == nil {
			l.counts[series]++
		} else {
			l.counts[series] += float32(arrivals[i])
		}
	}
}

// learn takes what has arrived in the panes through closed, and returns what it has changed in the ledger.
func (l *listing) learn(closed int64, pane time.Duration, through progress.Time) changes {
	panes := min(max(closed-l.since, 1), 1<<(maxPeriod+2))
	for i, count := range l.counts {
		if key := &l.keys[i]; count > 0 {
			key.steps, key.lastSeen, l.counts[i] = min(key.steps+1, 2), through, count/float32(panes)
		}
	}
	rates := make([]float32, len(l.counts))
	l.forecaster.Next(rates, forecast.Step{End: through, Length: time.Duration(panes) * pane}, l.counts)
	clear(l.counts)
	l.since, l.steps = closed, l.steps+1

	var c changes
	registered := make([]bool, len(l.keys))
	for place, e := range l.ledger.entries {
		if e.class == 0 {
			continue
		}
		series := l.series[e.id]
		registered[series] = true
		if class := Class(rates[series], e.class); class != e.class {
			c.places, c.classes = append(c.places, uint32(place)), append(c.classes, class)
		}
	}
	var added []entry
	crowded := len(l.series) > maxListed*3/4
	for series, key := range l.keys {
		switch class, idle := Class(rates[series], 0), through-key.lastSeen; {
		case !key.inUse || registered[series]:
		case class > 0 && int(key.steps) >= min(l.steps, 2): // A key that comes once is not worth its bytes.
			added = append(added, entry{id: key.id, class: class})
		case idle > forgetKeysAfter.Microseconds() || crowded && idle > 0:
			delete(l.series, key.id)
			l.forecaster.Forget(series)
			l.keys[series], l.free = followed{}, append(l.free, int32(series))
		}
	}
	slices.SortFunc(added, func(a, b entry) int { return cmp.Compare(a.id, b.id) })
	for _, e := range added {
		c.added, c.classes = append(c.added, e.id), append(c.classes, e.class)
	}
	l.ledger.apply(c)
	return c
}

func (l *listing) assign(places []uint32, points []uint8) {
	l.assigned = true
	for i, place := range places {
		if int(place) < len(l.ledger.entries) {
			l.ledger.entries[place].point = points[i]
		}
	}
}

// bid is a member's claim to be a key's point. The least wins.
type bid struct {
	price   float64 // What the key costs there, less what its member would else pay to send it.
	class   uint8
	current bool
	lot     uint32 // Spreads ties evenly.
	member  uint8
}

func (b bid) beats(other bid) bool {
	switch {
	case b.price != other.price:
		return b.price < other.price
	case b.class != other.class:
		return b.class > other.class
	case b.current != other.current:
		return b.current
	}
	return b.lot < other.lot
}

// assign gives each registered key the cheapest point, and among those the one where most of it arrives. It
// tells each member what has changed for it.
func (r *Router) assign(now time.Time) {
	type contest struct {
		best    bid
		holders set
	}
	c, points := &r.office, r.office.verdict.points()
	contests := map[uint32]contest{}
	for member := range c.verdict.joined.all() {
		m := r.members[member]
		for _, e := range c.seats[member].ledger.entries {
			if e.class == 0 {
				continue
			}
			k := contests[e.id]
			b := bid{m.Uplink.CostPerGB - m.Local.CostPerGB, e.class, int(e.point) == member, lot(e.id, member), uint8(member)}
			if points.has(member) && (k.holders&points == 0 || b.beats(k.best)) {
				k.best = b
			}
			k.holders |= only(member)
			contests[e.id] = k
		}
	}
	for member := range c.verdict.joined.all() {
		seat := &c.seats[member]
		m := &message{kind: assignment, term: seat.term}
		for place := range seat.ledger.entries {
			e := &seat.ledger.entries[place]
			if e.class == 0 {
				continue
			}
			k := contests[e.id]
			point := k.best.member
			if k.holders == only(member) && !seat.status.down {
				point = uint8(member)
			} else if k.holders&points == 0 {
				point = c.verdict.pointOf(e.id, points)
			}
			if point != e.point {
				e.point, m.places, m.points = point, append(m.places, uint32(place)), append(m.points, point)
			}
		}
		if len(m.places) > 0 {
			r.post(now, member, m)
		}
	}
}
