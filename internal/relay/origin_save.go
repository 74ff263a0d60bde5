package relay

import (
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/progress"
)

// Idle reports whether checkpoints can do without the stream. Once false, it stays so.
func (st *Stream) Idle() bool {
	st.used = st.used || st.plainThrough > st.cut
	return !st.used
}

// Save writes what it holds as an origin: all of it, or without the pieces that it has written before.
// Where they went is not saved, as a new life sends them all directly.
func (st *Stream) Save(w *codec.Writer, all bool) {
	st.archive.save(w, all, func(w *codec.Writer, put func([]*piece)) {
		for _, at := range []int64{st.watermark, st.peak, st.cut, st.plainThrough, max(st.point.floor, st.point.flushed)} {
			w.Int(at)
		}
		var loose []*piece
		for _, in := range st.instalments {
			loose = append(loose, in.piece)
		}
		for _, c := range st.fresh {
			if c.saved == nil {
				c.saved = newPiece(c.Batch)
			}
			loose = append(loose, c.saved)
		}
		put(loose)
		for _, l := range st.loans {
			l.write(w, span{})
			put(l.pieces)
		}
	})
}

// Load restores a new stream from a Save of all and the Saves after it, newest first.
func (st *Stream) Load(saved [][]byte) error {
	var loose []*piece
	err := st.archive.load(saved, func(r *codec.Reader, get func() []*piece) {
		st.watermark, st.peak, st.cut, st.plainThrough, st.point.floor = r.Int(), r.Int(), r.Int(), r.Int(), r.Int()
		for loose = get(); r.Len() > 0; {
			l := &loan{cover: readCover(r, span{}), pieces: get()}
			st.loans, st.held = append(st.loans, l), st.held+sizeOf(l.pieces)
		}
	})
	if err != nil {
		return err
	}
	b := batch.New(st.Schema)
	for _, p := range loose {
		if err := decode(b, p.data); err != nil {
			return err
		}
		st.hold(b, nil)
	}
	st.used, st.restored = len(saved) > 0, !st.empty()
	return nil
}

// Resume says what watermark its channel has sent the plain way, which an idle stream has not saved.
func (st *Stream) Resume(sent progress.Time) {
	if st.point.raise(sent); st.empty() && sent > st.cut {
		st.cut, st.watermark = sent, sent
	}
}
