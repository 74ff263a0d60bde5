package runtime

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// How long after a stop users' code is cancelled. A node kills a program soon after the second.
const (
	stopPatience      = 5 * time.Second
	fleetStopPatience = 3 * time.Second
)

// ErrOverstayed is in the error of a sink that was cancelled because its task would not stop.
var ErrOverstayed = errors.New("it was cancelled")

// lifetime is the context of users' code. It outlasts that of Run, as a clean stop may end that one
// before the last rows have been written.
type lifetime struct {
	ctx context.Context
	end context.CancelCauseFunc
}

func newLifetime(parent context.Context) lifetime {
	ctx, end := context.WithCancelCause(parent)
	return lifetime{ctx, end}
}

// countDown ends the task's lifetime after a while.
func (t *Task) countDown() {
	patience := stopPatience
	if t.fleet {
		patience = fleetStopPatience
	}
	end := t.life.end
	time.AfterFunc(patience, func() { end(fmt.Errorf("%w %s after the stop began", ErrOverstayed, patience)) })
}

// interrupt is called when the context of the task's work ends. run is the one that Run was given.
func (t *Task) interrupt(run context.Context) {
	// A program may hear that its node has ended run before it hears that this is for a stop.
	if run.Err() != nil && (t.fleet || t.stopping.Load()) {
		t.countDown()
	} else {
		t.life.end(nil)
	}
}
