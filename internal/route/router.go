// Package route decides which site of a circle merges which keys before they go to the hub. It follows
// Peiro Sajjad, Liu and Vlassov, "Optimizing Windowed Aggregation over Geo-Distributed Data Streams" (IEEE
// EDGE 2018), but lists keys only where that pays: members send their coordinator small samples, from which
// it prices sending straight to the hub, hashing keys over a few points, and a point for each key.
//
// Nothing here is stored, and members that disagree only pay more.
package route

import (
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/topology"
)

const (
	// patience is how long a member waits for a verdict, beside two round trips. It then sends straight to the
	// receiver, and turns to the next coordinator.
	patience = firstWait + time.Second
	// A member that is lost is knocked on while panes close, at intervals that double.
	leastRetry, mostRetry = time.Second, time.Minute
)

// Config is what a Router needs.
type Config struct {
	Self         string
	Strategy     graph.Strategy
	MaxStaleness time.Duration
	Pane         time.Duration // In event time.
	// Send gives a message, which it may keep, to another member. Messages arrive in order, and after one
	// that may not have, Lost is called. It must not call the Router.
	Send func(to string, message []byte)
}

// Router is one member's part in routing one stream. The first member that listens and is not lost is
// also the coordinator.
type Router struct {
	config  Config
	members []topology.Member // Nil unless there is something to coordinate.
	roster  roster
	self    int
	lost    set
	missed  set // Those that were lost at its last report.
	retries []retry

	down, budgeted bool
	bytesPerSecond float64
	streams        int
	sampler        sampler

	leader   int // -1 if there is none.
	greeted  bool
	answerBy time.Time // Set while it waits for the leader's first verdict.
	tableBy  time.Time // Set while panes wait for a table.
	verdict  *verdict
	term     uint16
	list     *listing // Nil unless the verdict has this site list its keys.
	table    *Table

	office office
}

type retry struct {
	at    time.Time
	after time.Duration
}

// New returns a Router that has no members yet.
func New(c Config) *Router {
	if c.Pane < time.Microsecond {
		c.Pane = time.Second
	}
	r := &Router{config: c, leader: -1, sampler: sampler{length: c.Pane.Microseconds(), period: firstPeriod}}
	if c.Strategy == graph.Oblivious {
		r.table = &Table{Why: "'wan.strategy' is oblivious"}
	}
	return r
}

// Table returns the table in force. It is nil until the first verdict, or for about 2 s from the first call
// of Closed, and never after that.
func (r *Router) Table() *Table { return r.table }

// SetMembers gives the circle, in its order of preference as coordinator.
func (r *Router) SetMembers(now time.Time, members []topology.Member) {
	if r.config.Strategy == graph.Oblivious {
		return
	}
	members = slices.Clone(members[:min(len(members), MaxMembers)])
	h := fnv.New32a()
	for _, m := range members {
		fmt.Fprintf(h, "%q %t", m.Site, m.Listens)
	}
	next := roster{h.Sum32(), len(members)}
	if r.members != nil && next == r.roster { // Only links have changed, which the next survey will see.
		r.members = members
		return
	}
	find := func(site string) int {
		return slices.IndexFunc(members, func(m topology.Member) bool { return m.Site == site })
	}
	*r = Router{
		config: r.config, down: r.down, bytesPerSecond: r.bytesPerSecond, sampler: r.sampler, table: r.table, tableBy: r.tableBy,
		budgeted: r.budgeted, streams: r.streams, self: find(r.config.Self), leader: -1,
	}
	if r.self < 0 || len(members) < 2 {
		r.giveUp("no other site takes part")
		return
	}
	if r.table != nil && slices.ContainsFunc(slices.Concat(r.table.Points, r.table.Senders), func(site string) bool { return find(site) < 0 }) {
		r.giveUp("the sites have changed")
	}
	r.members, r.roster, r.retries, r.office.seats = members, next, make([]retry, len(members)), make([]seat, len(members))
	r.follow(now)
}

func (r *Router) giveUp(why string) {
	if r.table == nil || r.table.Why != why {
		r.table = &Table{Why: why}
	}
	r.verdict, r.list, r.tableBy = nil, nil, time.Time{}
}

