//go:build !unix

package cli

// restart leaves a new process to the service manager.
func restart(cause error) error { return cause }
