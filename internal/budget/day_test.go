package budget

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Each step runs for a time, sets the clock, or starts again with a clock. One that ends in ! begins a day.
func TestWhenADayBegins(t *testing.T) {
	for name, steps := range map[string]string{
		"at midnight":                  "2030-01-01T22, 1h, 90m!, 23h, 1h!",
		"not at a restart":             "2030-01-01T02, start 2030-01-01T23, 30m, 1h!",
		"while nothing ran":            "2030-01-01T22, start 2030-01-02T01!, start 2030-01-02T02",
		"not at a jump ahead":          "2030-01-01T12, set 2030-01-05T12, start 2030-01-05T13, 10h, 2h!",
		"not twice at one midnight":    "2030-01-01T23, 2h!, set 2030-01-01T23, 2h, 22h, 2h!",
		"after a wild jump is mended":  "2030-01-01T12, set 2099-01-01T12, set 2030-01-01T12, 13h!, 24h!",
		"after 24 hours with no clock": "1970-01-01T00, 20h, start 1970-01-01T00, 3h, 2h!, 22h, 2h!",
		"not when the clock is set":    "1970-01-01T00, 1h, set 2030-01-01T20, 3h, 2h!",
		"when it is set after a night": "2030-01-01T18, start 1970-01-01T00, 1h, set 2030-01-02T08!, set 2030-01-03T08",
		"or set forward at the start":  "2030-01-01T18, start 2030-01-01T18, 1m, set 2030-01-02T08!",
		"but not later":                "2030-01-01T18, start 2030-01-01T18, 1h, set 2030-01-02T08",
		"if it always jumps midnight":  "2030-01-01T00, 20h, set 2030-01-02T01, 20h, set 2030-01-03T01, 9h!",
	} {
		t.Run(name, func(t *testing.T) {
			at := func(text string) time.Time {
				clock, err := time.Parse("2006-01-02T15", text)
				require.NoError(t, err)
				return clock
			}
			first, rest, _ := strings.Cut(steps, ", ")
			c := newCalendar(at(first))
			for step := range strings.SplitSeq(rest, ", ") {
				text, want := strings.CutSuffix(step, "!")
				renewed := false
				switch verb, clock, _ := strings.Cut(text, " "); verb {
				case "start":
					renewed = c.resume(at(clock))
				case "set":
					renewed = c.pass(at(clock), 0)
				default:
					d, err := time.ParseDuration(verb)
					require.NoError(t, err)
					require.Equal(t, want, c.left() <= d || c.Age+d >= 2*day, "foretelling %s", step)
					for range d / time.Minute {
						renewed = c.pass(c.Clock.Add(time.Minute), time.Minute) || renewed
					}
				}
				require.Equal(t, want, renewed, step)
			}
		})
	}
}