// SetUplink says how the link to the receiver stands. A rate of 0 is that of this site's Member.
func (r *Router) SetUplink(now time.Time, down bool, bytesPerSecond float64) {
	if r.bytesPerSecond = 0; bytesPerSecond > 0 {
		r.bytesPerSecond = min(bytesPerSecond, unlimitedRate)
	}
	if down == r.down {
		return
	}
	if r.down = down; r.members != nil {
		r.publish()
		r.report(now, &message{})
		r.follow(now)
	}
}

// SetGrowth says how many times more bytes a partial takes once it has been merged. Less than 1 counts as 1.
func (r *Router) SetGrowth(growth float64) { r.sampler.growth = growth }

// SetGrown is SetGrowth for what a point has seen, rather than guessed. It holds for trustSamples.
func (r *Router) SetGrown(growth float64) { r.sampler.grown, r.sampler.grownAge = growth, 0 }

// SetUse says whether the uplink has a daily budget, and how many streams share this one's frames and letters.
func (r *Router) SetUse(budgeted bool, streams int) { r.budgeted, r.streams = budgeted, streams }

// Wants reports whether Observe would use its input.
func (r *Router) Wants() bool {
	return (r.members != nil || r.table == nil) && (r.list != nil || r.sampler.wants())
}

// Observe takes partials as they leave the operator: the end of each one's pane, the hash of its key, and
// the rows behind it, or nil for one each.
func (r *Router) Observe(panes []progress.Time, hashes []uint64, arrivals []uint32) {
	r.sampler.observe(panes, hashes)
	if r.list != nil {
		r.list.observe(hashes, arrivals)
	}
}

// Closed says that the panes which end by through have closed, and have been observed. It gives the partials
// since the last call, and about their size on the wire.
func (r *Router) Closed(now time.Time, through progress.Time, updates, bytes int) {
	if r.table == nil && (r.tableBy.IsZero() || r.sampler.last == nil && updates > 0) {
		r.tableBy = now.Add(r.patience())
	}
	s := r.sampler.close(now, through, updates, bytes)
	if r.members == nil {
		return
	}
	if s != nil {
		m := &message{sample: s}
		if r.list != nil && through != progress.End {
			m.changes = r.list.learn(r.sampler.closed, r.config.Pane, through)
		}
		r.report(now, m)
		r.follow(now)
	}
	r.knock(now)
}

func (r *Router) patience() time.Duration {
	if r.members == nil {
		return patience
	}
	return patience + 4*r.members[r.self].Local.Latency
}

func (r *Router) status() status { return status{r.down, r.budgeted, r.bytesPerSecond, r.lost} }

// report tells the coordinator how this site stands, unless follow has yet to greet it.
func (r *Router) report(now time.Time, m *message) {
	if r.greeted {
		m.kind, m.term, m.status, r.missed = report, r.term, r.status(), r.lost
		r.post(now, r.leader, m)
	}
}

// follow finds the coordinator, greets it if it is new, and does its work if it is this site.
func (r *Router) follow(now time.Time) {
	leader := -1
	for member := range (firstOf(len(r.members)) &^ r.lost).all() {
		if r.members[member].Listens {
			leader = member
			break
		}
	}
	if leader != r.leader {
		if r.leader == r.self {
			r.office = office{seats: make([]seat, len(r.members)), terms: r.office.terms}
		}
		r.leader, r.greeted, r.answerBy, r.term = leader, false, time.Time{}, 0
	}
	if leader < 0 {
		r.giveUp(pointless.String())
		return
	}
	if !r.greeted && r.sampler.last != nil {
		if r.greeted = true; leader != r.self {
			r.answerBy = now.Add(r.patience())
		}
		r.report(now, &message{greets: true, sample: r.sampler.last})
	}
	if leader == r.self {
		r.lead(now)
	}
}

func (r *Router) post(now time.Time, to int, m *message) {
	if to == r.self {
		r.handle(now, to, m)
	} else {
		r.config.Send(r.members[to].Site, r.roster.encode(m))
	}
}

