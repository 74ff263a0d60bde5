package headwater

import (
	"time"

	"github.com/headwater/headwater/internal/flow"
	"github.com/headwater/headwater/internal/rowtype"
	"github.com/headwater/headwater/internal/typed"
)

// Context is what a function of [Process] may ask and do, for a key K with state S and results U.
// It is valid until that function returns.
type Context[K comparable, S, U any] struct{ call *typed.Call[K, S, U] }

// Key returns the key of the row or timer.
func (c Context[K, S, U]) Key() K { return c.call.Key() }

// Time returns the event time of the row or timer, or the zero time if the stream has none.
func (c Context[K, S, U]) Time() time.Time { return c.call.Time() }

// State returns the key's state, which is zero at first. Change it in place.
func (c Context[K, S, U]) State() *S { return c.call.State() }

// Clear makes the key's state zero. A key with zero state and no timers takes no memory.
func (c Context[K, S, U]) Clear() { c.call.Clear() }

// Emit makes a row, whose event time is [Context.Time].
func (c Context[K, S, U]) Emit(row U) { c.call.Emit(row) }

// SetTimer has the function for timers called for this key when event time reaches at, before any
// row of that time. A key has at most one timer for each time.
//
// When the input ends, event time first runs on to the greatest watermark that any split upstream has
// shown, even by rows that were filtered out, or to this operator's last row if that is later. (Windows
// of time upstream move that watermark to the last instant of the first that is still open.) Then the
// remaining timers fire, and SetTimer does nothing in them. So a timer that sets itself again fires
// equally often, wherever and in whatever batches the pipeline runs.
func (c Context[K, S, U]) SetTimer(at time.Time) { c.call.SetTimer(at) }

// DeleteTimer removes the key's timer for that time, if it has one.
func (c Context[K, S, U]) DeleteTimer(at time.Time) { c.call.DeleteTimer(at) }

// Instance says where the function is running.
func (c Context[K, S, U]) Instance() Instance { return instanceOf(c.call.Instance()) }

// Process calls onRow for each row, and onTimer, which may be nil, for each timer. Each key has a
// state and timers of its own, which checkpoints hold.
//
// Rows come in the order of their event times, then of their splits' names and their positions, so
// each waits until the watermark has passed it. One that is behind its own split's watermark is
// late. Rows from a source without event time, or with the option [ArrivalOrder], come as they arrive.
//
// Unless it is in a local or regional [Task], it runs at the hub, and its input crosses the WAN.
//
// If a call fails or panics, its row is rejected, and what it emitted or did to timers is undone. So
// are its assignments to the state, but not those through a map, slice or pointer in it.
func Process[K comparable, T, S, U any](
	s Keyed[K, T], onRow func(c Context[K, S, U], row T) error, onTimer func(c Context[K, S, U]) error, options ...Option,
) Stream[U] {
	d := s.stream.declare(flow.Process, "process", caller(), takesForKeys|takesArrivalOrder, options)
	return process(d, s, (*rowtype.Type[T])(nil), onRow, nil, onTimer)
}

// Process2 is [Process] on two streams, whose rows share the state and timers of their keys.
func Process2[K comparable, A, B, S, U any](
	a Keyed[K, A], b Keyed[K, B],
	onA func(c Context[K, S, U], row A) error, onB func(c Context[K, S, U], row B) error, onTimer func(c Context[K, S, U]) error,
	options ...Option,
) Stream[U] {
	d := a.stream.origin.pipeline.declare(flow.Process, "process", caller(), takesForKeys|takesArrivalOrder, options, a.stream.origin, b.stream.origin)
	var rows *rowtype.Type[B]
	if d.sound(onB) {
		rows = b.stream.rows()
	}
	return process(d, a, rows, onA, onB, onTimer)
}

func process[K comparable, A, B, S, U any](
	d *declaration, a Keyed[K, A], b *rowtype.Type[B],
	onA func(Context[K, S, U], A) error, onB func(Context[K, S, U], B) error, onTimer func(Context[K, S, U]) error,
) Stream[U] {
	out := rowsOf[U](d)
	if !d.sound(onA) {
		return finish(d, out)
	}
	var timer func(*typed.Call[K, S, U]) error
	if onTimer != nil {
		timer = func(call *typed.Call[K, S, U]) error { return onTimer(Context[K, S, U]{call}) }
	}
	var err error
	d.Code.Processor, d.Shape, err = typed.Process(a.keys, a.stream.rows(), b, out, inContext(onA), inContext(onB), timer)
	d.check(err)
	return finish(d, out)
}

func inContext[K comparable, T, S, U any](onRow func(Context[K, S, U], T) error) func(*typed.Call[K, S, U], T) error {
	if onRow == nil {
		return nil
	}
	return func(call *typed.Call[K, S, U], row T) error { return onRow(Context[K, S, U]{call}, row) }
}
