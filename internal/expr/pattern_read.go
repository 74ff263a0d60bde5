package expr

import (
	"bytes"
	"strings"

	"github.com/headwater/headwater/internal/batch"
)

// parseReadablePattern refuses the fields that describe a date without helping to fix it.
func parseReadablePattern(text string) (pattern, error) {
	p, err := parsePattern(text)
	for _, item := range p {
		if strings.IndexByte("YwQe", item.letter) >= 0 {
			return nil, errorf("the field %q of a date pattern can be written but not read", string(item.letter)).
				WithHint("yyyy is the year, MM the month and dd the day")
		}
	}
	return p, err
}

// reading holds the fields of a time as they are read. Those that a pattern lacks are as at the
// start of 1970.
type reading struct {
	year, month, day, dayOfYear  int64
	hour, minute, second, micros int64
	weekday, halfDay, offset     int64
	hasOffset, twelveHours       bool
}

// read returns the instant that all of text spells.
func (p pattern) read(text []byte, z *zone) (instant int64, ok bool) {
	r := reading{year: 1970, month: 1, day: 1}
	for i, item := range p {
		var value int64
		switch {
		case item.letter == 0:
			text, ok = cutWord(text, item.text)
		case item.names() > 0:
			value, text, ok = item.readName(text)
		case item.isOffset():
			value, text, ok = readOffset(text)
		default:
			value, text, ok = item.readNumber(text, p[i+1:].leadingDigits())
		}
		if !ok || !r.set(item, value) {
			return 0, false
		}
	}
	wall, ok := r.wall()
	if instant = wall - r.offset; !r.hasOffset {
		instant = z.instant(wall)
	}
	return instant, ok && len(text) == 0 && instant >= batch.MinTimestamp && instant <= batch.MaxTimestamp
}

// leadingDigits returns the least digits that the numbers at the start of p take.
func (p pattern) leadingDigits() (digits int) {
	for _, item := range p {
		if item.letter == 0 || item.names() > 0 || item.isOffset() {
			break
		}
		digits += item.count
	}
	return digits
}

func cutWord(text []byte, word string) (rest []byte, ok bool) {
	if len(text) < len(word) || string(text[:len(word)]) != word {
		return text, false
	}
	return text[len(word):], true
}

func (item patternItem) readName(text []byte) (value int64, rest []byte, ok bool) {
	for value = item.names(); value > 0; value-- {
		if name := item.name(value); len(text) >= len(name) && bytes.EqualFold(text[:len(name)], []byte(name)) {
			return value, text[len(name):], true
		}
	}
	return 0, text, false
}

// readNumber leaves reserved digits for the fields that follow with nothing between.
func (item patternItem) readNumber(text []byte, reserved int) (value int64, rest []byte, ok bool) {
	most := item.count
	switch {
	case item.letter == 'D':
		most = 3
	case item.isYear() && item.count != 2:
		most = max(most, 4)
	case item.letter != 'S':
		most = 2
	}
	digits := 0
	for digits < min(len(text), most+reserved) && isDigit(text[digits]) {
		digits++
	}
	return readDigits(text, max(digits-reserved, item.count))
}

func readDigits(text []byte, count int) (value int64, rest []byte, ok bool) {
	if len(text) < count {
		return 0, text, false
	}
	for _, c := range text[:count] {
		if !isDigit(c) {
			return 0, text, false
		}
		value = 10*value + int64(c-'0')
	}
	return value, text[count:], true
}

// readOffset takes Z, +01, +0100 and +01:00 alike.
func readOffset(text []byte) (offset int64, rest []byte, ok bool) {
	if rest, ok = cutWord(text, "Z"); ok || len(text) == 0 || text[0] != '+' && text[0] != '-' {
		return 0, rest, ok
	}
	hours, rest, ok := readDigits(text[1:], 2)
	afterColon, _ := cutWord(rest, ":")
	minutes, afterMinutes, hasMinutes := readDigits(afterColon, 2)
	if hasMinutes {
		rest = afterMinutes
	}
	if offset = hours*hour + minutes*minute; text[0] == '-' {
		offset = -offset
	}
	return offset, rest, ok && hours <= 18 && minutes < 60
}

// set stores a field, and reports whether it is in range as far as wall does not check.
func (r *reading) set(item patternItem, value int64) bool {
	switch item.letter {
	case 'y', 'u':
		r.year = value + 2000*bit(item.count == 2)
	case 'M', 'L':
		r.month = value
	case 'd':
		r.day = value
		return value <= 31
	case 'D':
		r.dayOfYear = value
		return value > 0
	case 'E':
		r.weekday = value
	case 'a':
		r.halfDay = value
	case 'H':
		r.hour = value
	case 'k':
		r.hour = value % 24
		return value <= 24
	case 'h', 'K':
		r.hour, r.twelveHours = value%12, true
		return value <= 12
	case 'm':
		r.minute = value
	case 's':
		r.second = value
	case 'S':
		r.micros = value * pow10(9-item.count) / 1000
	case 'X', 'x', 'Z':
		r.offset, r.hasOffset = value, true
	}
	return true
}

// wall resolves the fields as Java does: a day up to 31 that its month lacks is the month's last,
// and 24:00 is the start of the next day.
func (r *reading) wall() (int64, bool) {
	if r.twelveHours && r.halfDay == 2 {
		r.hour += 12
	}
	date, ok := wallTime(r.year, r.month, min(r.day, daysInMonth(r.year, r.month)), 0, 0, 0)
	if ok && r.dayOfYear > 0 {
		date = dayNumber(r.year, 1, r.dayOfYear) * day
		ok = yearOf(date) == r.year
	}
	clock := r.hour*hour + r.minute*minute + r.second*second + r.micros
	return date + clock, ok && clock <= day && r.minute < 60 && r.second < 60 && (r.weekday == 0 || r.weekday == weekdayOf(date))
}
