package child

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"

	"golang.org/x/time/rate"
)

const (
	// The log takes so many lines of a child at once, and then so many in a second.
	burstLines     = 200
	linesPerSecond = 20
	maxLineBytes   = 1 << 10 // The rest of a line is left out.
	// lastLines is how many lines of standard error explain a child's end.
	lastLines = 30
)

func newLineLimit() *rate.Limiter { return rate.NewLimiter(linesPerSecond, burstLines) }

// output logs the lines of one of a child's streams, and never makes it wait.
type output struct {
	log   *slog.Logger
	level slog.Level
	limit *rate.Limiter

	line    []byte
	omitted int
	last    []string
	crashed bool // Whether last starts with the report of a crash, whose start says the most.
}

func (o *output) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		part, after, whole := bytes.Cut(rest, []byte{'\n'})
		o.line, rest = append(o.line, part[:min(len(part), maxLineBytes-len(o.line))]...), after
		if whole {
			o.endLine()
		}
	}
	return len(data), nil
}

func (o *output) endLine() {
	line := strings.TrimRight(string(o.line), " \r")
	if o.line = o.line[:0]; line == "" {
		return
	}
	o.remember(line)
	if !o.limit.Allow() {
		o.omitted++
		return
	}
	o.ownUp()
	o.log.Log(context.Background(), o.level, line)
}

func (o *output) remember(line string) {
	if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
		o.last, o.crashed = nil, true
	}
	if len(o.last) == lastLines {
		if o.crashed {
			return
		}
		o.last = o.last[1:]
	}
	o.last = append(o.last, line)
}

func (o *output) ownUp() {
	if o.omitted > 0 {
		o.log.Warn(fmt.Sprintf("%d lines of the program's output are left out, as the log takes %d a second", o.omitted, linesPerSecond))
		o.omitted = 0
	}
}

// flush follows the last Write.
func (o *output) flush() {
	o.endLine()
	o.ownUp()
}

// lastWords returns text to follow a sentence: the reason for a crash, and then lines of their own.
func (o *output) lastWords() string {
	switch text := strings.Join(o.last, "\n"); {
	case text == "":
		return ""
	case o.crashed:
		return ": " + text
	default:
		return ", after these lines:\n" + text
	}
}
