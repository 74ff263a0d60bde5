package syntax

import (
	"slices"
	"strconv"
	"strings"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/progress"
)

// field is one number in the text of an interval.
type field struct {
	unit   string
	size   int64  // In months or in microseconds.
	before string // What parts it from the field before.
	sample string
}

// intervalFields returns the run of fields that holds unit: a range such as DAY TO MINUTE lies
// within one run. months says what their sizes count.
func intervalFields(unit string) (fields []field, months bool) {
	runs := [][]field{
		{{"YEAR", 12, "", "1"}, {"MONTH", 1, "-", "6"}},
		{{"QUARTER", 3, "", "1"}},
		{{"WEEK", 7 * progress.Day, "", "1"}},
		{
			{"DAY", progress.Day, "", "1"},
			{"HOUR", 3600 * progress.Second, " ", "12"},
			{"MINUTE", 60 * progress.Second, ":", "30"},
			{"SECOND", progress.Second, ":", "15"},
		},
		{{"MILLISECOND", progress.Millisecond, "", "500"}},
		{{"MICROSECOND", 1, "", "500"}},
	}
	for i, run := range runs {
		if first := indexOfUnit(run, unit); first >= 0 {
			return run[first:], i < 2
		}
	}
	return nil, false
}

func indexOfUnit(fields []field, unit string) int {
	unit = strings.TrimSuffix(unit, "S")
	return slices.IndexFunc(fields, func(f field) bool { return f.unit == unit })
}

// atInterval tells the keyword from a column named interval.
func (p *parser) atInterval() bool {
	next := p.ahead[1]
	if next.key == "-" || next.key == "+" {
		return p.at("INTERVAL") && p.ahead[2].kind == stringToken
	}
	return p.at("INTERVAL") && (next.kind == stringToken || next.kind == numberToken)
}

func (p *parser) interval() Expr {
	pos := p.pos()
	p.advance()
	negative := p.accept("-")
	p.accept("+")
	textPos := p.pos()
	text := p.advance().text

	fields, months := intervalFields(p.token().key)
	if fields == nil {
		p.expected("a unit of time", p.misspelt("the unit goes after the quotes, as in INTERVAL '5' MINUTE",
			"MILLISECOND", "SECOND", "MINUTE", "HOUR", "DAY", "WEEK", "MONTH", "YEAR"))
		return null(pos)
	}
	p.intervalUnit()
	last := 0
	if p.accept("TO") {
		if last = indexOfUnit(fields, p.token().key); last < 1 {
			p.expected("a smaller unit", "write a range such as DAY TO SECOND, HOUR TO MINUTE or YEAR TO MONTH")
			return null(pos)
		}
		p.intervalUnit()
	}
	fields = fields[:last+1]

	limit := batch.MaxTimestamp - batch.MinTimestamp
	if months {
		limit = 9999 * 12
	}
	n, ok := intervalValue(text, fields, limit)
	if !ok {
		p.fail(textPos, quote(text)+" is not a valid interval", intervalHint(fields))
	}
	if negative {
		n = -n
	}
	if months {
		return &Months{node{pos: pos}, n}
	}
	return literal(pos, batch.Value{Type: batch.Of(batch.Interval), Int: n})
}

// intervalUnit skips a unit and its precisions, which only limit the digits that Flink allows.
func (p *parser) intervalUnit() {
	p.advance()
	if p.at("(") {
		p.parenthesised(func() {
			p.list(func() { p.count("a precision", 0, maxPrecision) })
		})
	}
}

func intervalHint(fields []field) string {
	sample, units := fields[0].sample, fields[0].unit
	for _, f := range fields[1:] {
		sample += f.before + f.sample
		units = fields[0].unit + " TO " + f.unit
	}
	return "write it as in INTERVAL '" + sample + "' " + units + ", under 10,000 years; only seconds take a fraction, of up to 6 digits"
}

// intervalValue reads text as fields, whose sum must not pass limit.
func intervalValue(text string, fields []field, limit int64) (total int64, ok bool) {
	text, negative := strings.CutPrefix(strings.TrimSpace(text), "-")
	if !negative {
		text = strings.TrimPrefix(text, "+")
	}
	for i, f := range fields {
		most := limit / f.size
		if i > 0 {
			if text, ok = strings.CutPrefix(text, f.before); !ok {
				return 0, false
			}
			most = fields[i-1].size/f.size - 1
		}
		digits := span(text, isDigit)
		n, err := strconv.ParseInt(text[:digits], 10, 64)
		if err != nil || n > most {
			return 0, false
		}
		total, text = total+n*f.size, text[digits:]
	}
	if fraction, found := strings.CutPrefix(text, "."); found && fields[len(fields)-1].unit == "SECOND" {
		for scale := progress.Second / 10; scale > 0 && fraction != "" && isDigit(rune(fraction[0])); scale /= 10 {
			total, fraction = total+scale*int64(fraction[0]-'0'), fraction[1:]
		}
		text = strings.TrimLeft(fraction, "0")
	}
	if negative {
		total = -total
	}
	return total, text == ""
}
