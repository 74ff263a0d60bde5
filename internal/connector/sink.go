package connector

import "github.com/headwater/headwater/internal/batch"

// Sink writes a table at one site. One goroutine at a time uses it.
type Sink interface {
	// Open starts afresh if state is nil. Otherwise state came from Checkpoint, and the sink takes
	// back what it wrote after that, if it can.
	Open(state []byte) error
	// Write may buffer, up to a limit of its own.
	Write(*batch.Batch) error
	// Flush makes all that was written visible to readers.
	Flush() error
	// Checkpoint makes all that was written durable, and returns the state for Open. The state is
	// not nil, and begins with a format version unless it is empty.
	Checkpoint() ([]byte, error)
	// Close flushes, and releases what the sink holds.
	Close() error
}
