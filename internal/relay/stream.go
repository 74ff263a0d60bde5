package relay

import (
	"slices"
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/route"
)

// Channel is a stream's way to the receiver. Rows and Advance are the plain path.
type Channel interface {
	operator.Operator
	// Message sends one for the ledger. arrived is when the row came that led to it.
	Message(data []byte, arrived time.Time) error
}

// StreamConfig describes a Stream.
type StreamConfig struct {
	ID     uint64       // The same at each member, and at the receiver.
	Schema batch.Schema // Of the partials: their pane, their keys, their states.
	Keys   int
	Pane   time.Duration
	Shared bool // Whether other members may have the same keys.
	Peaks  bool // Whether the receiver needs the last watermark before the end.
	Merger func() *operator.Merger
	Out    Channel
}

// Stream is one aggregate's partials on their way from a site. It takes them as an operator does.
type Stream struct {
	StreamConfig
	origin
	station *Station
	point   point
	router  *route.Router // Nil if it has no circle.
	table   *route.Table  // Nil while it is undecided.
	final   *route.Table  // That of its last partials, once the members that finish have changed table.
	local   []note        // Between its own origin and point.
	counts  Status
	meter   meter
	early   early

	keys   []int
	hashes []uint64
}

// alone is the table of a stream that shares nothing.
var alone = &route.Table{}

// AddStream must be called before the station is used.
func (s *Station) AddStream(c StreamConfig) *Stream {
	st := &Stream{StreamConfig: c, station: s, origin: newOrigin(), early: newEarly()}
	st.point = point{Stream: st, floor: progress.Start, flushed: progress.Start, delivered: progress.Start, leaving: progress.Start}
	for i := range c.Keys {
		st.keys = append(st.keys, 1+i)
	}
	if s.Send == nil || !c.Shared {
		st.table = alone
	} else {
		st.router = route.New(route.Config{
			Self: s.Self, Strategy: s.Settings.Strategy, MaxStaleness: s.Settings.MaxStaleness, Pane: c.Pane,
			Send: func(to string, message []byte) { st.tell(to, note{kind: noteRoute, data: message}) },
		})
	}
	s.streams = append(s.streams, st)
	return st
}

// tell sends a note. Those of an origin keep their order, behind the checkpoint that holds its loans.
func (st *Stream) tell(to string, n note) {
	n.stream = st.ID
	if to == st.station.Self {
		st.local = append(st.local, n)
	} else if p := st.station.peer(to); n.kind >= noteAsk {
		p.ready = append(p.ready, n)
	} else if !p.down {
		p.unsaved = append(p.unsaved, n)
	}
}

// mayAsk reports whether an interval has passed since a time and since the last question, which is then now.
func (st *Stream) mayAsk(interval time.Duration, since time.Time, last *time.Time) bool {
	s := st.station
	if !s.alarm.due(s.now, latest(since, *last).Add(interval)) {
		return false
	}
	*last = s.now
	s.alarm.set(s.now.Add(interval))
	return true
}

// ask sends a note that the member must answer, or be lost.
func (st *Stream) ask(site string, n note) {
	if st.tell(site, n); site != st.station.Self {
		st.station.expect(st.station.peer(site))
	}
}

func (st *Stream) take(from string, n note) error {
	switch n.kind {
	case noteRoute:
		if st.router != nil && st.router.Receive(st.station.now, from, n.data) != nil {
			st.router.Lost(st.station.now, from)
		}
	case noteBye:
		st.station.peer(from).down = true
		st.part(from)
		return st.recall(from, span{n.cover.through, progress.End})
	case noteBack:
		return st.recall(from, n.cover.span)
	case noteHolding, noteWaiting, noteLead:
		st.hear(from, n)
	default:
		st.point.take(from, n)
	}
	return nil
}

// reset starts afresh with a member, of whose letters some are lost.
func (st *Stream) reset(site string, gone bool) error {
	if gone {
		st.part(site)
	} else {
		st.point.forget(site)
	}
	return st.recall(site, always)
}

// part stops counting on a member, as a point and in routing.
func (st *Stream) part(site string) {
	st.point.forget(site)
	st.leases = slices.DeleteFunc(st.leases, func(l *lease) bool { return l.point == site })
	if st.router != nil {
		st.router.Lost(st.station.now, site)
	}
}

func (st *Stream) tick() error {
	s := st.station
	if st.router != nil {
		st.router.SetUplink(s.now, s.gauge.Down, s.gauge.BytesPerSecond)
		st.meter.report(st)
		s.alarm.set(st.router.Tick(s.now))
		st.adopt(st.router.Table())
	}
	for _, step := range []func() error{st.review, st.deliver, st.point.tick, st.deliver, st.schedule} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// adopt routes by a table from now on.
func (st *Stream) adopt(table *route.Table) {
	if s := st.station; s.listed && len(s.members) < 2 {
		table = alone
	}
	if table != nil && table != st.table {
		if st.cut == progress.End && st.final == nil {
			st.final = st.table
		}
		st.point.expect(table)
		st.table = table
	}
}

// deliver passes on the notes between its own origin and point.
func (st *Stream) deliver() error {
	for len(st.local) > 0 {
		n := st.local[0]
		st.local[0], st.local = note{}, st.local[1:]
		if err := st.take(st.station.Self, n); err != nil {
			return err
		}
	}
	return nil
}

func (st *Stream) hash(b *batch.Batch) []uint64 {
	st.hashes = operator.HashKeys(st.hashes, b, st.keys)
	return st.hashes
}
