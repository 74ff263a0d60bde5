// Package e2e tests and measures fleets of real processes, through the command and the API alone.
// It runs on Linux, where each node can have a loopback address of its own.
package e2e