func (r *Router) other(site string) (member int, ok bool) {
	member = slices.IndexFunc(r.members, func(m topology.Member) bool { return m.Site == site })
	return member, member >= 0 && member != r.self
}

// Receive takes another member's message. One that it cannot read is an error, and changes nothing.
func (r *Router) Receive(now time.Time, from string, data []byte) error {
	member, ok := r.other(from)
	if !ok {
		return nil // Rosters do not change everywhere at once.
	}
	m, err := r.roster.decode(data)
	if errors.Is(err, errRoster) {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot read a message about routes from %s: %w", from, err)
	}
	if r.lost.has(member) {
		r.setLost(now, r.lost&^only(member))
	}
	r.handle(now, member, m)
	r.follow(now)
	return nil
}

func (r *Router) handle(now time.Time, from int, m *message) {
	switch m.kind {
	case knock:
		r.post(now, from, &message{kind: answer})
	case report:
		r.office.take(from, m)
		if m.greets && r.leader >= 0 && r.leader != r.self && r.leader != from { // The coordinator may be lost to this site too.
			r.post(now, r.leader, &message{kind: knock})
		}
	case ruling:
		if from == r.leader {
			r.adopt(m)
			if m.asks && r.sampler.last != nil {
				r.report(now, &message{sample: r.sampler.last})
			}
		}
	case assignment:
		if from == r.leader && m.term == r.term && r.list != nil {
			r.list.assign(m.places, m.points)
			r.publish()
		}
	}
}

func (r *Router) adopt(m *message) {
	v := m.verdict
	switch {
	case v.method != listed || !v.joined.has(r.self):
		r.list = nil
	case r.list == nil || r.list.width != v.width:
		r.list = newListing(v.width, r.sampler.closed)
	case m.term != r.term:
		r.list.ledger, r.list.assigned = ledger{}, false
	}
	r.verdict, r.term, r.answerBy, r.tableBy = &v, m.term, time.Time{}, time.Time{}
	r.sampler.setPeriod(v.period)
	r.publish()
}

// Lost says that a member is unreachable, silent, restarted or finished. It is so until it sends a message.
func (r *Router) Lost(now time.Time, site string) {
	member, ok := r.other(site)
	if !ok || r.lost.has(member) {
		return
	}
	retry := &r.retries[member]
	if now.Sub(retry.at) > mostRetry { // Otherwise it has only just come back, and must stay away for longer.
		retry.after = leastRetry
	}
	retry.at, r.office.seats[member] = now.Add(retry.after), seat{}
	r.setLost(now, r.lost|only(member))
}

func (r *Router) setLost(now time.Time, lost set) {
	changed, leader := r.lost^lost, r.leader
	r.lost = lost
	r.publish()
	r.follow(now)
	// The coordinator must hear when a point is lost, and when a member that it was told of is back.
	if r.leader == leader && leader != r.self && r.verdict != nil && changed&(r.verdict.points()|r.missed) != 0 {
		r.report(now, &message{})
	}
}

// knock asks whether lost members are back, if this site has a use for them.
func (r *Router) knock(now time.Time) {
	for member := range r.lost.all() {
		useful := r.leader == r.self || r.members[member].Listens
		if retry := &r.retries[member]; useful && !now.Before(retry.at) {
			retry.after = min(2*retry.after, mostRetry)
			retry.at = now.Add(retry.after)
			r.post(now, member, &message{kind: knock})
		}
	}
}

// Tick does what is due, and returns when it must be called again, or zero. Any other call may change that.
func (r *Router) Tick(now time.Time) (due time.Time) {
	passed := func(at time.Time) bool { return !at.IsZero() && !now.Before(at) }
	if passed(r.office.decideBy) {
		r.lead(now)
	}
	if passed(r.answerBy) {
		r.Lost(now, r.members[r.leader].Site)
	}
	if passed(r.tableBy) && r.sampler.last == nil {
		r.giveUp("no keys have been seen yet")
	} else if passed(r.tableBy) {
		r.giveUp("no coordinator has answered")
	}
	for _, at := range [...]time.Time{r.office.decideBy, r.answerBy, r.tableBy} {
		if !at.IsZero() && (due.IsZero() || at.Before(due)) {
			due = at
		}
	}
	return due
}
