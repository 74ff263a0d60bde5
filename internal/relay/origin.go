package relay

import (
	"slices"
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/progress"
)

// origin is the part of a Stream that answers for the site's own partials.
type origin struct {
	watermark progress.Time // The operator's.
	peak      progress.Time // The one before the end.
	cut       progress.Time // All through it has been lent or sent.
	// plainThrough is the last pane of which partials have taken the plain path. The rest must too, or its
	// covers could overtake them.
	plainThrough progress.Time
	confirmed    progress.Time // By the last receipt.

	fresh       []*chunk // Not yet divided into lanes.
	instalments []instalment
	loans       []*loan // In the order of their spans.
	held        int     // The bytes of those three.
	archive     archive
	used        bool // Whether checkpoints must have it.

	leases    []*lease
	arrived   time.Time // Of the row that last moved the watermark.
	waiting   time.Time // Since when closed panes have had no table, or zero.
	round     time.Time // The last.
	receipted time.Time // When a receipt last came.
	assured   time.Time // That, or when a point last accounted for the oldest loans.
	chased    time.Time // When it last asked.
	restored  bool      // Whether it holds what an earlier life has.
	silent    bool      // Whether a round may do without a lane of its own.
	speaks    bool      // Whether none may.

	// After waiting in vain it lends nothing until a time, or a receipt through a pane.
	distrustUntil   time.Time
	distrustThrough progress.Time
}

// loan is one lane of some closed panes.
type loan struct {
	cover
	point  string
	pieces []*piece
	made   time.Time
}

// instalment is a piece of an open pane that a point has been sent.
type instalment struct {
	*piece
	point string
}

// lease is a point that counts on the origin.
type lease struct {
	point string
	told  progress.Time // It knows of all loans through this.
}

func newOrigin() origin {
	const start = progress.Start
	return origin{watermark: start, peak: start, cut: start, plainThrough: start, confirmed: start}
}

func (o *origin) empty() bool {
	return len(o.fresh)+len(o.instalments)+len(o.loans) == 0 && o.cut == o.watermark
}

// relaying reports whether partials should go by way of a point.
func (st *Stream) relaying() bool {
	s := st.station
	if s.closed || s.gauge.Down || s.now.Before(st.distrustUntil) {
		return false
	}
	if st.table == nil || st.sendsEarly() {
		return true
	}
	return slices.ContainsFunc(st.table.Points, func(site string) bool { return site != s.Self || len(st.table.Senders) > 0 })
}

func (st *Stream) plain() bool { return st.empty() && (st.cut < st.plainThrough || !st.relaying()) }

// Speak makes each later round use the stream's own channel, whose frames then say something new.
func (st *Stream) Speak() { st.speaks = true }

// Rows takes partials. arrivals has the rows behind each, or is nil.
func (st *Stream) Rows(b *batch.Batch, arrivals []uint32) error {
	if st.router != nil && st.table != alone && st.router.Wants() {
		st.router.Observe(panesOf(b), st.hash(b), arrivals)
	}
	if st.router != nil && st.table != alone || st.early.capacity > 0 {
		st.meter.add(st, b)
	}
	if !st.plain() && (b.Size() > maxBatchBytes || st.held+b.Size() > st.station.Limit) {
		st.distrust()
		if err := st.giveUp(); err != nil {
			return err
		}
		return st.sendPlain(b)
	}
	if st.plain() {
		return st.sendPlain(b)
	}
	st.hold(b, arrivals)
	return nil
}

func (st *Stream) sendPlain(b *batch.Batch) error {
	st.plainThrough = max(st.plainThrough, slices.Max(panesOf(b)))
	st.early.plain += int64(b.Len)
	return st.Out.Rows(b)
}

// Advance takes the watermark of the partials.
func (st *Stream) Advance(to progress.Time) error {
	if to <= st.watermark {
		return nil
	}
	plain := st.plain()
	st.peak, st.watermark, st.meter.closed, st.arrived = st.watermark, to, true, st.station.Arrived()
	if plain {
		st.cut = to
		st.closed(to)
		return st.announce(to)
	}
	st.touch()
	return nil
}

