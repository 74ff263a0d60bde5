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
