package disk

import "golang.org/x/sys/unix"

// blockBytes is the unit of the counts. Bsize is only a hint for I/O, and differs on shared folders.
func blockBytes(s *unix.Statfs_t) int64 {
	return int64(s.Frsize) //nolint:unconvert // It has 32 bits on some processors.
}