// announce sends a watermark the plain way. A receiver that is short of memory may read no further until the
// slower sites have reached it, so none of their earlier partials may follow it.
func (st *Stream) announce(to progress.Time) error {
	st.point.raise(to)
	return st.Out.Advance(to)
}

func (st *Stream) touch() { st.used, st.station.changed = true, true }

// review makes the next round if that is due, and gives up on loans that are in doubt.
func (st *Stream) review() error {
	s := st.station
	if st.restored || s.gauge.Down || st.overdue() {
		if err := st.giveUp(); err != nil {
			return err
		}
	}
	st.renewLeases()
	if st.cut < st.watermark && st.decided() {
		spacing := roundSpacing * time.Duration(1+len(st.loans)/loansPerSpacing)
		if st.watermark == progress.End || s.alarm.due(s.now, st.round.Add(spacing)) {
			if err := st.lendClosed(); err != nil {
				return err
			}
		}
	}
	for _, l := range st.leases {
		if l.told < st.cut {
			st.pass(l)
		}
	}
	st.chase()
	return nil
}

// decided reports whether there is a table, or the wait for one is over.
func (st *Stream) decided() bool {
	s := st.station
	if st.table != nil {
		return true
	}
	if st.waiting.IsZero() {
		st.waiting = s.now
	}
	if s.alarm.due(s.now, st.waiting.Add(maxUndecided)) {
		st.table = undecided
	}
	return st.table != nil
}

// overdue reports whether no receipt has come for long, and no point says why.
func (st *Stream) overdue() bool {
	s := st.station
	if len(st.loans) == 0 {
		return false
	}
	made := st.loans[0].made
	if !s.alarm.due(s.now, latest(st.assured, made).Add(maxPatience)) && !s.alarm.due(s.now, made.Add(maxLoanTime)) {
		return false
	}
	st.distrust()
	return true
}

func (st *Stream) distrust() {
	if len(st.loans) > 0 {
		st.distrustUntil, st.distrustThrough = st.station.now.Add(maxDistrust), st.cut
	}
}

// chase asks the points whose loans have no receipt, and those of the table that are down.
func (st *Stream) chase() {
	s := st.station
	if len(st.loans) > 0 && st.mayAsk(askAfter+st.transit(), latest(st.loans[0].made, st.receipted), &st.chased) {
		var asked []string
		for _, l := range st.loans {
			if !slices.Contains(asked, l.point) && s.reaches(l.point) {
				asked = append(asked, l.point)
				st.ask(l.point, dated(noteAsk, st.loans[0].through))
			}
		}
	}
	for _, p := range s.peers {
		if p.down && st.table != nil && st.watermark != progress.End && slices.Contains(st.table.Points, p.site) &&
			s.alarm.due(s.now, p.tried.Add(retryEvery)) {
			st.ask(p.site, dated(noteAsk, progress.Start))
			s.alarm.set(s.now.Add(retryEvery))
		}
	}
}

// renewLeases tells the points that it has begun or ceased to use.
func (st *Stream) renewLeases() {
	if st.table == nil {
		return
	}
	var points []string
	if st.relaying() {
		points = st.lanes()
	}
	st.leases = slices.DeleteFunc(st.leases, func(l *lease) bool {
		gone := !slices.Contains(points, l.point)
		if gone {
			st.tell(l.point, note{kind: noteLeave})
		}
		return gone
	})
	for _, site := range points {
		if st.lease(site) == nil {
			l := &lease{point: site}
			st.leases = append(st.leases, l)
			st.pass(l)
		}
	}
}

func (st *Stream) lease(site string) *lease {
	if i := slices.IndexFunc(st.leases, func(l *lease) bool { return l.point == site }); i >= 0 {
		return st.leases[i]
	}
	return nil
}

func (st *Stream) pass(l *lease) {
	l.told = st.cut
	st.tell(l.point, dated(notePass, st.cut))
}

