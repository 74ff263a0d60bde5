// Package budget holds links to a rate cap and a daily budget of bytes.
//
// A Meter counts every byte of the connections that it wraps, and delays none of them. Instead, bulk
// asks it before it is sent. So control traffic never waits, and bulk gives way to it.
package budget

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/pause"
	"github.com/headwater/headwater/internal/topology"
)

const (
	// burstTime is how much of its cap an idle link saves up.
	burstTime = 100 * time.Millisecond
	// creditBytes is how far control may run ahead of the cap.
	creditBytes = 16 << 10
	// recheck is how soon bulk asks again when others' bytes are on their way, or the ledger is being written.
	recheck   = 5 * time.Millisecond
	tickEvery = time.Second
)

// Config describes a Meter.
type Config struct {
	topology.Allowance
	// Path is the file that keeps the day's spending, or "".
	Path string
	// IdleBytes is what an idle link costs in a day.
	IdleBytes int64
	// Packets adds an estimate of TCP/IP's own bytes.
	Packets bool
	Warn    func(string)     // May be nil.
	Clock   func() time.Time // Nil is the system's.
}

// Meter is one allowance, which any number of links may share. It is safe for concurrent use. A nil
// Meter is no limit.
type Meter struct {
	config   Config
	watchers pause.Watchers
	stirred  chan struct{}
	close    func()

	mu sync.Mutex
	ledger
	ticked time.Time
	links  int
	// promised is the bytes of the bulk that is on its way, and prepaid those of them that no
	// connection has counted yet.
	promised, prepaid int64

	balance float64 // Bulk waits while it is negative.
	filled  time.Time
	rate    float64 // This node's part of the cap, in bytes a second.

	top   topology.Priority
	holds map[topology.Priority]hold
	news  bool // The watchers are to be woken.

	counted int64 // Since Open.
	stored  int64 // What the file and the other nodes have as Spent. Bulk stays below it.
	wanted  int64 // What bulk is waiting for stored to reach.
	site    site
}

// Open returns a meter with the spending that an earlier one has left, or nil if c has no limit.
func Open(c Config) *Meter {
	if c.Allowance == (topology.Allowance{}) {
		return nil
	}
	if c.Clock == nil {
		c.Clock = time.Now
	}
	if c.Warn == nil {
		c.Warn = func(string) {}
	}
	m := &Meter{
		config: c, stirred: make(chan struct{}, 1), ticked: time.Now(), filled: time.Now(),
		rate: float64(c.RateCap) / 8, holds: map[topology.Priority]hold{},
	}
	m.load()
	m.review()
	ctx, cancel := context.WithCancel(context.Background())
	var keeping sync.WaitGroup
	keeping.Go(func() { m.keep(ctx) })
	m.close = func() {
		cancel()
		keeping.Wait()
	}
	return m
}

// Close stores what has been spent. Close the links first.
func (m *Meter) Close() {
	if m != nil {
		m.close()
	}
}

// Allowance returns the limits.
func (m *Meter) Allowance() topology.Allowance {
	if m == nil {
		return topology.Allowance{}
	}
	return m.config.Allowance
}

// Watch calls wake, which must not block, whenever a hold begins or ends, until stop is called.
func (m *Meter) Watch(wake func()) (stop func()) {
	if m == nil {
		return func() {}
	}
	return m.watchers.Add(wake)
}

// AddLinks says that so many more links, or fewer, need a reserve.
func (m *Meter) AddLinks(n int) {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.links += n
	}
}

// PieceBytes returns the most that should be taken at once.
func (m *Meter) PieceBytes() int {
	const least, most = 4 << 10, 1 << 20
	a, piece := m.Allowance(), int64(most)
	if a.RateCap > 0 {
		piece = max(a.RateCap/8/4, least)
	}
	if a.DailyBudget > 0 {
		piece = min(piece, a.DailyBudget/100)
	}
	return int(min(piece, most))
}

// cost is more than a request with so much data and its reply take on the wire.
func cost(bytes int) int64 { return int64(bytes + bytes/8 + 400) }

// Take lets a request with so much data go, and returns what to call when it has been answered.
// Otherwise done is nil, and wait says when to ask again.
func (m *Meter) Take(bytes int, p topology.Priority) (done func(), wait time.Duration) {
	if m == nil {
		return func() {}, 0
	}
	n := cost(bytes)
	m.mu.Lock()
	defer m.mu.Unlock()
	if wait := m.checkBudget(n, p); wait > 0 {
		return nil, wait
	}
	if wait := m.checkCap(p); wait > 0 {
		return nil, wait
	}
	m.promised, m.prepaid, m.balance = m.promised+n, m.prepaid+n, m.balance-float64(n)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.promised -= n
		refund := max(m.prepaid-m.promised, 0)
		m.prepaid, m.balance = m.prepaid-refund, m.balance+float64(refund)
	}, 0
}

// Await is Take, again and again until it works or ctx ends.
func (m *Meter) Await(ctx context.Context, bytes int, p topology.Priority) (done func(), err error) {
	for {
		done, wait := m.Take(bytes, p)
		if done != nil {
			return done, nil
		}
		if !pause.For(ctx, wait) {
			return nil, context.Cause(ctx)
		}
	}
}

// checkCap is a token bucket that may go into debt.
func (m *Meter) checkCap(p topology.Priority) (wait time.Duration) {
	if m.rate == 0 {
		return 0
	}
	debt := -m.fill()
	if p == topology.Control {
		debt -= creditBytes
	}
	if debt <= 0 {
		return 0
	}
	m.site.pressed = true
	// A refund may come meanwhile. The jitter lets the links that share a cap take turns.
	return min(time.Duration(debt/m.rate*float64(time.Second)), tickEvery) + rand.N(time.Millisecond) + 1
}

func (m *Meter) fill() (balance float64) {
	now := time.Now()
	m.balance, m.filled = min(m.balance+m.rate*now.Sub(m.filled).Seconds(), m.rate*burstTime.Seconds()), now
	return m.balance
}

// count takes bytes that a connection has carried.
func (m *Meter) count(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	covered := min(bytes, m.prepaid)
	m.balance = m.fill() - float64(bytes-covered)
	m.prepaid, m.Spent, m.counted = m.prepaid-covered, m.Spent+bytes, m.counted+bytes
	if m.behind() {
		m.stir()
	}
}

func (m *Meter) stir() {
	select {
	case m.stirred <- struct{}{}:
	default:
	}
}

// keep follows the clock, writes the ledger and wakes the watchers, until ctx ends.
func (m *Meter) keep(ctx context.Context) {
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	for w := (writer{Meter: m}); ; {
		select {
		case <-ticker.C:
			m.tick()
		case <-m.stirred:
		case <-ctx.Done():
			m.tick()
			w.write(true)
			return
		}
		w.write(false)
		m.mu.Lock()
		news := m.news
		m.news = false
		m.mu.Unlock()
		if news {
			m.watchers.Wake()
		}
	}
}

func (m *Meter) tick() {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if m.pass(m.clock(), now.Sub(m.ticked)) {
		m.Spent, m.Others, m.stored, m.wanted = 0, nil, 0, 0
		m.lift()
	}
	m.shareCap(now.Sub(m.ticked))
	m.ticked = now
	m.review()
}

func (m *Meter) clock() time.Time { return m.config.Clock().UTC().Round(0) }
