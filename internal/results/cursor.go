package results

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"

	"github.com/headwater/headwater/internal/codec"
)

// maxCursorBytes allows for several hundred streams.
const maxCursorBytes = 16 << 10

// ErrCursor is the error for a cursor that Read did not return.
var ErrCursor = errors.New("the cursor is not one that this hub gave out; start again without one")

// position is where reading a stream goes on.
type position struct {
	after uint64 // The last message that is done with.
	rows  uint64 // How many rows of the next one are, too.
	made  uint64 // When the stream was made, which tells it from another of its name.
}

func (p *position) moveTo(after uint64) { p.after, p.rows = after, 0 }

// streamKey stands for a stream's name in a cursor.
func streamKey(name string) uint64 { return uint64(crc32.ChecksumIEEE([]byte(name))) }

func encodeCursor(followers []*follower) string {
	w := codec.Writer{Buf: []byte{version}}
	for _, f := range followers {
		w.Uint(streamKey(f.name))
		w.Uint(f.after)
		w.Uint(f.rows)
		w.Uint(f.made)
	}
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(w.Buf, crc32.ChecksumIEEE(w.Buf)))
}

// decodeCursor returns positions by streamKey.
func decodeCursor(cursor string) (map[uint64]position, error) {
	if len(cursor) > maxCursorBytes {
		return nil, ErrCursor
	}
	data, err := base64.RawURLEncoding.DecodeString(cursor)
	end := len(data) - crc32.Size
	if err != nil || end < 1 || data[0] != version || binary.BigEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		return nil, ErrCursor
	}
	positions := map[uint64]position{}
	for r := codec.NewReader(data[1:end]); r.Len() > 0; {
		key, at := r.Uint(), position{after: r.Uint(), rows: r.Uint(), made: r.Uint()}
		if r.Err() != nil || at.after >= math.MaxInt64 {
			return nil, ErrCursor
		}
		positions[key] = at
	}
	return positions, nil
}
