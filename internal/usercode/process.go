package usercode

import "github.com/headwater/headwater/internal/batch"

// Processor is an instance of code with a state for each key. The operator owns the keys, the timers
// and the order of calls. One goroutine at a time uses it.
//
// The error of a method that takes a Call fails the task. Code that only fails its row sets
// Call.Failure, and leaves the cell's own fields as they were.
type Processor interface {
	// Take decodes the given rows of one input, which ascend, or adds them to failed. They replace
	// the rows that it took of that input before.
	Take(side int, in []*batch.Column, rows []uint32, failed *batch.Failures)
	// Open returns an empty cell for the key that is the only row of key.
	Open(key []*batch.Column) (Cell, error)
	// Row calls the code with the i-th of the rows that Take has decoded.
	Row(c *Call, cell Cell, side, i int) error
	// Timer calls the code for a timer.
	Timer(c *Call, cell Cell) error
	// End is called for each key that has a state once the input has ended and all timers have fired.
	End(c *Call, cell Cell) error
}

// NewProcessor starts an instance.
type NewProcessor func(Instance) Processor

// Cell is one key and its state.
type Cell interface {
	// Empty reports whether the state is as Open made it.
	Empty() bool
	// Size estimates the bytes that it holds, in time that grows with them.
	Size() int
	// Save appends the state to dst.
	Save(dst []byte) ([]byte, error)
	// Load replaces the state with a saved one.
	Load(data []byte) error
}

// Call is what one call of a Processor is told, and what it has done.
type Call struct {
	Timed bool  // Whether the stream has event time.
	Time  int64 // In microseconds.
	// Out takes the rows that the code makes. It may hold MaxRows rows, and MaxBytes bytes.
	Out               *batch.Batch
	MaxRows, MaxBytes int

	Timers  []TimerChange // In the order in which they were made.
	Touched bool          // Whether the state may have changed, even if the call has failed.
	Failure string        // Why the call has failed. The operator then drops its rows and timers.
}

// The most that the code may emit for one row or timer, and for the timers that it sets in the past.
const (
	MaxCallRows  = 1 << 20
	MaxCallBytes = 256 << 20
)

// TimerChange sets or deletes a timer of the call's key.
type TimerChange struct {
	At     int64
	Delete bool
}
