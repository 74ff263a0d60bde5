//go:build !unix

package main

import "os"

// peakBytes is zero, for unknown: these systems keep no peak for a process that has ended.
func peakBytes(*os.ProcessState) float64 { return 0 }
