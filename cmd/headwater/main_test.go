package main

import (
	"flag"
	"os"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

const (
	// patience bounds every wait. Only a hang reaches it, so it is no claim about speed.
	patience  = 3 * time.Minute
	pollEvery = time.Millisecond
	// leastParallel is more than a small machine's cores, as these tests mostly wait for a child.
	leastParallel = 6
)

// TestMain puts this binary on the PATH as headwater, so that the tests run real processes.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", strconv.Itoa(max(runtime.GOMAXPROCS(0), leastParallel))); err != nil {
		panic(err)
	}
	// A child must report a race before it is killed, and need not linger as it exits.
	if err := os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0 "+os.Getenv("GORACE")); err != nil {
		panic(err)
	}
	testscript.Main(m, map[string]func(){"headwater": main})
}

// eventually reports whether condition came to hold.
func eventually(condition func() bool) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(pollEvery) {
		if condition() {
			return true
		}
	}
	return false
}
