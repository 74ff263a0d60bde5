// Package datadir claims the folder in which a run or a node keeps its checkpoints, outboxes and inboxes.
package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/disk"
)

// Version is that of the folder's layout.
const Version = 1

const (
	manifestName = "headwater.json"
	lockName     = "headwater.lock"
)

type manifest struct {
	Version     int      `json:"version"`
	Fingerprint string   `json:"fingerprint"`
	Hubs        []string `json:"hubs"`
}

// Dir is a data directory that this process alone may use.
type Dir struct {
	path string
	lock *flock.Flock
}

// Hubs returns the hubs of the plan that path belongs to, or nil. Open reports any trouble.
func Hubs(path string) []string {
	var m manifest
	data, err := os.ReadFile(filepath.Join(path, manifestName))
	if err != nil || json.Unmarshal(data, &m) != nil {
		return nil
	}
	return m.Hubs
}

// HasRun reports whether a run has used path.
func HasRun(path string) bool { return exists(filepath.Join(path, manifestName)) }

// OtherPlan is the error for a directory that belongs to another plan.
type OtherPlan struct{ Mistake *diag.Error }

func (e OtherPlan) Error() string { return e.Mistake.Error() }
func (e OtherPlan) Unwrap() error { return e.Mistake }

// Open claims path for the plan with the given fingerprint and hubs, and makes the folder if need be.
func Open(path string, fingerprint uint64, hubs []string) (*Dir, error) {
	d, err := lock(path, "run")
	if err != nil {
		return nil, err
	}
	if err := d.check(manifest{Version, fmt.Sprintf("%016x", fingerprint), hubs}); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func lock(path, user string) (*Dir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, unusable(err)
	}
	d := &Dir{path: path, lock: flock.New(filepath.Join(path, lockName))}
	locked, err := d.lock.TryLock()
	if err != nil {
		return nil, unusable(err)
	}
	if !locked {
		return nil, diag.Errorf(diag.Pos{}, "another headwater is using the data directory %s", path).
			WithHint("stop it first, or give this %s a directory of its own", user)
	}
	return d, nil
}

func unusable(err error) error {
	if err == nil {
		return nil
	}
	return diag.Errorf(diag.Pos{}, "cannot use the data directory: %v", err).WithHint("give --data-dir a folder that you can write")
}

func (d *Dir) check(want manifest) error {
	if exists(filepath.Join(d.path, markerName)) {
		return diag.Errorf(diag.Pos{}, "the data directory %s belongs to a node", d.path).WithHint("give this run a directory of its own")
	}
	path := filepath.Join(d.path, manifestName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return unusable(create(path, want))
	}
	if err != nil {
		return unusable(err)
	}
	var have manifest
	if err := json.Unmarshal(data, &have); err != nil || have.Version == 0 {
		return diag.Errorf(diag.Pos{}, "%s is damaged", path).WithHint("restore it, or start again with an empty data directory")
	}
	if err := d.checkVersion(have.Version, Version); err != nil {
		return err
	}
	if have.Fingerprint != want.Fingerprint {
		return OtherPlan{diag.Errorf(diag.Pos{}, "the data directory %s belongs to a run with other queries or operators, types of state, sites or placement", d.path).
			WithHint("go back to those to carry that run on, or use an empty directory to start a new one")}
	}
	return nil
}

func (d *Dir) checkVersion(have, want int) error {
	if have == want {
		return nil
	}
	return diag.Errorf(diag.Pos{}, "the data directory %s has format version %d, and this build reads version %d", d.path, have, want).
		WithHint("use a newer headwater")
}

// create writes a JSON file whole or not at all.
func create(path string, content any) error {
	data, err := json.Marshal(content)
	if err != nil {
		return err
	}
	return disk.WriteFile(path, append(data, '\n'), 0o666)
}

// Site returns the folder of one site's broker.
func (d *Dir) Site(name string) string { return filepath.Join(d.path, "sites", name) }

// Budget returns the file of what the link between two sites has spent. No site's name has a plus.
func (d *Dir) Budget(a, b string) string { return filepath.Join(d.path, "budgets", a+"+"+b, "spent") }

// Close lets another process use the directory.
func (d *Dir) Close() error { return d.lock.Close() }
