package broker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

const (
	marksDir    = "marks"
	markVersion = 1
	markBytes   = 1 + 8
)

// mark is the path of a file that holds a number which its stream has reached, or "" in memory.
//
// The server recovers from a damaged block by dropping its tail, which looks just like a write
// that a crash tore. The mark tells the two apart. It is written after the message is synced and
// is not synced itself, so it may lag behind its stream but never leads it.
type mark string

func (m mark) set(seq uint64) error {
	if m == "" {
		return nil
	}
	file, err := os.OpenFile(string(m), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(binary.LittleEndian.AppendUint64([]byte{markVersion}, seq))
	return errors.Join(err, file.Close())
}

// check fails if a stream that ends at last has lost messages.
func (m mark) check(last uint64) error {
	if m == "" {
		return nil
	}
	data, err := os.ReadFile(string(m))
	switch {
	case errors.Is(err, os.ErrNotExist):
		return os.MkdirAll(filepath.Dir(string(m)), 0o700)
	case err != nil:
		return err
	case len(data) == 0 || data[0] == 0: // A crash came before the first mark reached the disk.
		return nil
	case data[0] != markVersion || len(data) != markBytes:
		return fmt.Errorf("%s is not a mark of format %d: a newer Headwater wrote it, or %w", m, markVersion, ErrDamaged)
	}
	if reached := binary.LittleEndian.Uint64(data[1:]); reached > last {
		return fmt.Errorf("it ends at message %d but had reached %d, so %w", last, reached, ErrDamaged)
	}
	return nil
}

func (a *Account) markOf(stream string) mark {
	if !a.broker.durable() || a.broker.clustered() {
		return ""
	}
	return mark(filepath.Join(a.broker.storeDir, marksDir, a.name, stream))
}

func (m mark) remove() error {
	if m == "" {
		return nil
	}
	if err := os.Remove(string(m)); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}
