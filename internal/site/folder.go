package site

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/headwater/headwater/internal/disk"
)

// folder is one of those in Config.Dir. If there is a lone folder it is the store, and else the
// cluster folder is. So one rename commits each move, and a crash leaves the old store or the new.
type folder string

const (
	loneFolder    folder = "lone"
	clusterFolder folder = "cluster"
	nextFolder    folder = "next"    // A lone store that is being filled.
	scratchFolder folder = "scratch" // What a move leaves behind.
)

func (c Config) path(f folder) string { return filepath.Join(c.Dir, string(f)) }

func (c Config) has(f folder) (bool, error) {
	_, err := os.Stat(c.path(f))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (c Config) create(f folder) error {
	if err := os.MkdirAll(c.path(f), 0o700); err != nil {
		return err
	}
	return disk.SyncFolder(c.Dir)
}

func (c Config) rename(from, to folder) error {
	if err := os.Rename(c.path(from), c.path(to)); err != nil {
		return err
	}
	return disk.SyncFolder(c.Dir)
}

// discard removes folders, each whole or not at all.
func (c Config) discard(folders ...folder) error {
	for _, f := range folders {
		if err := os.RemoveAll(c.path(scratchFolder)); err != nil {
			return err
		}
		if err := c.rename(f, scratchFolder); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.RemoveAll(c.path(scratchFolder))
}
