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
	// rest, if not nil, waits after a stop. It returns the next shut, or nil if there is none.
	rest func() context.Context
	// look, if not nil, is called now and then until there is input. Its error ends the waiting.
	look func() error

	midLine  bool
	deadline time.Time // For finishing the line.
	finished int       // The bytes taken to that end.
	stopped  bool
}

func (t *tap) Read(p []byte) (int, error) {
	for {
		if err := t.await(); err != nil {
			return 0, err
		}
		if t.shut.Err() == nil {
			break
		}
		if !t.stopped && t.canFinish() {
			p = p[:min(len(p), 1)] // Nothing can be put back.
			t.finished++
			break
		}
		if t.stopped = t.stopped || !t.goOn(); t.stopped {
			return 0, connector.ErrStopped
		}
	}
	n, err := t.raw.Read(p)
	if n > 0 {
		t.midLine, t.look = p[n-1] != '\n', nil
	}
	return n, err
}

func (t *tap) await() error {
	if t.watch == nil {
		return nil
	}
	for t.look != nil && !t.watch.awaitFor(lookEvery) {
		if err := t.look(); err != nil {
			return err
		}
	}
	t.watch.await()
	return nil
}

// goOn reports whether the tap goes on, once a new reader has come.
func (t *tap) goOn() bool {
	if t.rest == nil {
		return false
	}
	shut := t.rest()
	if shut == nil {
		return false
	}
	t.shut, t.deadline, t.finished = shut, time.Time{}, 0
	if t.watch != nil {
		t.watch.rearm(shut)
	}
	return true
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
