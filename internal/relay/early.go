package relay

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/keys"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/pace"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/route"
)

const (
	// countsOnly is the lead of a point whose link is thin, but whose keys come too often to be sent early.
	// It gets no instalments, only the arrivals behind each loan, to see if that changes.
	countsOnly = time.Microsecond
	// countFrom is the part of a link's room that an aggregate's state must reach before it counts arrivals.
	countFrom = 1.0 / 8
	// minRoundTrip is the least time for which a frame is taken to be on its way, rather than waiting.
	minRoundTrip = 100 * time.Millisecond
	// trustPanes is for how many panes a link's last known capacity holds. Only a full link is measured, and
	// a schedule keeps it from filling, so in the end it must let a pane find out again.
	trustPanes = 32
	// maxTransit bounds how much longer an origin on a thin link waits before it asks after its loans.
	maxTransit = maxPatience * 2 / 3
)

// unrouted is the table of a stream that must send before the routers have seen a pane.
var unrouted = &route.Table{Why: "no window has closed yet"}

// Feed is the aggregate that makes a stream's partials.
type Feed interface {
	operator.Spiller
	// Watermark is that of its input.
	Watermark() progress.Time
	// Size returns the bytes of its state, which are more than its partials take in frames.
	Size() int
}

// early sends a stream's partials before their pane closes, if the link could not carry them soon enough
// after. Each point works out a lead from the last pane, and tells its origins. From that long before
// the close they lend instalments at steps, and the point sends on the keys that its cache evicts. To find
// a link thin within a pane, an origin also lends one whenever its state has doubled past the link's room.
type early struct {
	feed    Feed // Nil unless the rows come as time passes.
	windows progress.Windows
	delay   int64
	clock   pace.Clock
	open    progress.Time // The pane that the feed is in.
	next    time.Time     // Of the next step.

	capacity   float64 // The gauge's last that was not 0.
	unmeasured int     // The panes since then.

	// As an origin.
	leads   map[string]time.Duration // By point, its own among them. None is 0.
	probeAt int                      // The size of state that calls for an instalment.
	spilled progress.Time            // The last pane of which it has taken one.

	// As a point.
	caches   map[progress.Time]*cache
	news     bool      // Whether shares have come since the last step.
	watching time.Time // Since when instalments of the pane have come at each step, or zero.
	plain    int64     // The partials that have taken the plain path.
	settled  int64     // Those, and the merged ones, at the last close.
	demand   float64   // The bytes of the last pane, or of this one if that is more.
	going    float64   // The bytes that it last sent early.
	goneBy   time.Time // When those should have left.

	pick func(key uint64) bool // If not nil, it takes the place of the schedule.
}

// cache is the keys of an open pane at a point.
type cache struct {
	pace.Cache
	keys *keys.Table
}

func newEarly() early {
	return early{leads: map[string]time.Duration{}, caches: map[progress.Time]*cache{}, spilled: progress.Start}
}

// Pace lets the stream send early. It is for a feed whose rows come as time passes, and whose watermark
// trails them by delay microseconds.
func (st *Stream) Pace(feed Feed, windows progress.Windows, delay int64) {
	st.early.feed, st.early.windows, st.early.delay = feed, windows, delay
	// A wait for the first decision would make one window late, to save on that one alone.
	if st.table == nil && st.station.Settings.Strategy == graph.Automatic {
		st.table = unrouted
	}
}

// SendEarly makes the stream lend what it has of open panes at each tick, and send on the keys that pick
// chooses by their numbers. Tests of the protocol use it in place of Pace.
func (st *Stream) SendEarly(pick func(key uint64) bool) { st.early.pick = pick }

// sendsEarly reports whether partials must go by way of a point, even if that is the site's own.
func (st *Stream) sendsEarly() bool {
	e := &st.early
	return e.pick != nil || st.cut < e.spilled || e.leads[st.station.Self] > 0
}

// hear takes a point's lead.
func (e *early) hear(point string, lead time.Duration) {
	if e.leads[point] = lead; lead <= 0 {
		delete(e.leads, point)
	}
}

// setLead tells the point's origins of its lead.
func (st *Stream) setLead(lead time.Duration) {
	self := st.station.Self
	if lead == 0 && st.early.leads[self] == 0 {
		return
	}
	st.early.hear(self, lead)
	for _, src := range st.point.sources {
		if src.site != self && !src.left {
			st.tell(src.site, note{kind: noteLead, count: uint64(lead.Microseconds())})
		}
	}
}

