// Package disk writes files that outlast a crash, and watches for a disk that is filling up.
package disk

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
)

// IsFull reports whether err comes from a full disk or a used-up quota.
func IsFull(err error) bool {
	return slices.ContainsFunc(fullErrors, func(full error) bool { return errors.Is(err, full) })
}

// WriteFile replaces the file at path whole or not at all, and durably. Its folder must exist.
func WriteFile(path string, data []byte, perm fs.FileMode) error {
	dir := filepath.Dir(path)
	draft := filepath.Join(dir, "."+filepath.Base(path)+"."+rand.Text())
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err == nil {
		if _, err = file.Write(data); err == nil {
			err = file.Sync()
		}
		if closing := file.Close(); err == nil {
			err = closing
		}
		if err == nil {
			err = os.Rename(draft, path)
		}
	}
	if err != nil {
		os.Remove(draft)
		return &fs.PathError{Op: "write", Path: path, Err: errors.Unwrap(err)} // The draft's name means nothing to the user.
	}
	return SyncFolder(dir)
}

// SyncFolder makes a folder's entries durable, where the system has a way to.
func SyncFolder(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}
