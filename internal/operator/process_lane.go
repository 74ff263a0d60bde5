package operator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/usercode"
)

const (
	// maxPastTimers bounds the timers in the past that one row or timer may lead to.
	maxPastTimers = 10_000
	// A lane pauses after so many calls or rows, so that its output moves on and its state is charged.
	maxLaneCalls = 4 * maxOutputRows
	maxLaneRows  = 8 * maxOutputRows
	maxLaneBytes = 4 * maxOutputBytes
)

// round is some work that all lanes finish before the next begins.
type round struct {
	rows    *batch.Batch  // Or nil.
	through progress.Time // The timers up to it fire,
	until   progress.Time // but none from here on.
}

// lane is one instance of a Process: its keys, and the calls that are theirs. While it works it only
// reads its Process.
type lane struct {
	*Process
	code usercode.Processor
	keyStore

	// What is left of the round.
	rows     []uint32
	failed   batch.Failures // Those of rows that cannot be decoded.
	taken    [2]int         // For each side, the decoded rows that are done.
	decoded  bool
	leftover []*keyed // The keys that await their last call.
	finished bool

	// What its calls have made, in order.
	made      *batch.Batch
	rowBytes  int // The mean size of its rows.
	outcomes  []outcome
	delivered int
	err       error

	// Scratch, kept between batches.
	call    usercode.Call
	before  int             // The rows that were made before the call in hand.
	past    []progress.Time // The timers that fire right after the call in hand.
	sides   [2][]uint32
	columns []*batch.Column
	key     *batch.Batch
}

// cause is the row or the timer that a call is for.
type cause struct {
	time progress.Time
	row  int    // In the round's rows, or -1.
	key  string // Unless it is a row.
}

// compare gives the order in which one lane would make all calls of a round.
func (a cause) compare(b cause) int {
	if a.row >= 0 && b.row >= 0 {
		return cmp.Compare(a.row, b.row)
	}
	return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.row, b.row), strings.Compare(a.key, b.key))
}

// outcome is a call that has made rows or has failed.
type outcome struct {
	cause
	from, to int    // In lane.made.
	failure  string // If it has failed.
	timerOf  string // The key, if it was not a row's own call that failed.
	isRow    bool
}

// work makes calls until the round is over or it is time to pause. All earlier outcomes are delivered.
func (l *lane) work() {
	l.made.Reset()
	clear(l.outcomes)
	l.outcomes, l.delivered = l.outcomes[:0], 0
	if !l.decoded {
		l.decode()
	}
	for calls, size := 0, 0; calls < maxLaneCalls && l.made.Len < maxLaneRows && size < maxLaneBytes && l.err == nil; calls++ {
		before := l.made.Len
		l.call.MaxRows, l.call.MaxBytes = before+usercode.MaxCallRows, size+usercode.MaxCallBytes
		if l.finished = !l.step(); l.finished {
			return
		}
		if l.made.Len > before {
			size = l.made.Size()
			l.rowBytes = size / l.made.Len
		}
	}
}

func (l *lane) decode() {
	l.decoded, l.taken, l.failed = true, [2]int{}, l.failed[:0]
	if len(l.rows) == 0 {
		return
	}
	l.sides[0], l.sides[1] = l.sides[0][:0], l.sides[1][:0]
	for _, row := range l.rows {
		side := l.sideOf(l.round.rows, int(row))
		l.sides[side] = append(l.sides[side], row)
	}
	for side, reads := range l.op.Reads {
		l.columns = appendColumns(l.columns[:0], l.round.rows, reads)
		l.code.Take(side, l.columns, l.sides[side], &l.failed)
	}
	slices.SortStableFunc(l.failed, func(a, b batch.Failure) int { return cmp.Compare(a.Row, b.Row) })
	l.failed = slices.CompactFunc(l.failed, func(a, b batch.Failure) bool { return a.Row == b.Row })
}

// due reports whether a timer is at or before a time.
func (l *lane) due(at progress.Time) bool {
	return len(l.queue) > 0 && l.queue[0].timers[0] <= min(at, l.round.until-1)
}

