// Package shared finds the real data and reference cases, which lie beside the checkout.
package shared

import (
	"os"
	"path/filepath"
	"testing"
)

// checkout is found before any test changes its folder. With -trimpath, no caller's file names it.
var checkout = func() string {
	dir, _ := os.Getwd() // Without it, the data counts as absent.
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}()

// Path returns the path of name in the shared folder. If it is absent the test is skipped, or
// fails under CI=true.
func Path(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(checkout, "..", "shared", filepath.FromSlash(name))
	if _, err := os.Stat(path); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatalf("CI needs the shared data: %v", err)
		}
		t.Skipf("../shared/%s is not beside the checkout", name)
	}
	return path
}
