package typed

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/rowtype"
	"github.com/headwater/headwater/internal/usercode"
)

// Call is what a function of Process may ask and do. It is valid until that function returns.
type Call[K, S, U any] struct {
	about    usercode.Instance
	where    string
	out      *rowtype.Type[U]
	hasTimer bool

	raw    *usercode.Call
	cell   *keyCell[K, S]
	before S // The state to go back to, once raw.Touched.
	one    [1]U
	misfit func(int, string)
	fatal  error // Fails the task.
}

func (c *Call[K, S, U]) run(raw *usercode.Call, at usercode.Cell, f func(*Call[K, S, U]) error) error {
	c.raw, c.cell = raw, at.(*keyCell[K, S])
	p := usercode.Try(c.where, func() {
		if err := f(c); err != nil {
			c.fail("%s", usercode.Brief(err.Error()))
		}
	})
	if p != nil && raw.Failure == "" {
		raw.Failure = p.Error()
	}
	if raw.Touched {
		if raw.Failure != "" {
			c.cell.state = c.before
		}
		var zero S
		c.before = zero
	}
	c.raw, c.cell = nil, nil
	return c.fatal
}

// fail rejects the call's row, unless something has already.
func (c *Call[K, S, U]) fail(format string, args ...any) {
	if c.raw.Failure == "" {
		c.raw.Failure = c.where + ": " + fmt.Sprintf(format, args...)
	}
}

// Instance says which of the operator's instances is called.
func (c *Call[K, S, U]) Instance() usercode.Instance { return c.about }

// Key returns the key of the row or timer.
func (c *Call[K, S, U]) Key() K { return c.cell.key }

// State returns the key's state, which is zero at first. A key whose state is zero and that has no
// timers takes no memory.
func (c *Call[K, S, U]) State() *S {
	if !c.raw.Touched {
		c.raw.Touched, c.before = true, c.cell.state
	}
	return &c.cell.state
}

// Clear makes the key's state zero. Its timers stay.
func (c *Call[K, S, U]) Clear() {
	clear(unsafe.Slice(c.State(), 1)) // An assignment may leave the padding, which Empty sees.
}

// Time returns the event time of the row or timer, or the zero time if the stream has none.
func (c *Call[K, S, U]) Time() time.Time { return c.timeOf(c.raw.Time) }

func (c *Call[K, S, U]) timeOf(micros int64) time.Time {
	if !c.raw.Timed {
		return time.Time{}
	}
	return time.UnixMicro(micros).UTC()
}

// Emit makes a row, of what value holds now.
func (c *Call[K, S, U]) Emit(value U) {
	out := c.raw.Out
	if out.Len >= c.raw.MaxRows || out.Size() >= c.raw.MaxBytes {
		c.fail("one row or timer may emit at most %d rows and %d MiB; spread them over timers", usercode.MaxCallRows, usercode.MaxCallBytes>>20)
		panic(errFull) // Or a loop that only emits would never end.
	}
	c.one[0] = value
	c.out.Append(out.Columns, c.one[:], c.misfit)
	out.Len++ // A call that leaves the columns short has failed, and its rows are dropped.
	clear(c.one[:])
}

var errFull = errors.New("too many rows were emitted")

// SetTimer has the function for timers called for this key once event time reaches at, which is
// rounded down to a microsecond. A key has at most one timer for each time.
func (c *Call[K, S, U]) SetTimer(at time.Time) {
	switch {
	case !c.raw.Timed:
		c.fail("it set a timer, but its stream has no event time; give the source the option EventTime")
	case !c.hasTimer:
		c.fail("it set a timer, but has no function for timers; pass one in place of nil")
	case !isTimestamp(at):
		c.fail("it set a timer in the year %d; a timer must be in the years 1 to 9999", at.UTC().Year())
	default:
		c.raw.Timers = append(c.raw.Timers, usercode.TimerChange{At: at.UnixMicro()})
	}
}

// DeleteTimer removes the key's timer at that time, if it has one.
func (c *Call[K, S, U]) DeleteTimer(at time.Time) {
	if isTimestamp(at) {
		c.raw.Timers = append(c.raw.Timers, usercode.TimerChange{At: at.UnixMicro(), Delete: true})
	}
}

func isTimestamp(t time.Time) bool {
	return t.Unix() >= batch.MinTimestamp/1e6 && t.Unix() <= batch.MaxTimestamp/1e6
}
