package datadir

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/disk"
)

// NodeVersion is that of the layout of a node's folder.
const NodeVersion = 1

const markerName = "headwater-node.json"

type marker struct {
	Version int `json:"version"`
}

// OpenNode claims path for a node, and makes the folder if need be. It must be empty or a node's.
func OpenNode(path string) (*Dir, error) {
	// Looking first leaves no lock file in a folder that is not ours.
	if err := refuseForeign(path); err != nil {
		return nil, err
	}
	d, err := lock(path, "node")
	if err != nil {
		return nil, err
	}
	if err := d.mark(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	_ = os.Chmod(path, 0o700) // A mounted volume may belong to another user. Secrets have modes of their own.
	return d, nil
}

// HasNode reports whether path is a node's folder.
func HasNode(path string) bool { return exists(filepath.Join(path, markerName)) }

func refuseForeign(path string) error {
	if exists(filepath.Join(path, markerName)) {
		return nil
	}
	if exists(filepath.Join(path, manifestName)) {
		return diag.Errorf(diag.Pos{}, "the data directory %s belongs to `headwater run`", path).
			WithHint("give the node a directory of its own")
	}
	entries, err := os.ReadDir(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return unusable(err)
	}
	for _, e := range entries {
		if !ignorable(e.Name()) {
			return diag.Errorf(diag.Pos{}, "the data directory %s holds %q, and is not a node's", path, e.Name()).
				WithHint("give the node a new or empty directory")
		}
	}
	return nil
}

// ignorable reports whether a folder with such an entry still counts as empty: a fresh volume, a
// service user's home, or what a first start that was cut short has left.
func ignorable(name string) bool {
	return name == lockName || name == "lost+found" || name == "System Volume Information" || strings.HasPrefix(name, ".")
}

// mark checks the marker, and writes one that is missing or torn.
func (d *Dir) mark() error {
	if err := refuseForeign(d.path); err != nil {
		return err
	}
	path := filepath.Join(d.path, markerName)
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return unusable(err)
	}
	var have marker
	if json.Unmarshal(data, &have) != nil || have.Version == 0 {
		err := create(path, marker{NodeVersion})
		if data != nil && disk.IsFull(err) { // The torn one still tells whose folder it is.
			return nil
		}
		return unusable(err)
	}
	return d.checkVersion(have.Version, NodeVersion)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
