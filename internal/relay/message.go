package relay

import (
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/progress"
)

// MessageSchema is that of the stream of frames in which a channel carries messages.
var MessageSchema = batch.Schema{{Name: "relay", Type: batch.Bytes}}

// The flags of a message.
const (
	flagClaim = 1 << iota // Else it brings a piece.
	// flagResent marks an origin's own loans. They are staged apart from what its point sends.
	flagResent
	// flagOwn marks a claim for the sender's own lanes, which it does not keep.
	flagOwn
	allFlags = 1<<iota - 1
)

// message is what a site tells the receiver's ledger, exactly once and in order. It is a piece to be
// staged, or a claim. That stands for the last pieces so many that were staged through its time; any
// before them are void.
type message struct {
	flags   uint64
	through progress.Time // The last pane of a piece, or what a claim is through.
	data    []byte
	pieces  uint64
	covers  []cover
}

func (m message) encode() []byte {
	w := codec.Writer{Buf: append(make([]byte, 0, 32+len(m.data)), version)}
	w.Uint(m.flags)
	if m.flags&flagClaim == 0 {
		w.Int(m.through)
		return append(w.Buf, m.data...)
	}
	w.Uint(m.pieces)
	var before span
	for _, c := range m.covers {
		c.write(&w, before)
		before = c.span
	}
	return w.Buf
}

// parseMessage returns one that borrows data.
func parseMessage(data []byte) (message, error) {
	r := codec.NewReader(data)
	readVersion(r)
	m := message{flags: readUpTo(r, allFlags), through: progress.Start}
	if m.flags&flagClaim == 0 {
		m.through = r.Int()
		m.data = data[len(data)-r.Len():]
		return m, r.Err()
	}
	m.pieces = r.Uint()
	for before := (span{}); r.Len() > 0; {
		c := readCover(r, before)
		m.covers, m.through, before = append(m.covers, c), max(m.through, c.through), c.span
		if len(m.covers) > maxClaimCovers {
			r.Failf("a claim has more than %d covers", maxClaimCovers)
		}
	}
	return m, r.Err()
}

// maxClaimCovers bounds those of one claim.
const maxClaimCovers = 1 << 14