// step makes the next call of the round, and reports whether there was one.
func (l *lane) step() bool {
	through := l.round.through
	if len(l.rows) > 0 {
		through = min(through, l.timeOf(l.round.rows, int(l.rows[0])))
	}
	switch {
	case l.due(through):
		l.fire(l.queue[0])
	case len(l.rows) > 0:
		l.take(int(l.rows[0]))
		l.rows = l.rows[1:]
	case len(l.leftover) > 0:
		k := l.leftover[0]
		l.leftover = l.leftover[1:]
		at := cause{time: max(l.latest, l.watermark), row: -1, key: k.key}
		l.begin(at)
		l.finish(k, at, l.code.End(&l.call, k.cell), false)
	default:
		return false
	}
	return true
}

func (l *lane) fire(k *keyed) {
	at := cause{time: k.timers[0], row: -1, key: k.key}
	k.timers = k.timers[1:]
	l.begin(at)
	l.finish(k, at, l.code.Timer(&l.call, k.cell), false)
	l.follow(k, at, true)
}

func (l *lane) take(row int) {
	at := cause{time: l.timeOf(l.round.rows, row), row: row}
	if len(l.failed) > 0 && int(l.failed[0].Row) == row {
		l.outcomes = append(l.outcomes, outcome{cause: at, failure: l.failed[0].Reason, isRow: true})
		l.failed = l.failed[1:]
		return
	}
	side := l.sideOf(l.round.rows, row)
	l.taken[side]++
	k := l.byKey[string(l.packed.Text(row))]
	if k == nil {
		var err error
		if k, err = l.open(l.packed.Text(row)); err != nil {
			l.outcomes = append(l.outcomes, outcome{cause: at, failure: err.Error(), isRow: true})
			return
		}
	}
	l.begin(at)
	l.finish(k, at, l.code.Row(&l.call, k.cell, side, l.taken[side]-1), true)
	l.follow(k, at, len(l.call.Timers) > 0 || l.call.Touched)
}

// open returns a key that the store does not hold yet.
func (l *lane) open(key []byte) (*keyed, error) {
	if !unpackKey(l.key, key) {
		return nil, fmt.Errorf("%q is no key", key)
	}
	cell, err := l.code.Open(l.key.Columns)
	return &keyed{key: string(key), cell: cell, index: -1, queued: -1}, err
}

func (l *lane) begin(at cause) {
	c := &l.call
	c.Time, c.Timers, c.Touched, c.Failure = at.time, c.Timers[:0], false, ""
	l.before = l.made.Len
}

// finish carries out what the call in hand has done, or drops it.
func (l *lane) finish(k *keyed, at cause, err error, isRow bool) {
	c := &l.call
	if err != nil {
		l.err = err
		return
	}
	if c.Touched {
		k.touched()
	}
	if c.Failure != "" {
		for _, column := range l.made.Columns {
			column.Truncate(l.before)
		}
		l.made.Len = l.before
		l.outcomes = append(l.outcomes, outcome{cause: at, failure: c.Failure, timerOf: k.key, isRow: isRow})
		return
	}
	if l.made.Len > l.before {
		l.outcomes = append(l.outcomes, outcome{cause: at, from: l.before, to: l.made.Len})
	}
	now := at.time
	if at.row >= 0 && l.sorter == nil {
		now = l.watermark
	}
	// Or a timer that sets the next would never let the input end.
	last := l.round.through == progress.End && at.time > l.latest
	for _, change := range c.Timers {
		switch {
		case last && !change.Delete:
		case change.At <= now:
			l.past = changeTimers(l.past, change)
		default:
			k.timers = changeTimers(k.timers, change)
		}
	}
}

// follow fires the timers that a call has set in the past, and stores the key if it has changed.
func (l *lane) follow(k *keyed, at cause, changed bool) {
	for fired := 0; len(l.past) > 0 && l.err == nil; fired++ {
		if fired == maxPastTimers {
			l.outcomes = append(l.outcomes, outcome{cause: at, timerOf: k.key, failure: fmt.Sprintf(
				"%s has fired %d timers in a row that were set in the past; set each timer later than the call's Time",
				l.title(), maxPastTimers)})
			l.past = l.past[:0]
			break
		}
		l.past = l.past[1:]
		l.begin(at)
		l.finish(k, at, l.code.Timer(&l.call, k.cell), false)
	}
	if changed {
		l.settle(k)
	}
}
