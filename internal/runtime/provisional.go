package runtime

import (
	"cmp"
	"slices"
	"time"

	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
)

const (
	// revisionSpacing is the least time between two rounds of corrections that are not final, unless
	// the wait is shorter. Sites that return together then share one.
	revisionSpacing = time.Second
	// waitGrains is how many deadlines a wait is cut into, and so how late a window may be shown.
	waitGrains = 32
	// stretchesPerTick bounds the work between two turns of the inputs.
	stretchesPerTick = 32
	// shownShare is the part of a task's budget beyond which no more windows are shown: one in so many.
	shownShare = 4
)

// provisional shows the windows of an aggregate that have waited too long.
//
// A window's wait begins when the first site passes it. Once shown it is worked out again only when
// another site passes it, as only that changes what the sites that are not missing have given. So
// it is corrected at most about once for each site, however many frames it takes to catch up.
type provisional struct {
	out   *stamp
	draft *operator.Draft
	wait  time.Duration

	deadlines []deadline // Earliest first.
	// Of the windows that end by these times: their wait has begun, it is over, they have been shown.
	begun, overdue, shown progress.Time
	passed                progress.Time // By every site.

	stale        []stretch // Of shown windows, in order.
	nextRevision time.Time
	started      bool
}

// deadline is when the wait of the windows through some time is over.
type deadline struct {
	through progress.Time
	at      time.Time
}

// stretch is the windows that end after one time and by another.
type stretch struct{ after, through progress.Time }

func newProvisional(out *stamp, draft *operator.Draft) *provisional {
	return &provisional{
		out: out, draft: draft, wait: out.task.plan.Graph.Settings.MaxWait,
		begun: progress.Start, overdue: progress.Start, shown: progress.Start,
	}
}

func (p *provisional) tick(now time.Time) (time.Time, error) {
	p.watch(now)
	if !p.started {
		p.start()
	}
	if len(p.stale) == 0 && !now.Before(p.nextRevision) {
		p.findStale(now)
	}
	for range stretchesPerTick {
		var err error
		switch {
		case p.shown < p.overdue && p.hasRoom():
			p.shown, err = p.show(stretch{p.shown, p.overdue}, now)
		case len(p.stale) > 0:
			s := &p.stale[0]
			if s.after, err = p.show(*s, now); s.after == s.through {
				p.stale = p.stale[1:]
			}
		default:
			return p.due(now), nil
		}
		if err != nil {
			return now, err
		}
	}
	return now, nil
}

// start has all that a checkpoint holds worked out again, as the sites or the query may differ.
func (p *provisional) start() {
	for _, ledger := range p.out.ledgers {
		p.shown = max(p.shown, ledger.Last())
	}
	for _, s := range p.out.sites.all {
		s.revised = s.passed
	}
	p.stale, p.started = []stretch{{progress.Start, p.shown}}, true
}

// watch sees how far the sites have got, and begins and ends waits.
func (p *provisional) watch(now time.Time) {
	lead := p.begun
	p.passed = progress.End
	for _, s := range p.out.sites.all {
		was := s.passed
		if s.update(); s.passed != progress.End {
			lead = max(lead, s.passed)
		} else if was != progress.End { // It cannot be waiting for windows that come to have rows later.
			lead = max(lead, p.draft.LastEnd())
		}
		p.passed = min(p.passed, s.passed)
	}
	if lead > p.begun {
		p.begun = lead
		if n := len(p.deadlines); n > 0 && p.deadlines[n-1].at.Sub(now) >= p.wait {
			p.deadlines[n-1].through = lead
		} else {
			p.deadlines = append(p.deadlines, deadline{lead, now.Add(p.wait).Add(p.wait / waitGrains)})
		}
	}
	for len(p.deadlines) > 0 && (p.deadlines[0].through <= p.passed || !p.deadlines[0].at.After(now)) {
		p.overdue, p.deadlines = p.deadlines[0].through, p.deadlines[1:]
	}
}

// unrevised returns the shown windows that a site has passed since they took account of it.
func (p *provisional) unrevised(s *attendee) (stretch, bool) {
	found := stretch{max(s.revised, p.passed), min(s.passed, p.shown)}
	return found, found.after < found.through
}

func (p *provisional) findStale(now time.Time) {
	for _, s := range p.out.sites.all {
		if found, ok := p.unrevised(s); ok {
			p.stale, p.nextRevision = append(p.stale, found), now.Add(min(p.wait, revisionSpacing))
		}
		s.revised = s.passed
	}
	slices.SortFunc(p.stale, func(a, b stretch) int { return cmp.Compare(a.after, b.after) })
	covered := progress.Start
	for i, s := range p.stale {
		p.stale[i].after, covered = max(s.after, covered), max(covered, s.through)
	}
}

func (p *provisional) hasRoom() bool {
	t, size := p.out.task, 0
	for _, h := range t.waits.correctors {
		size += h.Size()
	}
	return size <= t.budget.Limit/shownShare
}

// show brings the first few windows of s up to date, and returns how far it got. Those few need no
// more panes than two windows have.
func (p *provisional) show(s stretch, now time.Time) (progress.Time, error) {
	after := max(s.after, p.passed)
	first := min(p.draft.NextEnd(after), p.out.firstShown(after))
	if first > s.through {
		return s.through, nil
	}
	windows, t := p.out.sites.windows, p.out.task
	through := min(s.through, first+windows.Size-windows.Slide)
	t.arrived, t.commits.behind, p.out.settled = now, true, first-1
	if err := p.draft.Emit(first-1, through); err != nil {
		return s.after, err
	}
	return through, p.out.settle(through)
}

// due returns when there will next be something to show, if no input comes.
func (p *provisional) due(now time.Time) (at time.Time) {
	if len(p.deadlines) > 0 {
		at = p.deadlines[0].at
	}
	for _, s := range p.out.sites.all {
		if _, ok := p.unrevised(s); ok && (at.IsZero() || p.nextRevision.Before(at)) {
			return cmp.Or(p.nextRevision, now)
		}
	}
	return at
}
