package budget

import (
	"context"
	"fmt"
	"time"

	"github.com/headwater/headwater/internal/human"
	"github.com/headwater/headwater/internal/pause"
	"github.com/headwater/headwater/internal/topology"
)

const (
	// Of a budget, commandShare is kept for commands and reconnections, and up to maxIdleShare for heartbeats.
	commandShare = 0.02
	maxIdleShare = 0.88
	// What a priority that is paced leaves to higher ones, of the share of the hours that are to come.
	lowLeaves    = 0.9
	normalLeaves = 0.5
	// paceStep is the least part of the budget with which a paced priority goes on: five minutes' worth.
	paceStep = 1.0 / 288
)

// hold is why a priority's bulk waits.
type hold struct {
	paced bool    // If not, it waits for the next day.
	room  float64 // With which it goes on, if it is paced.
}

// Usage is how a meter stands.
type Usage struct {
	Spent  int64         // Today, by all the site's nodes.
	Spare  int64         // What the heartbeats of the rest of the day will leave.
	Left   time.Duration // Of the day.
	Renews time.Time
	// Exhausted says that all but the reserve is spent, or that what waits does not fit.
	Exhausted bool
}

// Usage returns how the meter, which must not be nil, stands.
func (m *Meter) Usage() Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	h, held := m.holds[topology.Normal]
	spare := m.room(topology.High) + commandShare*float64(m.config.DailyBudget)
	return Usage{m.total(), int64(spare), m.left(), m.Clock.Add(m.left()).Round(time.Second), held && !h.paced}
}

// Shortfall warns of a budget that an idle link would use up. It is "" for any other.
func Shortfall(a topology.Allowance, idleBytes int64) string {
	if a.DailyBudget == 0 || float64(idleBytes) <= maxIdleShare*float64(a.DailyBudget) {
		return ""
	}
	return fmt.Sprintf("a daily budget of %s cannot be kept for a whole day, as staying connected takes about %s; give it more than %s",
		human.Bytes(a.DailyBudget), human.Bytes(idleBytes), human.Bytes(int64(float64(idleBytes)/maxIdleShare)))
}

// SetTop tells the highest priority of the site's pipelines.
func (m *Meter) SetTop(p topology.Priority) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if p != m.top {
		m.top = p
		m.lift()
	}
}

// Holds reports whether the budget keeps a priority's bulk from leaving.
func (m *Meter) Holds(p topology.Priority) bool {
	if m == nil {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	_, held := m.holds[p]
	return held
}

// Why says why and how long Holds is true, or is "".
func (m *Meter) Why(p topology.Priority) string {
	if m == nil {
		return ""
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	h, held := m.holds[p]
	if !held {
		return ""
	}
	why, wait := "the daily budget of %s is spent down to its reserve", m.left()
	if h.paced {
		why = "priority " + p.String() + " has used its part of the daily budget of %s"
		wait = min(wait, time.Duration(min((h.room-m.room(p))/m.kept(p), 1)*float64(day)))
	}
	why = fmt.Sprintf(why, human.Bytes(m.config.DailyBudget))
	if !isSet(m.Clock) {
		return fmt.Sprintf("%s for the next %d h", why, wait/time.Hour+1)
	}
	return why + " until " + m.Clock.Add(wait+time.Minute-1).Format("15:04 UTC")
}

// Expect waits until the budget has room for a transfer, which would be wasted if it were held half way.
func (m *Meter) Expect(ctx context.Context, bytes int, p topology.Priority) error {
	for m != nil {
		m.mu.Lock()
		fits := m.fits(min(cost(bytes), int64(m.usable()/2)), p)
		m.mu.Unlock()
		if fits {
			break
		}
		if !pause.For(ctx, tickEvery) {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (m *Meter) total() int64 {
	total := m.Spent
	for _, spent := range m.Others {
		total += spent
	}
	return total
}

// idle returns the reserve for a whole day's heartbeats.
func (m *Meter) idle() float64 {
	links := max(m.links, 1) + len(m.site.nodes)
	return min(float64(m.config.IdleBytes)*float64(links), maxIdleShare*float64(m.config.DailyBudget))
}

// usable returns what bulk has of a whole day's budget.
func (m *Meter) usable() float64 { return (1-commandShare)*float64(m.config.DailyBudget) - m.idle() }

// kept returns what a priority must leave to higher ones as a day begins. That melts as it goes by.
func (m *Meter) kept(p topology.Priority) float64 {
	switch {
	case p == topology.Low:
		return lowLeaves * m.usable()
	case p < m.top:
		return normalLeaves * m.usable()
	}
	return 0
}

// room returns what a priority may spend now.
func (m *Meter) room(p topology.Priority) float64 {
	ahead := min(float64(m.left())/float64(day), 1)
	return (1-commandShare)*float64(m.config.DailyBudget) - ahead*(m.idle()+m.kept(p)) - float64(m.total())
}

// fits reports whether a priority has room for n bytes, and holds it if not.
func (m *Meter) fits(n int64, p topology.Priority) bool {
	if m.config.DailyBudget == 0 || p == topology.Control {
		return true
	}
	if h, held := m.holds[p]; held && !h.paced {
		return false
	} else if m.room(p) >= float64(n) {
		return !held
	}
	old, held := m.holds[p]
	h := hold{paced: m.room(topology.High) >= float64(n), room: max(float64(n), old.room, paceStep*m.usable())}
	if m.holds[p] = h; !held || h.paced != old.paced {
		m.news = true
		m.stir()
	}
	return false
}

func (m *Meter) checkBudget(n int64, p topology.Priority) (wait time.Duration) {
	switch {
	case m.config.DailyBudget == 0 || p == topology.Control:
	case !m.fits(n, p):
		return tickEvery
	case m.room(p) < float64(m.prepaid+n):
		return recheck
	case m.Spent+m.prepaid+n > m.stored && m.config.Path != "":
		m.wanted = max(m.wanted, m.Spent+m.prepaid+n)
		m.stir()
		return recheck
	}
	return 0
}

// review ends the holds that time has ended, and begins those that control's bytes have caused.
func (m *Meter) review() {
	for p := topology.Low; p <= topology.High; p++ {
		if h := m.holds[p]; h.paced && m.room(p) >= h.room {
			delete(m.holds, p)
			m.news = true
		}
		m.fits(cost(0), p)
	}
}

// lift ends all holds, as their reasons have changed.
func (m *Meter) lift() {
	clear(m.holds)
	m.review()
	m.news = true
	m.stir()
}
