package budget

import "time"

const (
	day = 24 * time.Hour
	// A clock that moves more than maxDrift apart from the time that has passed has jumped.
	maxDrift = time.Minute
	// shortestDay is how old a day must be to end at a midnight that the clock has passed before.
	shortestDay = 23 * time.Hour
	// settleTime is how long a machine without a battery may take to learn the time after it has started.
	settleTime = 10 * time.Minute
)

// calendar says when a day ends: when the clock runs through midnight, UTC. A jump of the clock ends
// none, unless it only shows that midnight came while nothing ran. While the clock is not set, a day is
// 24 hours of running.
type calendar struct {
	Clock time.Time     `json:"clock"` // As last read, without its monotonic part.
	Date  int64         `json:"date"`  // The latest that the clock has shown, in days since 1970.
	Age   time.Duration `json:"age"`   // Of the day, but for the time that nothing ran.

	unsettled time.Duration // How much longer a jump may make up for the time before the start.
}

func isSet(clock time.Time) bool { return clock.Year() >= 2020 }

func date(clock time.Time) int64 { return clock.Unix() / int64(day/time.Second) }

func sinceMidnight(clock time.Time) time.Duration { return clock.Sub(clock.Truncate(day)) }

// newCalendar returns one whose day is the clock's.
func newCalendar(clock time.Time) calendar {
	if !isSet(clock) {
		return calendar{Clock: clock}
	}
	return calendar{Clock: clock, Date: date(clock), Age: sinceMidnight(clock)}
}

// pass takes a reading of the clock after some time, and reports whether a new day has begun.
func (c *calendar) pass(clock time.Time, passed time.Duration) bool {
	c.Age += passed
	if isSet(c.Clock) {
		c.unsettled -= passed
	}
	return c.read(clock, (clock.Sub(c.Clock)-passed).Abs() < maxDrift)
}

// resume is pass after a restart. Only the clock can say how long that took.
func (c *calendar) resume(clock time.Time) bool {
	c.unsettled = settleTime
	return c.read(clock, true)
}

func (c *calendar) read(clock time.Time, trusted bool) (renewed bool) {
	if isSet(clock) {
		midnight := trusted && isSet(c.Clock) && date(clock) > date(c.Clock)
		renewed = midnight && (date(clock) > c.Date || c.Age >= shortestDay) ||
			c.unsettled > 0 && c.Date > 0 && date(clock) > c.Date || c.Age >= 2*day
		c.Date = max(c.Date, date(clock))
	} else {
		renewed = c.Age >= day
	}
	if c.Clock = clock; renewed {
		*c = newCalendar(clock)
	}
	return renewed
}

// left returns how long the day will last, if the clock does not jump.
func (c *calendar) left() time.Duration {
	if !isSet(c.Clock) {
		return day - c.Age
	}
	left := day - sinceMidnight(c.Clock)
	if date(c.Clock) < c.Date && c.Age+left < shortestDay {
		left += day
	}
	return left
}
