// Package program takes a Go program from its source to the nodes that run it: it builds a binary
// for each platform, cuts that into chunks, keeps those in a site's store, and puts them together
// again as a file.
//
// Chunk 0 is the binary's manifest, which has the SHA-256 hash of each other chunk. The hash of the
// manifest is the binary's id. So whoever knows the id can check each chunk as it comes.
package program

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	// MaxBytes is the size of the largest binary.
	MaxBytes = 256 << 20
	// chunkBytes of a binary pack to about 100 kB, which is what a cut of a thin link can waste.
	chunkBytes = 256 << 10
	// MaxChunkBytes is the size of the largest chunk as it travels.
	MaxChunkBytes = chunkBytes + 1<<10

	// A manifest is its version in a byte, the binary's size in four, and the hashes.
	manifestVersion = 1
	manifestHead    = 5
)

// ErrDamaged is the cause when a chunk or file is not what its id says.
var ErrDamaged = errors.New("it does not match its hash")

// Manifest lists the chunks of a binary.
type Manifest struct{ data []byte }

// IsID reports whether text has the form of a binary's id.
func IsID(text string) bool {
	return len(text) == 2*sha256.Size && strings.Trim(text, "0123456789abcdef") == ""
}

// Scan reads a binary to its end.
func Scan(r io.Reader) (Manifest, error) {
	data, size := make([]byte, manifestHead), 0
	for plain := make([]byte, chunkBytes); ; {
		n, err := io.ReadFull(r, plain)
		if n > 0 {
			sum := sha256.Sum256(plain[:n])
			data, size = append(data, sum[:]...), size+n
		}
		switch {
		case size > MaxBytes:
			return Manifest{}, fmt.Errorf("it is over the limit of %d MiB", MaxBytes>>20)
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			data[0] = manifestVersion
			binary.BigEndian.PutUint32(data[1:], uint32(size))
			return Manifest{data}, nil
		case err != nil:
			return Manifest{}, err
		}
	}
}

// ParseManifest reads chunk 0 of the binary with an id. It keeps data.
func ParseManifest(id string, data []byte) (Manifest, error) {
	m := Manifest{data}
	switch {
	case len(data) < manifestHead || m.ID() != id:
		return Manifest{}, fmt.Errorf("chunk 0: %w", ErrDamaged)
	case data[0] != manifestVersion:
		return Manifest{}, fmt.Errorf("the manifest has format version %d, and this build reads version %d; use a newer headwater", data[0], manifestVersion)
	case m.Size() == 0 || m.Size() > MaxBytes:
		return Manifest{}, fmt.Errorf("a binary must have 1 byte to %d MiB, and this one has %d bytes", MaxBytes>>20, m.Size())
	case len(data) != manifestHead+(m.Chunks()-1)*sha256.Size:
		return Manifest{}, fmt.Errorf("the manifest does not have one hash for each %d KiB", chunkBytes>>10)
	}
	return m, nil
}

// ID returns the binary's.
func (m Manifest) ID() string {
	sum := sha256.Sum256(m.data)
	return hex.EncodeToString(sum[:])
}

// Size returns the binary's, in bytes.
func (m Manifest) Size() int64 { return int64(binary.BigEndian.Uint32(m.data[1:])) }

// Chunks counts the chunks, the manifest among them.
func (m Manifest) Chunks() int { return 1 + int((m.Size()+chunkBytes-1)/chunkBytes) }

// The options of both are valid.
var (
	packer = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(chunkBytes))
		return e
	})
	unpacker = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(chunkBytes))
		return d
	})
)

// Pack returns a chunk of the binary in file, as it travels.
func (m Manifest) Pack(file io.ReaderAt, chunk int) ([]byte, error) {
	if chunk == 0 {
		return m.data, nil
	}
	from := int64(chunk-1) * chunkBytes
	plain := make([]byte, min(chunkBytes, m.Size()-from))
	if n, err := file.ReadAt(plain, from); n < len(plain) {
		return nil, err
	}
	return packer().EncodeAll(plain, nil), nil
}

// Unpack checks a chunk other than the manifest, and returns its part of the binary.
func (m Manifest) Unpack(chunk int, packed []byte) ([]byte, error) {
	if chunk < 1 || chunk >= m.Chunks() {
		return nil, fmt.Errorf("the binary has no chunk %d, so %w", chunk, ErrDamaged)
	}
	plain, err := unpacker().DecodeAll(packed, nil)
	sum := sha256.Sum256(plain)
	if err != nil || int64(len(plain)) != min(chunkBytes, m.Size()-int64(chunk-1)*chunkBytes) ||
		!bytes.HasPrefix(m.data[manifestHead+(chunk-1)*sha256.Size:], sum[:]) {
		return nil, fmt.Errorf("chunk %d: %w", chunk, ErrDamaged)
	}
	return plain, nil
}
