// Package disktest runs tests on a disk that they can fill.
package disktest

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Fill takes all the space under dir but about spare bytes, and returns what gives it back.
func Fill(t *testing.T, dir string, spare int64) (free func()) {
	file, err := os.Create(filepath.Join(dir, ".filler"))
	require.NoError(t, err)
	defer file.Close()
	var size int64
	for block := make([]byte, 64<<10); !errors.Is(err, syscall.ENOSPC); {
		require.NoError(t, err)
		require.Less(t, size, int64(64<<20), "the disk is not a small one")
		var n int
		n, err = file.Write(block)
		size += int64(n)
	}
	require.NoError(t, file.Truncate(size-spare))
	return func() { require.NoError(t, os.Remove(file.Name())) }
}