// wantedLead returns the longest lead of the points in use.
func (st *Stream) wantedLead() (lead time.Duration) {
	if len(st.early.leads) > 0 && st.table != nil {
		for _, site := range st.lanes() {
			lead = max(lead, st.early.leads[site])
		}
	}
	return lead
}

// follow makes a share of one pane fit to be sent early.
func (st *Stream) follow(sh *share, arrivals []uint32) {
	e := &st.early
	if e.feed == nil && e.pick == nil || sh.last <= st.peak {
		return
	}
	columns := sh.Columns[1 : 1+st.Keys]
	c := e.caches[sh.last]
	if c == nil {
		types := make([]batch.Type, len(columns))
		for i, column := range columns {
			types[i] = column.Type
		}
		c = &cache{keys: keys.NewTable(types)}
		e.caches[sh.last] = c
	}
	sh.keys, sh.sent = c.keys.Assign(nil, columns, batch.Sequence(nil, sh.Len)), make([]bool, sh.Len)
	c.Add(st.station.now, sh.keys, arrivals)
	e.news = true
}

// void says that what was sent early must be sent again.
func (e *early) void() {
	for _, c := range e.caches {
		c.Void()
	}
}

// closed works out the lead for the next pane, once those through a time have left for the receiver.
func (st *Stream) closed(through progress.Time) {
	e := &st.early
	c, sent := e.caches[through], e.plain+st.counts.Merged-e.settled
	maps.DeleteFunc(e.caches, func(pane progress.Time, _ *cache) bool { return pane <= through })
	e.settled, e.watching = e.settled+sent, time.Time{}
	if e.feed == nil || !e.clock.Known() || through == progress.End {
		return
	}
	if e.unmeasured++; e.unmeasured == trustPanes {
		e.capacity, e.probeAt = 0, 0
	}
	if c != nil {
		sent = int64(c.Len())
	}
	e.demand = float64(sent) * st.meter.updateBytes
	switch l := st.uplink(); {
	case e.demand <= l.Room():
		st.setLead(0)
	case c == nil:
		st.setLead(max(countsOnly, l.Lead(int(sent))))
	default:
		st.setLead(max(countsOnly, c.NextLead(st.station.now, l, st.outlook(through))))
	}
}

// uplink returns the stream's share of the link to the receiver, which goes by how much it sends.
func (st *Stream) uplink() pace.Link {
	s := st.station
	member, _ := s.member(s.Self)
	l := pace.Link{
		BytesPerSecond: cmp.Or(s.gauge.BytesPerSecond, st.early.capacity, float64(member.Uplink.BitsPerSecond)/8, math.MaxFloat32),
		UpdateBytes:    max(st.meter.updateBytes, 0.1), MaxStaleness: s.Settings.MaxStaleness,
	}
	// Repeats could spend a daily budget, and results would then be hours late rather than seconds.
	if s.gauge.Budgeted && !s.Settings.StalenessSet {
		l.MaxStaleness = math.MaxInt64
	}
	// A frame counts as unsent until all of it is known to have arrived, so the last step's may have left.
	roundTrip := max(2*member.Uplink.Latency, minRoundTrip)
	all, backlog := 0.0, float64(s.gauge.Unsent)-l.BytesPerSecond*roundTrip.Seconds()
	for _, other := range s.streams {
		if all += other.early.demand + 1; s.now.Sub(other.early.goneBy) < roundTrip {
			backlog -= other.early.going
		}
	}
	part := max((st.early.demand+1)/all, 1/float64(16*len(s.streams)))
	l.BytesPerSecond, l.Backlog = l.BytesPerSecond*part, max(backlog, 0)*part
	return l
}

func (st *Stream) outlook(pane progress.Time) pace.Outlook {
	e, now := &st.early, st.station.now
	start, _ := e.windows.PaneOf(pane - 1)
	o := pace.Outlook{
		Elapsed: min(e.clock.Since(now, start-e.delay), e.clock.Span(pane-start)), Left: e.clock.Left(now, pane),
		Quiet: e.clock.Span(e.delay) / 2, // Rows may be in order, or as late as the delay allows.
	}
	if !e.watching.IsZero() {
		o.Watched = now.Sub(e.watching)
	}
	return o
}

