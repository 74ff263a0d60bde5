package e2e

import (
	"flag"
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/headwater/headwater/internal/cli"
)

// TestMain puts this binary on the PATH as headwater.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "6"); err != nil { // These tests mostly wait.
		panic(err)
	}
	if err := os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0 "+os.Getenv("GORACE")); err != nil {
		panic(err)
	}
	testscript.Main(m, map[string]func(){"headwater": func() { os.Exit(cli.Main()) }})
}
