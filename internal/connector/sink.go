package connector

import "github.com/headwater/headwater/internal/batch"

// Sink writes a table at one site. One goroutine at a time uses it, except for Sync.
type Sink interface {
	// Open starts afresh if state is nil. Otherwise state came from Checkpoint, and the sink takes
	// back what it wrote after that, if it can.
	Open(state []byte) error
	// Write may buffer, up to a limit of its own.
	Write(*batch.Batch) error
	// Flush makes all that was written visible to readers.
	Flush() error
	// Checkpoint flushes, and returns the state for Open. The state is not nil, and begins with a
	// format version unless it is empty.
	Checkpoint() ([]byte, error)
	// Sync makes durable all that the last Checkpoint covers. It runs beside Write and Flush, so that
	// results never wait for a disk, and returns before the next Checkpoint or Close.
	Sync() error
	// Close flushes, and releases what the sink holds.
	Close() error
}

// Holder is a sink that shows only rows that a checkpoint holds. Its Checkpoint puts them in the
// state, and its Open shows them if Commit had not. Showing them twice changes nothing, so a task
// that has lost its place to another node can do no harm.
type Holder interface {
	// Holding returns the bytes that await a Checkpoint. The task commits soon if there are any, and
	// before it finishes. It may be 1 with none written, once, to have it recorded that rows were shown.
	Holding() int
	// Commit shows what the last Checkpoint held, once that is durable. Like Sync, it runs beside
	// Write and returns before the next Checkpoint or Close.
	Commit() error
}
