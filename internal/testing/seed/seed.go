// Package seed makes property tests repeatable.
package seed

import (
	"flag"
	"os"

	_ "pgregory.net/rapid" // Defines the flag that Fix sets.
)

// Fix gives rapid a constant seed, unless RAPID_SEED or -rapid.seed chooses another.
// Call it from TestMain, before the flags are parsed.
func Fix() {
	if os.Getenv("RAPID_SEED") != "" {
		return
	}
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}
