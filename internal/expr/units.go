package expr

import (
	"strings"

	"github.com/headwater/headwater/internal/diag"
)

// unit is a length of time, a field of a date, or both.
type unit struct {
	name string
	// A length is so many microseconds or so many months.
	micros, months int64
	// origin is where one such length starts: a wall-clock time, or a month counted from year 0.
	origin int64
	// field is what EXTRACT gives for a wall-clock time.
	field func(wall int64) int64
}

var units = []unit{
	{name: "MILLENNIUM", months: 12000, origin: 12, field: func(t int64) int64 { return (yearOf(t) + 999) / 1000 }},
	{name: "CENTURY", months: 1200, origin: 12, field: func(t int64) int64 { return (yearOf(t) + 99) / 100 }},
	{name: "DECADE", months: 120, field: func(t int64) int64 { return yearOf(t) / 10 }},
	{name: "YEAR", months: 12, field: yearOf},
	{name: "QUARTER", months: 3, field: quarterOf},
	{name: "MONTH", months: 1, field: monthOf},
	{name: "WEEK", micros: week, origin: 3 * day, field: isoWeekOf}, // 1970-01-04 is a Sunday.
	{name: "DAY", micros: day, field: dayOf},
	{name: "HOUR", micros: hour, field: hourOf},
	{name: "MINUTE", micros: minute, field: minuteOf},
	{name: "SECOND", micros: second, field: secondOf},
	{name: "MILLISECOND", micros: millisecond, field: func(t int64) int64 { return floorMod(t, second) / millisecond }},
	{name: "MICROSECOND", micros: 1, field: func(t int64) int64 { return floorMod(t, second) }},
	{name: "NANOSECOND", field: func(t int64) int64 { return floorMod(t, second) * 1000 }},
	{name: "DOY", field: dayOfYear},
	{name: "DOW", field: weekdayOf},
	{name: "ISODOW", field: isoWeekdayOf},
	{name: "ISOYEAR", field: func(t int64) int64 { return yearOf(thursdayOf(t)) }},
	{name: "EPOCH"}, // It belongs to the instant, not to the wall clock.
}

func parseField(name string) (*unit, error) {
	return findUnit(name, func(*unit) bool { return true })
}

func parseLength(name string) (*unit, error) {
	return findUnit(name, func(u *unit) bool { return u.micros != 0 || u.months != 0 })
}

func parseIntervalField(name string) (*unit, error) {
	return findUnit(name, func(u *unit) bool { return u.micros != 0 && u.micros <= day || u.field == nil })
}

func findUnit(name string, fits func(*unit) bool) (*unit, error) {
	var names []string
	for i := range units {
		if u := &units[i]; fits(u) {
			if strings.EqualFold(name, u.name) {
				return u, nil
			}
			names = append(names, u.name)
		}
	}
	return nil, errorf("%q is not a unit of time that can be used here", clip(name, maxValueBytes)).
		WithHint("%s", diag.Suggest(name, "units", names))
}

func yearOf(wall int64) int64 {
	y, _, _ := civil(floorDiv(wall, day))
	return y
}

func monthOf(wall int64) int64 {
	_, m, _ := civil(floorDiv(wall, day))
	return m
}

func dayOf(wall int64) int64 {
	_, _, d := civil(floorDiv(wall, day))
	return d
}

func quarterOf(wall int64) int64 { return (monthOf(wall) + 2) / 3 }
func dayOfYear(wall int64) int64 { return floorDiv(wall, day) - dayNumber(yearOf(wall), 1, 0) }
func hourOf(wall int64) int64    { return floorMod(wall, day) / hour }
func minuteOf(wall int64) int64  { return floorMod(wall, hour) / minute }
func secondOf(wall int64) int64  { return floorMod(wall, minute) / second }

// weekdayOf counts from 1 for Sunday, and isoWeekdayOf from 1 for Monday.
func weekdayOf(wall int64) int64    { return floorMod(wall+4*day, week)/day + 1 }
func isoWeekdayOf(wall int64) int64 { return weekdayOf(wall - day) }

// An ISO week belongs to the year of its Thursday.
func thursdayOf(wall int64) int64 { return wall + (4-isoWeekdayOf(wall))*day }
func isoWeekOf(wall int64) int64  { return (dayOfYear(thursdayOf(wall)) + 6) / 7 }

// monthNumber counts months from the start of year 0.
func monthNumber(wall int64) int64 {
	y, m, _ := civil(floorDiv(wall, day))
	return 12*y + m - 1
}

// monthStart is the inverse of monthNumber. It holds the month to a range that reaches beyond the
// timestamps, so that a result too far away is out of range rather than wrapped around.
func monthStart(month int64) int64 {
	month = min(max(month, -12), 12*10_002)
	return dayNumber(floorDiv(month, 12), floorMod(month, 12)+1, 1) * day
}

// addMonths keeps the day of the month, or takes the last day of a month that is too short.
func addMonths(wall, months int64) int64 {
	start := monthStart(monthNumber(wall) + months)
	days := min(dayOf(wall), daysInMonth(yearOf(start), monthOf(start)))
	return start + (days-1)*day + floorMod(wall, day)
}

// monthsBetween counts whole months. As in Flink, the time of day matters only going forwards.
func monthsBetween(from, to int64) int64 {
	if to < from {
		return -monthsBetween(to-floorMod(to, day), from)
	}
	months := monthNumber(to) - monthNumber(from)
	return months - bit(addMonths(from, months) > to)
}