// schedule takes the next step, if that is due.
func (st *Stream) schedule() error {
	e, s := &st.early, st.station
	if len(e.caches) > 0 { // It has given up on those that are more than a pane behind.
		maps.DeleteFunc(e.caches, func(pane progress.Time, _ *cache) bool { return pane <= st.peak })
	}
	if e.pick != nil {
		return st.sendPicked()
	}
	if e.feed == nil {
		return nil
	}
	if s.gauge.BytesPerSecond > 0 {
		e.capacity, e.unmeasured = s.gauge.BytesPerSecond, 0
	}
	mark, l, size := e.feed.Watermark(), st.uplink(), e.feed.Size()
	e.clock.Observe(s.now, mark)
	lead := st.wantedLead()
	if lead > 0 || float64(size) > countFrom*l.Room() {
		e.feed.CountArrivals(true)
	}
	probe := size > e.probeAt && float64(size) > l.Room()
	if !probe && lead == 0 && !e.news && st.cut >= e.spilled || !e.clock.Known() || mark == progress.End || s.gauge.Down {
		return nil
	}
	_, pane := e.windows.PaneOf(mark)
	if pane != e.open {
		e.open, e.next = pane, s.now.Add(l.Step(0))
	}
	left := e.clock.Left(s.now, pane)
	near := lead > countsOnly && s.alarm.due(s.now, s.now.Add(left-lead))
	if (probe || near || e.news || len(e.caches) > 0 && e.caches[pane] == nil) && s.alarm.due(s.now, e.next) {
		if probe {
			e.probeAt = 2 * min(size, math.MaxInt/2)
		}
		return st.step(probe || near, near)
	}
	return st.lendSpilled()
}

// step lends an instalment of the open pane if it is to spill, and sends on what the cache evicts.
func (st *Stream) step(spill, near bool) error {
	e, s, open := &st.early, st.station, st.early.open
	if spill {
		if st.table == nil && st.cut == st.watermark {
			st.table = unrouted
		}
		before := e.spilled
		if e.spilled = open; st.plain() || !st.relaying() {
			e.spilled = before
		} else if err := e.feed.SpillThrough(open); err != nil {
			return err
		}
	}
	if err := st.lendSpilled(); err != nil {
		return err
	}
	pane := slices.Min(append(slices.Collect(maps.Keys(e.caches)), open))
	c, lead, wait := e.caches[pane], e.leads[s.Self], st.uplink().Step(0)
	if near {
		wait = st.uplink().Step(e.clock.Left(s.now, open))
	}
	// With no instalments, the loans of a closed pane are about to come.
	if e.news = false; c != nil && (pane == open || lead > countsOnly) {
		e.demand = max(e.demand, float64(c.Len())*st.meter.updateBytes)
		o := st.outlook(pane)
		if o.Left <= lead && e.watching.IsZero() {
			e.watching = s.now
		}
		d := c.Evict(s.now, st.uplink(), o)
		if wait = min(wait, d.Wait); d.Lead > lead*5/4 {
			st.setLead(d.Lead)
		}
		if d.Evicted > 0 {
			if err := st.point.sendEarly(pane, func(key uint32) bool { return !c.Dirty(key) }); err != nil {
				return err
			}
			wait, e.going, e.goneBy = d.Wait, float64(d.Evicted)*st.meter.updateBytes, s.now.Add(d.Wait)
		}
	}
	e.next = s.now.Add(wait)
	s.alarm.set(e.next)
	return nil
}

// lendSpilled lends the instalments that it has taken, once it knows where they go.
func (st *Stream) lendSpilled() error {
	if len(st.fresh) == 0 || st.table == nil {
		return nil
	}
	st.renewLeases()
	st.lendOpen()
	return st.deliver()
}

func (st *Stream) sendPicked() error {
	st.lendOpen()
	if err := st.deliver(); err != nil || len(st.early.caches) == 0 {
		return err
	}
	pane := slices.Min(slices.Collect(maps.Keys(st.early.caches)))
	return st.point.sendEarly(pane, func(key uint32) bool { return st.early.pick(uint64(key)) })
}

// transit returns how long its loans would take on its own link. A point is hardly late before that.
func (st *Stream) transit() time.Duration {
	return time.Duration(min(float64(st.held)/st.uplink().BytesPerSecond, maxTransit.Seconds()) * float64(time.Second))
}
