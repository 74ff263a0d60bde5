package expr

import (
	"math"
	"time"
)

// Lengths of time, in microseconds.
const (
	millisecond int64 = 1000
	second            = 1000 * millisecond
	minute            = 60 * second
	hour              = 60 * minute
	day               = 24 * hour
	week              = 7 * day
)

// zone converts between instants and wall-clock times: what a clock in the zone shows, counted in
// microseconds as if it were UTC. It remembers the last span with one offset, as rows come in
// rough order of time.
type zone struct {
	location         *time.Location
	from, to, offset int64
}

func newZone(location *time.Location) zone {
	if location == nil {
		location = time.UTC
	}
	return zone{location: location}
}

func (z *zone) offsetAt(instant int64) int64 {
	if instant < z.from || instant >= z.to {
		z.look(instant)
	}
	return z.offset
}

func (z *zone) look(instant int64) {
	t := time.UnixMicro(instant).In(z.location)
	_, seconds := t.Zone()
	z.from, z.to, z.offset = math.MinInt64, math.MaxInt64, int64(seconds)*second
	from, to := t.ZoneBounds()
	if !from.IsZero() {
		z.from = from.UnixMicro()
	}
	if !to.IsZero() {
		z.to = to.UnixMicro()
	}
}

func (z *zone) wall(instant int64) int64 { return instant + z.offsetAt(instant) }

// instant is the inverse of wall. As in Java, a time that the clock shows twice is the earlier,
// and a time that it skips moves later by the length of the gap.
func (z *zone) instant(wall int64) int64 {
	before := z.offsetAt(wall - day)
	after := z.offsetAt(wall - before)
	if after != before && z.offsetAt(wall-after) == after {
		return wall - after
	}
	return wall - before
}

// The conversions between dates and day numbers count years from March, which puts the leap day
// last (Hinnant, "chrono-Compatible Low-Level Date Algorithms", 2013). They start one era before
// the year 0, so that every quantity is positive.
const (
	eraYears = 400
	eraDays  = 146097
	epochDay = 719468 + eraDays // 1970-01-01, counted from that start.
)

// dayNumber returns the days from 1970-01-01 to a date.
func dayNumber(y, m, d int64) int64 {
	if m < 3 {
		y, m = y-1, m+12
	}
	years := uint64(y + eraYears)
	return int64(365*years+years/4-years/100+years/400+(153*uint64(m-3)+2)/5) + d - 1 - epochDay
}

// civil is the inverse of dayNumber.
func civil(days int64) (y, m, d int64) {
	quarters := 4*uint64(days+epochDay) + 3
	century := quarters / eraDays
	quarters = quarters%eraDays | 3
	dayOfYear := quarters % 1461 / 4
	month := (5*dayOfYear + 2) / 153
	y, m, d = int64(100*century+quarters/1461)-eraYears, int64(month)+3, int64(dayOfYear-(153*month+2)/5)+1
	if m > 12 {
		return y + 1, m - 12, d
	}
	return y, m, d
}

func daysInMonth(y, m int64) int64 {
	if m != 2 {
		return 30 + (m+m/8)&1
	}
	return 28 + bit(y%4 == 0 && (y%100 != 0 || y%400 == 0))
}

// wallTime returns the wall-clock time with the given fields, if the calendar has one.
func wallTime(y, mo, d, h, mi, s int64) (int64, bool) {
	if y < 1 || y > 9999 || mo < 1 || mo > 12 || d < 1 || d > 28 && d > daysInMonth(y, mo) ||
		uint64(h) > 23 || uint64(mi) > 59 || uint64(s) > 59 {
		return 0, false
	}
	return dayNumber(y, mo, d)*day + h*hour + mi*minute + s*second, true
}

func abs(n int64) int64 { return max(n, -n) }

func floorDiv(n, by int64) int64 { return n/by + n%by>>63 }

func floorMod(n, by int64) int64 { return n - floorDiv(n, by)*by }

// pow10 returns ten to the power of n, which is from 0 to 18.
func pow10(n int) int64 { return int64(math.Pow10(n)) }
