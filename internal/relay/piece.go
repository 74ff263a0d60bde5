package relay

import (
	"slices"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/frame"
	"github.com/headwater/headwater/internal/progress"
)

// piece is some partials, encoded. It never changes, so a checkpoint holds its data once.
type piece struct {
	id   uint64        // 0 until it has been saved.
	last progress.Time // The end of its last pane.
	rows int
	data []byte
}

func newPiece(b *batch.Batch) *piece {
	var w codec.Writer
	w.Batch(b)
	return &piece{last: slices.Max(panesOf(b)), rows: b.Len, data: w.Buf}
}

func panesOf(partials *batch.Batch) []progress.Time { return partials.Columns[0].Ints }

// decode fills dst from the data of a piece.
func decode(dst *batch.Batch, data []byte) error {
	r := codec.NewReader(data)
	r.Limit(frame.MaxBytes)
	if r.Batch(dst); r.Err() == nil && (dst.Len == 0 || r.Len() > 0 || len(dst.Deleted) > 0) {
		r.Failf("it is no batch of partials")
	}
	return r.Err()
}

func appendRows(dst, src *batch.Batch, rows []uint32) {
	for i, c := range dst.Columns {
		c.AppendRows(src.Columns[i], rows)
	}
	dst.Len += len(rows)
}

func appendBatch(dst, src *batch.Batch) {
	for i, c := range dst.Columns {
		c.AppendColumn(src.Columns[i])
	}
	dst.Len += src.Len
}

// archive puts pieces in a part of a checkpoint. Each record lists them all, and has the data of those
// that no earlier record has: first that data, then the list.
type archive struct{ last uint64 }

// save writes a record. list calls put for each run of pieces, among whatever else it writes.
func (a *archive) save(w *codec.Writer, all bool, list func(w *codec.Writer, put func([]*piece))) {
	var rest codec.Writer
	w.Uint(version)
	list(&rest, func(pieces []*piece) {
		rest.Uint(uint64(len(pieces)))
		for _, p := range pieces {
			if all || p.id == 0 {
				if p.id == 0 {
					a.last++
					p.id = a.last
				}
				w.Uint(p.id)
				w.Bytes(p.data)
			}
			rest.Uint(p.id)
			rest.Int(p.last)
			rest.Uint(uint64(p.rows))
		}
	})
	w.Uint(0)
	w.Buf = append(w.Buf, rest.Buf...)
}

// load reads records, newest first. list reads what the newest one's wrote.
func (a *archive) load(saved [][]byte, list func(r *codec.Reader, get func() []*piece)) error {
	found := map[uint64][]byte{}
	for i, record := range slices.Backward(saved) {
		r := codec.NewReader(record)
		readVersion(r)
		for id := r.Uint(); id != 0; id = r.Uint() {
			found[id], a.last = r.Bytes(), max(a.last, id)
		}
		if i == 0 {
			list(r, func() (pieces []*piece) {
				for range readUpTo(r, uint64(r.Len())) {
					p := &piece{id: r.Uint(), last: r.Int(), rows: int(readUpTo(r, frame.MaxBytes))}
					if p.data = slices.Clone(found[p.id]); p.data == nil {
						r.Failf("piece %d is in no record", p.id)
					}
					pieces = append(pieces, p)
				}
				return pieces
			})
		}
		if r.Err() != nil {
			return r.Err()
		}
	}
	return nil
}

func sizeOf(pieces []*piece) (bytes int) {
	for _, p := range pieces {
		bytes += len(p.data)
	}
	return bytes
}
