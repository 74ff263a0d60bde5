package route

import (
	"math"
	"slices"
	"time"

	"github.com/headwater/headwater/internal/graph"
)

const (
	// firstWait is how long a new coordinator waits for the other samples once it has one.
	firstWait = time.Second
	// keptSamples is how many samples a member may be ahead of another, and still be compared with it.
	keptSamples = 8
)

// office is what a member keeps as coordinator. It also takes reports before it knows that its turn has come.
type office struct {
	seats    []seat
	terms    uint16
	decideBy time.Time // Set while it waits for the samples of its first verdict.

	verdict  *verdict
	standing standing // As it was at the last decision.
	start    int64    // The pane of the samples that it was made from.
	doubted  bool     // Whether the next survey that finds a better verdict brings it in.
	relist   bool     // Whether a ledger has changed since keys were assigned.
}

// seat is what the coordinator knows of one member.
type seat struct {
	status  status
	samples []*sample // The oldest first.
	term    uint16    // 0 until it has been sent a verdict.
	told    verdict
	ledger  ledger
}

// standing is who can take which part. A verdict follows a change of it at once.
type standing struct {
	live     set
	reported set // Those with a sample.
	able     set // Those that can be points.
}

func (s *seat) sampleAt(start int64) *sample {
	for _, one := range slices.Backward(s.samples) {
		if one.start <= start {
			return one
		}
	}
	return s.samples[0]
}

func (c *office) take(from int, m *message) {
	s := &c.seats[from]
	if m.greets {
		*s = seat{}
	}
	s.status = m.status
	// In a replay many may come before the first verdict, and only the first are sure to be of the same panes.
	if m.sample != nil && (c.verdict != nil || len(s.samples) == 0 || !s.samples[0].first || !s.samples[0].whole()) {
		s.samples = slices.DeleteFunc(s.samples, func(old *sample) bool { return old.start >= m.sample.start })
		s.samples = append(s.samples[max(len(s.samples)-keptSamples+1, 0):], m.sample)
	}
	if m.term == s.term && len(m.changes.classes) > 0 {
		s.ledger.apply(m.changes)
		c.relist = true
	}
}

func (r *Router) standing() standing {
	seats := r.office.seats
	s := standing{live: firstOf(len(seats)) &^ r.lost}
	for member := range s.live.all() {
		if len(seats[member].samples) > 0 {
			s.reported |= only(member)
		}
		cutOff := 0
		for other := range (s.live &^ only(member)).all() {
			if seats[other].status.lost.has(member) {
				cutOff++
			}
		}
		if r.members[member].Listens && !seats[member].status.down && 2*cutOff < max(s.live.size()-1, 1) {
			s.able |= only(member)
		}
	}
	return s
}

// latest returns the last pane at which all have reported, but leaves behind a member that lags too far.
func (c *office) latest(reported set) int64 {
	slowest, oldest := int64(math.MaxInt64), int64(math.MinInt64)
	for member := range reported.all() {
		samples := c.seats[member].samples
		if slowest = min(slowest, samples[len(samples)-1].start); len(samples) == keptSamples {
			oldest = max(oldest, samples[0].start)
		}
	}
	return max(slowest, oldest)
}

// lead does the coordinator's work: it decides if there is news, and tells each member what it has not been told.
func (r *Router) lead(now time.Time) {
	c := &r.office
	c.seats[r.self].status = r.status()
	standing := r.standing()
	if standing.reported == 0 && c.verdict == nil {
		c.decideBy = time.Time{}
		return
	}
	if c.verdict == nil && standing.reported != standing.live && r.config.Strategy != graph.AllToOne {
		if c.decideBy.IsZero() {
			c.decideBy = now.Add(firstWait)
		}
		if now.Before(c.decideBy) {
			return
		}
	}
	c.decideBy = time.Time{}
	start := c.latest(standing.reported)
	urgent := c.verdict == nil || standing != c.standing
	news := urgent || start != c.start
	if news {
		c.standing, c.start = standing, start
		r.decide(urgent)
	}
	for member := range standing.live.all() {
		r.tell(now, member)
	}
	if news && c.verdict.method == listed && (c.relist || urgent) {
		c.relist = false
		r.assign(now)
	}
}

// decide changes a verdict that still works only if two surveys in a row find a better one.
func (r *Router) decide(urgent bool) {
	c := &r.office
	old := c.verdict
	if old == nil {
		old = r.verdict // The last coordinator's.
	}
	choice := chooser{newSurvey(r.members, c.seats, c.standing, c.start, r.streams), r.config.Strategy, r.config.MaxStaleness, r.config.Pane, old}
	if choice.guessed && !urgent {
		return
	}
	best := choice.best()
	if urgent {
		c.verdict, c.doubted = choice.mended(best), true
		return
	}
	better := choice.outdoes(&best)
	if better && c.doubted {
		c.verdict, c.doubted, c.relist = &best, false, true
		return
	}
	if c.doubted = better; !better {
		old.period = best.period
	}
}

func (r *Router) tell(now time.Time, member int) {
	c := &r.office
	s, v := &c.seats[member], *c.verdict
	if s.term != 0 && s.told == v {
		return
	}
	if s.term == 0 || s.told.width != v.width || s.told.joined.has(member) != v.joined.has(member) {
		// The clock keeps a coordinator that has restarted from repeating its terms.
		c.terms++
		s.term, s.ledger = max(c.terms+uint16(now.UnixMilli()), 1), ledger{}
	}
	s.told = v
	r.post(now, member, &message{kind: ruling, term: s.term, verdict: v, asks: len(s.samples) == 0})
}