// hear takes a point's note that moves no loan.
func (st *Stream) hear(from string, n note) {
	switch l := st.lease(from); {
	case n.kind == noteLead:
		st.early.hear(from, time.Duration(n.count)*time.Microsecond)
	case n.kind == noteHolding:
		if n.count == 1 {
			st.assured = st.station.now
		}
	case l != nil:
		st.pass(l)
	case st.table == nil:
		st.pass(&lease{point: from})
	default:
		st.tell(from, note{kind: noteLeave})
	}
}

func (st *Stream) takeReceipt(n note) error {
	switch through := n.cover.through; {
	case n.kind == noteRefusal:
		return st.resend(func(l *loan) bool { return l.tag == n.cover.tag && l.lane == n.cover.lane && l.meets(n.cover.span) })
	case n.kind == noteReceipt && through > st.confirmed:
		if st.confirmed, st.receipted, st.assured = through, st.station.now, st.station.now; through >= st.distrustThrough {
			st.distrustUntil = time.Time{}
		}
		st.drop(func(l *loan) bool { return l.through <= through })
	}
	return nil
}

// drop forgets some loans, and returns them.
func (st *Stream) drop(which func(*loan) bool) (dropped []*loan) {
	st.loans = slices.DeleteFunc(st.loans, func(l *loan) bool {
		if !which(l) {
			return false
		}
		dropped, st.held = append(dropped, l), st.held-sizeOf(l.pieces)
		st.touch()
		return true
	})
	return dropped
}

// recall sends the loans that a point does not hold.
func (st *Stream) recall(site string, over span) error {
	before := len(st.loans)
	err := st.resend(func(l *loan) bool { return l.point == site && l.meets(over) })
	if over == always && len(st.loans) < before { // It may hold some that were on their way.
		st.withdraw(site)
	}
	return err
}

func (st *Stream) withdraw(site string) {
	st.tell(site, note{kind: noteWithdraw})
	st.leases = slices.DeleteFunc(st.leases, func(l *lease) bool { return l.point == site })
}

// resend sends some loans through the stream's own channel, which cannot lose them.
func (st *Stream) resend(which func(*loan) bool) error {
	for _, l := range st.drop(which) {
		if err := st.sendLoan(l); err != nil {
			return err
		}
		for _, p := range l.pieces {
			st.counts.Resent += int64(p.rows)
		}
	}
	return nil
}

func (st *Stream) sendLoan(l *loan) error {
	for _, p := range l.pieces {
		if err := st.Out.Message(message{flags: flagResent, through: p.last, data: p.data}.encode(), st.arrived); err != nil {
			return err
		}
	}
	claim := message{flags: flagClaim | flagResent | flagOwn, pieces: uint64(len(l.pieces)), covers: []cover{l.cover}}
	return st.Out.Message(claim.encode(), st.arrived)
}

// giveUp sends all that it holds directly. The watermark that follows also gets a receiver going again
// that has lost frames.
func (st *Stream) giveUp() error {
	if st.restored = false; st.empty() {
		return nil
	}
	st.touch()
	for len(st.leases) > 0 {
		st.withdraw(st.leases[0].point)
	}
	if err := st.resend(func(*loan) bool { return true }); err != nil {
		return err
	}
	b := batch.New(st.Schema)
	for _, p := range st.instalments {
		if err := decode(b, p.data); err != nil {
			return err
		}
		if err := st.sendPlain(b); err != nil {
			return err
		}
	}
	for _, c := range st.fresh {
		if err := st.sendPlain(c.Batch); err != nil {
			return err
		}
	}
	st.instalments, st.fresh, st.held, st.cut = nil, nil, 0, st.watermark
	if err := st.announce(st.peak); err != nil {
		return err
	}
	return st.announce(st.watermark)
}

// settled returns the time through which it holds nothing.
func (st *Stream) settled() progress.Time {
	if len(st.loans) > 0 {
		return st.loans[0].from
	}
	return st.cut
}
