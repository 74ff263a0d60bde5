package scalar

import (
	"encoding/binary"
	"time"

	"github.com/headwater/headwater/internal/batch"
)

const (
	microsPerSecond = 1_000_000
	secondsPerDay   = 86400
	dateLength      = len("2006-01-02")
	minuteLength    = len("2006-01-02 15:04")
)

// TimeParser reads timestamps. It remembers the last minute that it saw, as neighbouring rows
// mostly share one, so it is not safe for concurrent use.
type TimeParser struct {
	zone   *time.Location
	minute [2]uint64 // The text of the remembered minute.
	wall   int64     // Its start in seconds since the epoch, as if it were in UTC.
	offset int64     // The zone's offset in that minute, in seconds, if steady.
	steady bool
}

// NewTimeParser returns a parser that places text without an offset in zone. A nil zone is UTC.
func NewTimeParser(zone *time.Location) *TimeParser {
	if zone == nil {
		zone = time.UTC
	}
	p := &TimeParser{zone: zone}
	p.remember([]byte("1970-01-01 00:00"))
	return p
}

// Parse reads a date (2026-01-31), optionally followed by a space or T, a time (12:30, 12:30:59 or
// with up to nine digits of a second, which are cut to six) and an offset (Z, +01, +0100, +01:00).
//
// A local time that a change of the clocks skips or repeats takes the offset from before the
// change, as in java.time.
func (p *TimeParser) Parse(text []byte) (micros int64, ok bool) {
	if len(text) < minuteLength {
		return p.parseDate(text)
	}
	if minuteWords(text) != p.minute && !p.remember(text) {
		return 0, false
	}
	seconds, fraction, rest := p.wall, int64(0), text[minuteLength:]
	if len(rest) >= 3 && rest[0] == ':' {
		second := twoDigits(rest[1:])
		if second > 59 {
			return 0, false
		}
		seconds, rest = seconds+second, rest[3:]
		if len(rest) > 0 && rest[0] == '.' {
			n, end := digits(rest, 1, 0)
			if end == 1 || end > 10 {
				return 0, false
			}
			fraction, rest = int64(n*powersOfTen[10-end]/1000), rest[end:]
		}
	}
	offset := p.offset
	if len(rest) > 0 {
		if offset, ok = parseOffset(rest); !ok {
			return 0, false
		}
	} else if !p.steady {
		offset = p.offsetOfWall(seconds)
	}
	micros = (seconds-offset)*microsPerSecond + fraction
	if micros < batch.MinTimestamp || micros > batch.MaxTimestamp {
		return 0, false
	}
	return micros, true
}

func (p *TimeParser) parseDate(text []byte) (int64, bool) {
	if len(text) != dateLength {
		return 0, false
	}
	midnight := [minuteLength]byte([]byte("0000-00-00 00:00"))
	copy(midnight[:], text)
	return p.Parse(midnight[:])
}

func minuteWords(text []byte) [2]uint64 {
	return [2]uint64{binary.LittleEndian.Uint64(text), binary.LittleEndian.Uint64(text[8:])}
}

// remember reads the date, hour and minute that text starts with, and reports whether they exist.
func (p *TimeParser) remember(text []byte) bool {
	century, year, month, day := twoDigits(text), twoDigits(text[2:]), twoDigits(text[5:]), twoDigits(text[8:])
	hour, minute := twoDigits(text[11:]), twoDigits(text[14:])
	if text[4] != '-' || text[7] != '-' || text[13] != ':' || (text[10] != ' ' && text[10]|0x20 != 't') ||
		century > 99 || year > 99 || month < 1 || month > 12 || day < 1 || hour > 23 || minute > 59 {
		return false
	}
	date := time.Date(int(century*100+year), time.Month(month), int(day), int(hour), int(minute), 0, 0, time.UTC)
	if day > 28 && date.Day() != int(day) {
		return false
	}
	p.minute, p.wall, p.offset, p.steady = minuteWords(text), date.Unix(), 0, true
	if p.zone != time.UTC {
		p.offset = p.offsetOfWall(p.wall)
		p.steady = p.offset == p.offsetOfWall(p.wall+59)
	}
	return true
}

// offsetOfWall returns the offset that applies to a reading of the zone's clocks.
func (p *TimeParser) offsetOfWall(wall int64) int64 {
	before := p.offsetAt(wall - secondsPerDay)
	if after := p.offsetAt(wall - before); after != before && p.offsetAt(wall-after) == after {
		return after
	}
	return before
}

func (p *TimeParser) offsetAt(seconds int64) int64 {
	_, offset := time.Unix(seconds, 0).In(p.zone).Zone()
	return int64(offset)
}

// parseOffset reads Z, ±hh, ±hhmm or ±hh:mm as seconds. java.time's limit of 18 hours applies.
func parseOffset(text []byte) (int64, bool) {
	if len(text) == 1 {
		return 0, text[0]|0x20 == 'z'
	}
	negative, signed := sign(text)
	var minutes int64
	switch {
	case signed == 0:
		return 0, false
	case len(text) == len("+hhmm"), len(text) == len("+hh:mm") && text[3] == ':':
		minutes = twoDigits(text[len(text)-2:])
	case len(text) != len("+hh"):
		return 0, false
	}
	offset := twoDigits(text[1:])*3600 + minutes*60
	if minutes > 59 || offset > 18*3600 {
		return 0, false
	}
	if negative {
		return -offset, true
	}
	return offset, true
}

// twoDigits returns the number that text starts with, or 100 if that is not two digits.
func twoDigits(text []byte) int64 {
	ones, tens := text[1]-'0', text[0]-'0'
	if tens > 9 || ones > 9 {
		return 100
	}
	return int64(tens*10 + ones)
}
