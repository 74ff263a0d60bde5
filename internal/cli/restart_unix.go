//go:build unix

package cli

import (
	"errors"
	"os"
	"syscall"
)

// restart replaces the process by a new one with the same command line. It returns only if it cannot.
func restart(cause error) error {
	program, err := os.Executable()
	if err == nil {
		err = syscall.Exec(program, os.Args, os.Environ())
	}
	return errors.Join(cause, err)
}
