package pace

import (
	"math"
	"time"
)

const (
	// rareCounts is the count of arrivals from which a key's own count is trusted as its rate.
	rareCounts = 8
	// priorKeys is how many keys it takes to outweigh that trust for a rarer one.
	priorKeys = 20
	// goneOdds is the odds that a key has stopped coming, before its silence is taken into account.
	goneOdds = 0.02
)

// Outlook is where a pane stands in time.
type Outlook struct {
	Elapsed time.Duration // Over which its rows have come.
	Watched time.Duration // For how long they have been told of at each step.
	Left    time.Duration // Until it closes. It is negative if that is overdue.
	Quiet   time.Duration // How long before the close its rows stop coming.
}

// Cache follows the keys of one open pane, which the caller numbers from 0. A key is dirty while some of
// its partials have not been sent, and to evict it is to send them: the cache model of Heintz, Chandra and
// Sitaraman, "Optimizing Grouped Aggregation in Geo-Distributed Streaming Analytics" (HPDC 2015). Where
// they size the cache by a blend of an eager and a lazy rule, this works out the latest start.
type Cache struct {
	entries []entry
	epoch   time.Time
}

type entry struct {
	arrivals uint32
	seen     float32 // When it last came, in seconds from the epoch.
	class    uint8
	dirty    bool
}

// Add takes partials that have come: their keys, and the rows behind each.
func (c *Cache) Add(now time.Time, keys, arrivals []uint32) {
	if c.epoch.IsZero() {
		c.epoch = now
	}
	seen := float32(now.Sub(c.epoch).Seconds())
	for i, key := range keys {
		for int(key) >= len(c.entries) {
			c.entries = append(c.entries, entry{})
		}
		e := &c.entries[key]
		e.arrivals, e.seen, e.dirty = e.arrivals+min(arrivals[i], math.MaxUint32-e.arrivals), seen, true
	}
}

// Len returns how many keys it has seen.
func (c *Cache) Len() int { return len(c.entries) }

// Dirty reports whether a key has partials that should stay for now.
func (c *Cache) Dirty(key uint32) bool { return c.entries[key].dirty }

// Void makes every key dirty again.
func (c *Cache) Void() {
	for i := range c.entries {
		c.entries[i].dirty = true
	}
}

// Decision is what one step of the schedule does.
type Decision struct {
	Evicted int           // How many keys are to be sent now.
	Wait    time.Duration // Until the next step.
	Lead    time.Duration // How long before the close it must see what comes, or 0 if all can wait.
}

// Evict chooses the keys to send now, which then are not dirty.
func (c *Cache) Evict(now time.Time, l Link, o Outlook) Decision {
	step := l.Step(o.Left)
	if o.Left <= 0 { // It may close at any moment, or much later.
		o.Left = step
	}
	dirty, clean, unseen := c.classify(now, l, o)
	waiting, open := dirty, max(o.Left-o.Quiet, 0).Seconds()
	for class := range waiting {
		waiting[class] += (clean[class] + unseen[class]) * -math.Expm1(-rateOf(class)*open)
	}
	need := l.need(&waiting, o.Left, o.Quiet)
	d := Decision{Wait: step, Lead: l.lead(need)}
	if spare := o.Left - need; spare > step/4 {
		d.Wait = max(min(step, spare), minStep)
		return d
	}
	quota := l.rate()*min(step, need).Seconds() - l.Backlog/l.UpdateBytes
	var take [len(mix{})]int
	for class, n := range dirty {
		if math.Exp(-rateOf(class)*open) >= minGain {
			take[class] = int(max(min(n, quota), 0))
			quota, d.Evicted = quota-float64(take[class]), d.Evicted+take[class]
		}
	}
	if float64(d.Evicted)*l.UpdateBytes < frameBytes {
		d.Evicted = 0
		return d
	}
	for i := range c.entries {
		if e := &c.entries[i]; e.dirty && take[e.class] > 0 {
			e.dirty = false
			take[e.class]--
		}
	}
	return d
}

// NextLead returns the lead for a pane like this one, which is complete.
func (c *Cache) NextLead(now time.Time, l Link, o Outlook) time.Duration {
	all, clean, _ := c.classify(now, l, o)
	for class, n := range clean {
		all[class] += n
	}
	return l.lead(l.need(&all, o.Elapsed, o.Quiet))
}

// classify gives each key the class of its rate, and counts the keys, among them those yet to come.
func (c *Cache) classify(now time.Time, l Link, o Outlook) (dirty, clean, unseen mix) {
	var seen [rareCounts + 1]float64 // How many keys have each count.
	for _, e := range c.entries {
		if e.arrivals <= rareCounts {
			seen[e.arrivals]++
		}
	}
	// Keys that have come c times will come as often as those with one more suggest (the Good-Turing
	// estimate). So keys that never come twice have no rate, and are free to send.
	var expected [rareCounts]float64
	for count := range expected {
		expected[count] = (float64(count+1)*seen[count+1] + priorKeys*float64(count)) / (seen[count] + priorKeys)
	}
	span, at, gone := max(o.Elapsed, minStep).Seconds(), now.Sub(c.epoch).Seconds(), 0.0
	watched, untold := o.Watched.Seconds(), 1.5*l.Step(o.Left).Seconds() // Other sites tell of arrivals a step late.
	for i := range c.entries {
		e := &c.entries[i]
		rate := float64(e.arrivals) / span
		if e.arrivals < rareCounts {
			rate = expected[e.arrivals] / span
		}
		if missed := rate * (min(at-float64(e.seen), watched) - untold); missed > 1 {
			odds := goneOdds * math.Exp(missed)
			if rate /= 1 + odds; odds > 1/goneOdds {
				gone++
			}
		}
		if e.class = classOf(rate); e.dirty {
			dirty[e.class]++
		} else {
			clean[e.class]++
		}
	}
	// The keys that have come once and twice tell of those that have not (Chao, Scandinavian Journal of
	// Statistics 1984). Together they come as often as the first did.
	if once := seen[1]; once > 1 {
		class := classOf(2 * (seen[2] + 1) / once / span)
		unseen[class] = once / span / rateOf(int(class))
	}
	unseen[0] += gone / span / rateOf(0) // Others will take the place of those that have stopped.
	return dirty, clean, unseen
}
