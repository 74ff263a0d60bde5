//go:build unix && !linux

package disk

import "golang.org/x/sys/unix"

func blockBytes(s *unix.Statfs_t) int64 { return int64(s.Bsize) }
