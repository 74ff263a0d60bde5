package program

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Cache is a folder of binaries that a node can run.
type Cache struct{ Dir string }

// Path returns where a binary is, once it is here.
func (c Cache) Path(id string) string { return filepath.Join(c.Dir, executable(id, runtime.GOOS)) }

func executable(name, system string) string {
	if system == "windows" {
		return name + ".exe"
	}
	return name
}

// Has reports whether a binary has a file, intact or not.
func (c Cache) Has(id string) bool {
	_, err := os.Stat(c.Path(id))
	return err == nil
}

// Verify reads a binary's file. The error is an fs.ErrNotExist if there is none.
func (c Cache) Verify(id string) error {
	m, err := scanFile(c.Path(id))
	if err == nil && m.ID() != id {
		err = ErrDamaged
	}
	return err
}

func scanFile(path string) (Manifest, error) {
	file, err := os.Open(path)
	if err != nil {
		return Manifest{}, err
	}
	defer file.Close()
	return Scan(file)
}

// Put makes the file of a binary that is whole. One call at a time may do so for a binary.
func (c Cache) Put(b *Stored) error {
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(c.Dir, b.id+".part"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o700)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := cmp.Or(b.Unpack(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), c.Path(b.id)) // If a crash undoes this, it is done again.
}

// Sweep deletes the files of the binaries that are not wanted.
func (c Cache) Sweep(wanted func(id string) bool) error {
	files, _ := os.ReadDir(c.Dir) // There is none until a binary has come.
	var errs []error
	for _, file := range files {
		if id, _, _ := strings.Cut(file.Name(), "."); IsID(id) && !wanted(id) {
			errs = append(errs, os.Remove(filepath.Join(c.Dir, file.Name())))
		}
	}
	return errors.Join(errs...)
}
