// Package pace decides which partials should cross a thin link before their pane closes, so that few
// are left when it does. It is pure: the caller gives the time.
package pace

import (
	"time"

	"github.com/headwater/headwater/internal/progress"
)

const (
	// The speed of a watermark is measured over a span that has at least so much time and so many moves,
	// once there are as many, and less than twice as much.
	spanTime  = 4 * time.Second
	spanMoves = 4
	// minSpan is the least time over which it is measured at all.
	minSpan = 200 * time.Millisecond
	// never is further ahead than anything that is planned for.
	never = 365 * 24 * time.Hour
)

// Clock estimates when a watermark will reach a time, from how it has moved. The zero value is ready.
type Clock struct {
	first, older, newer, last sighting
	moves                     int // Since newer.
}

// sighting is a watermark, and when it was first seen.
type sighting struct {
	at   time.Time
	mark progress.Time
}

// Observe takes the watermark as it stands.
func (c *Clock) Observe(now time.Time, mark progress.Time) {
	if mark == progress.Start || mark == progress.End || mark <= c.last.mark && !c.last.at.IsZero() {
		return
	}
	c.last = sighting{now, mark}
	if c.first.at.IsZero() {
		c.first = c.last
	}
	// A source often begins with the rows that waited for it, which say nothing of its pace.
	if now.Sub(c.first.at) < minSpan {
		c.older, c.newer = c.last, c.last
	} else if c.moves++; c.moves >= spanMoves && now.Sub(c.newer.at) >= spanTime {
		c.older, c.newer, c.moves = c.newer, c.last, 0
	}
}

// Known reports whether the watermark has moved for long enough to have a speed.
func (c *Clock) Known() bool { return c.last.at.Sub(c.older.at) >= minSpan }

// Span returns how long the watermark takes to cover some event time. Its speed must be known.
func (c *Clock) Span(micros int64) time.Duration {
	span := float64(micros) / float64(c.last.mark-c.older.mark) * float64(c.last.at.Sub(c.older.at))
	return time.Duration(max(-float64(never), min(span, float64(never))))
}

// Left returns the time until the watermark reaches end, which is negative if that is overdue.
func (c *Clock) Left(now time.Time, end progress.Time) time.Duration {
	return c.Span(end-c.last.mark) - now.Sub(c.last.at)
}

// Since returns how long the watermark has been at start or beyond, as far as it was seen.
func (c *Clock) Since(now time.Time, start progress.Time) time.Duration {
	return -c.Left(now, max(start, c.first.mark))
}
