// Package child runs a task of a Go program in a process of that program, which an agent supervises.
package child

import (
	"context"
	"errors"

	"github.com/headwater/headwater/internal/flow"
	"github.com/headwater/headwater/internal/runtime"
)

// Command is the argument with which an agent starts a program.
const Command = "fleet-task"

// Serve does what the agent that has started this process asks. The process must then exit.
func Serve(ctx context.Context, program *flow.Program, host *runtime.Host) error {
	return errors.ErrUnsupported
}
