// Package twin keeps a small file twice, with a checksum, so that damage to either copy loses nothing.
package twin

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/zeebo/xxh3"

	"github.com/headwater/headwater/internal/disk"
)

const copySuffix = ".copy"

// ErrDamaged is the cause when neither copy is whole.
var ErrDamaged = errors.New("it and its copy are both damaged")

// sealed puts a line with the format's version and a checksum before data.
func sealed(data []byte) []byte {
	return fmt.Appendf(nil, "headwater 1 %016x\n%s", xxh3.Hash(data), data)
}

// Write replaces both copies, which only their owner may read.
func Write(path string, data []byte) error {
	if err := disk.WriteFile(path, sealed(data), 0o600); err != nil {
		return err
	}
	return disk.WriteFile(path+copySuffix, sealed(data), 0o600)
}

// Read returns what was last written, and mends a copy that differs if it can. The error is an
// fs.ErrNotExist if there is neither copy.
func Read(path string) ([]byte, error) {
	first, firstErr := readOne(path)
	second, secondErr := readOne(path + copySuffix)
	switch {
	case firstErr == nil && secondErr == nil && bytes.Equal(first, second):
		return first, nil
	case firstErr == nil:
		_ = Write(path, first) // The next Read tries again.
		return first, nil
	case secondErr == nil:
		_ = Write(path, second)
		return second, nil
	case errors.Is(firstErr, fs.ErrNotExist):
		return nil, secondErr
	default:
		return nil, firstErr
	}
}

func readOne(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if _, data, _ := bytes.Cut(text, []byte("\n")); bytes.Equal(text, sealed(data)) {
		return data, nil
	}
	if bytes.HasPrefix(text, []byte("headwater 2 ")) {
		return nil, fmt.Errorf("cannot read %s: a newer headwater wrote it", path)
	}
	return nil, fmt.Errorf("cannot read %s: %w", path, ErrDamaged)
}

// Paths returns those of both copies.
func Paths(path string) []string { return []string{path, path + copySuffix} }
