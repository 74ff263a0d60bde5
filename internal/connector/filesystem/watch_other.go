//go:build !unix

package filesystem

import (
	"context"
	"io"
	"time"
)

// watch is never made here, as only a read call can tell whether a pipe has input.
type watch struct{}

func newWatch(context.Context, io.Reader) *watch { return nil }

func (*watch) await()                      {}
func (*watch) awaitFor(time.Duration) bool { return true }
func (*watch) readyBy(time.Time) bool      { return false }
func (*watch) rearm(context.Context)       {}
func (*watch) hasInput() bool              { return false }
func (*watch) close()                      {}
