// Package human writes quantities for people to read.
package human

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Count writes n with its thousands set apart: 1,234,567.
func Count(n int64) string {
	text := strconv.FormatInt(n, 10)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Plural writes a count and its noun: "1 row", "2 rows".
func Plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Bytes writes a size in powers of 1,000, as networks are billed.
func Bytes(n int64) string {
	size, units := float64(n), []string{"B", "kB", "MB", "GB", "TB"}
	for size >= 999.5 && len(units) > 1 {
		size, units = size/1000, units[1:]
	}
	return Number(size) + " " + units[0]
}

// Rate writes bits a second.
func Rate(bits int64) string { return strings.TrimSuffix(Bytes(bits), "B") + "bit/s" }

// Millis writes a length of time that is given in milliseconds.
func Millis(ms float64) string {
	if ms >= 999.5 {
		return Number(ms/1000) + " s"
	}
	return Number(ms) + " ms"
}

// Number writes f with three significant digits, or all of its whole ones, and never an exponent.
func Number(f float64) string {
	if math.Abs(f) >= 100 {
		return Count(int64(math.Round(f)))
	}
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", f), 64) // It was just formatted.
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// Span writes a length of time in its one largest unit that it holds twice: "90 s", "5 min", "3 days".
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
	case d < 2*time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%d h", d/time.Hour)
	default:
		return Plural(int64(d/day), "day")
	}
}

// List writes the first `most` names, and counts the rest: "a, b and 3 more".
func List(names []string, most int) string {
	if len(names) > most {
		return strings.Join(names[:most], ", ") + " and " + Count(int64(len(names)-most)) + " more"
	}
	return strings.Join(names, ", ")
}
