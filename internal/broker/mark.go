package broker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
)

const (
	marksDir    = "marks"
	markVersion = 1
	markBytes   = 1 + 8 + crc32.Size
)

// mark is the path of a file that holds one number. With "" it holds none, and keeps none.
type mark string

// marks are what a lone store knows of a stream apart from the server.
//
// The server recovers from a damaged block by dropping its tail, which looks just like a write
// that a crash tore, and takes a missing block for one that was trimmed. Marks tell them apart.
type marks struct {
	// reached is written after its message is synced and is not synced itself, so it may lag
	// behind the stream but never leads it.
	reached mark
	// first is synced before a trim, so it may lead the stream but never lags. A stream that drops
	// messages by itself has none.
	first mark
	// told is the last message at the time of the last salvage. Holes before it are no news.
	told mark
	// cut holds 1 from the loss of the newest messages until the next append.
	cut mark
	// spare is the path of a copy of the stream's description.
	spare string
}

func (b *Broker) marksOf(stream string) marks {
	if !b.durable() || b.clustered() {
		return marks{}
	}
	base := filepath.Join(b.storeDir, marksDir, stream)
	return marks{mark(base + ".reached"), mark(base + ".first"), mark(base + ".told"), mark(base + ".cut"), base + ".spare"}
}

// Reached notes that a write made through JetStream has been acknowledged as message seq, so that
// Salvage can tell its loss from a write that a crash tore. Append does this by itself.
func (a *Account) Reached(stream string, seq uint64) {
	if isFolderName(stream) {
		_ = a.broker.marksOf(stream).reached.set(seq) // The mark may lag.
	}
}

func (m marks) remove() error {
	return removeFiles(string(m.reached), string(m.first), string(m.told), string(m.cut), m.spare)
}

func removeFiles(paths ...string) error {
	for _, path := range paths {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return nil
}

func (m mark) set(seq uint64) error { return m.write(seq, false) }

func (m mark) write(seq uint64, sync bool) error {
	if m == "" {
		return nil
	}
	file, err := os.OpenFile(string(m), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write(sealed(binary.LittleEndian.AppendUint64([]byte{markVersion}, seq))); err == nil && sync {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// get returns 0 for a mark that is missing, torn or damaged.
func (m mark) get() (uint64, error) {
	data, err := readSurviving(string(m))
	body, ok := unsealed(data)
	if err != nil || !ok {
		return 0, err
	}
	if len(data) != markBytes || body[0] != markVersion {
		return 0, fmt.Errorf("%s is not a mark of format %d: a newer Headwater wrote it", m, markVersion)
	}
	return binary.LittleEndian.Uint64(body[1:]), nil
}

// raise moves a mark that is set up to seq, durably.
func (m mark) raise(seq uint64) error {
	if old, err := m.get(); err != nil || old == 0 || old >= seq {
		return err
	}
	return m.write(seq, true)
}

// sealed appends a checksum to body.
func sealed(body []byte) []byte {
	return binary.LittleEndian.AppendUint32(body, crc32.ChecksumIEEE(body))
}

func unsealed(data []byte) (body []byte, ok bool) {
	size := len(data) - crc32.Size
	if size <= 0 || binary.LittleEndian.Uint32(data[size:]) != crc32.ChecksumIEEE(data[:size]) {
		return nil, false
	}
	return data[:size], true
}
