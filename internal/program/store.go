package program

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/headwater/headwater/internal/broker"
)

const streamPrefix = "binary-"

// Store keeps binaries in a site's store, each as a stream whose message n+1 is chunk n. Chunks are
// only added in order, so the end of the stream says where a transfer goes on.
type Store struct{ Account *broker.Account }

// IDs lists the binaries, whole or not.
func (s Store) IDs(ctx context.Context) (ids []string, err error) {
	names, err := s.Account.Streams(ctx)
	for _, name := range names {
		if id, ok := strings.CutPrefix(name, streamPrefix); ok {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// Delete deletes a binary, if it is there.
func (s Store) Delete(ctx context.Context, id string) error {
	return s.Account.DeleteStream(ctx, streamPrefix+id)
}

// Chunk returns one as it travels, unchecked. The error is an ErrDamaged if it is not there.
func (s Store) Chunk(ctx context.Context, id string, chunk int) ([]byte, error) {
	b, err := s.open(ctx, id)
	if err != nil {
		return nil, err
	}
	return b.read(chunk)
}

// Open returns as much of a binary as is stored, which may be nothing. It works until ctx ends.
func (s Store) Open(ctx context.Context, id string) (*Stored, error) {
	b, err := s.open(ctx, id)
	if err != nil {
		return nil, err
	}
	return b, b.Refresh()
}

func (s Store) open(ctx context.Context, id string) (*Stored, error) {
	if !IsID(id) {
		return nil, fmt.Errorf("%.80q is not the id of a binary", id)
	}
	stream, err := s.Account.WithContext(ctx).OpenStream(streamPrefix + id)
	return &Stored{id: id, stream: stream}, err
}

// Stored is a binary in a Store. Several may add to one binary, each with a Stored of its own.
type Stored struct {
	// Have counts the chunks that are stored. Manifest is valid if there is one.
	Have     int
	Manifest Manifest

	id     string
	stream *broker.Stream
}

// Whole reports whether all chunks are stored.
func (b *Stored) Whole() bool { return b.Have > 0 && b.Have >= b.Manifest.Chunks() }

// Refresh takes note of what others have added.
func (b *Stored) Refresh() error {
	_, last, err := b.stream.Bounds()
	if err == nil && last > 0 && b.Have == 0 {
		var data []byte
		if data, err = b.read(0); err == nil {
			b.Manifest, err = ParseManifest(b.id, data)
		}
	}
	if err == nil {
		b.Have = int(last)
	}
	return err
}

func (b *Stored) read(chunk int) ([]byte, error) {
	data, err := b.stream.Read(uint64(chunk) + 1)
	if errors.Is(err, broker.ErrMissing) {
		err = fmt.Errorf("chunk %d is missing, so %w", chunk, ErrDamaged)
	}
	return data, err
}

// Add checks and stores chunk number Have. The error is a broker.ErrConflict if another was first.
func (b *Stored) Add(data []byte) (err error) {
	if b.Have == 0 {
		b.Manifest, err = ParseManifest(b.id, data)
	} else {
		_, err = b.Manifest.Unpack(b.Have, data)
	}
	if err == nil {
		err = b.stream.Append(uint64(b.Have), data)
	}
	if err == nil {
		b.Have++
	}
	return err
}

// Unpack checks the chunks that are stored, and writes their part of the binary to w.
func (b *Stored) Unpack(w io.Writer) error {
	for chunk := 1; chunk < b.Have; chunk++ {
		data, err := b.read(chunk)
		if err == nil {
			data, err = b.Manifest.Unpack(chunk, data)
		}
		if err == nil {
			_, err = w.Write(data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
