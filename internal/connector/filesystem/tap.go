package filesystem

import (
	"context"
	"io"
	"time"

	"github.com/headwater/headwater/internal/connector"
)

const (
	// finishTime is how long a stop waits for the rest of a line.
	finishTime = 100 * time.Millisecond
	// finishBytes is how much of that rest it takes. Each byte costs two system calls.
	finishBytes = 256 << 10
)

// tap reads a pipe until it is shut, and then to the end of the line in hand, so that what it leaves
// in the pipe starts with a whole line. After that, Read returns connector.ErrStopped.
type tap struct {
	raw   io.Reader
	watch *watch          // Nil if there is no telling whether a read of raw would wait.
	shut  context.Context // It ends when the tap is shut.
	lines bool            // Whether raw is plain text.

	midLine  bool
	deadline time.Time // For finishing the line.
	finished int       // The bytes taken to that end.
	stopped  bool
}

func (t *tap) Read(p []byte) (int, error) {
	if t.watch != nil {
		t.watch.await()
	}
	if t.shut.Err() != nil {
		if t.stopped = t.stopped || !t.canFinish(); t.stopped {
			return 0, connector.ErrStopped
		}
		p = p[:min(len(p), 1)] // Nothing can be put back.
		t.finished++
	}
	n, err := t.raw.Read(p)
	if n > 0 {
		t.midLine = p[n-1] != '\n'
	}
	return n, err
}

// canFinish reports whether to take one more byte of an unfinished line.
func (t *tap) canFinish() bool {
	if !t.lines || !t.midLine || t.finished == finishBytes || !connector.Stopping(t.shut) {
		return false
	}
	if t.deadline.IsZero() {
		t.deadline = time.Now().Add(finishTime)
	}
	if t.watch == nil {
		return time.Now().Before(t.deadline)
	}
	return t.watch.readyBy(t.deadline)
}
