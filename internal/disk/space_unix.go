//go:build unix

package disk

import "golang.org/x/sys/unix"

var fullErrors = []error{unix.ENOSPC, unix.EDQUOT}

// space returns the bytes that an ordinary user may still take under dir, and the file system's size.
func space(dir string) (free, total int64, err error) {
	var s unix.Statfs_t
	if err := unix.Statfs(dir, &s); err != nil {
		return 0, 0, err
	}
	unit := blockBytes(&s)
	return int64(s.Bavail) * unit, int64(s.Blocks) * unit, nil
}
