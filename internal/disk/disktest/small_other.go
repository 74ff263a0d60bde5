//go:build !linux

package disktest

import "testing"

// Small skips the test.
func Small(t *testing.T, _ int, _ func(dir string)) { t.Skip("a small disk is mounted only on Linux") }
