// Package backlog holds what a task has made for a link that cannot carry it yet, and merges it.
//
// A backlog is a list of pieces, which are frames that have no number. Merging decodes them, passes
// each stream through an operator that combines its rows, if it has one, and packs the outcome into
// full frames. As within any frame, the rows of a stream keep their order unless they are combined,
// and a watermark may fall behind later rows but never overtakes earlier ones.
package backlog

import (
	"slices"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/frame"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
)

// pieceBytes is what a piece weighs besides its rows, so that watermarks alone fill a backlog too.
const pieceBytes = 256

// Stream says how one of the streams of a channel may be merged.
type Stream struct {
	frame.Stream
	// Peaks says that the receiver needs the watermark before the last one.
	Peaks bool
	// Merger, if not nil, returns an operator that takes the stream, and emits all that it has
	// combined by the time that it ends. The receiver of such a stream needs no other watermark.
	Merger func(next operator.Operator) operator.Operator
}

// Config describes a backlog. Its sizes are those of rows in memory, as frame.Builder counts them.
type Config struct {
	Streams     []Stream
	Fingerprint uint64
	FrameBytes  int // Of a full frame.
	// MaxBytes is the size at which a backlog whose rows can be combined is full. Any other is full
	// once it makes a frame.
	MaxBytes int
}

// Backlog is that of one channel.
type Backlog struct {
	Config
	merges bool
	pieces []piece
	size   int // The sum of their weights.
	merged int // What that was after the last merge.
	bytes  int // Of their data.
	saved  int // How many of them earlier Saves hold.
}

type piece struct {
	data   []byte
	weight int
}

// Sealer takes the frame in a builder, and leaves that empty. arrived is for its frame.Header.
type Sealer func(from *frame.Builder, arrived int64) error

// New returns an empty backlog.
func New(c Config) *Backlog {
	b := &Backlog{Config: c, merges: slices.ContainsFunc(c.Streams, func(s Stream) bool { return s.Merger != nil })}
	if !b.merges {
		b.MaxBytes = c.FrameBytes
	}
	return b
}

// Merges reports whether it can do more than pack frames together.
func (b *Backlog) Merges() bool { return b.merges }

// Empty reports whether it holds nothing.
func (b *Backlog) Empty() bool { return len(b.pieces) == 0 }

// Full reports whether it should be drained, whatever the state of the link.
func (b *Backlog) Full() bool { return b.size >= b.MaxBytes }

// Bytes returns what it takes in memory and in a checkpoint, where it is compressed.
func (b *Backlog) Bytes() int { return b.bytes }

// Add is a Sealer. The backlog is merged whenever it has doubled, so each row costs a constant time
// on average, and so does saving it.
func (b *Backlog) Add(from *frame.Builder, arrived int64) error {
	if err := b.keep(from, arrived); err != nil || b.Full() || b.size < max(2*b.merged, b.FrameBytes) {
		return err
	}
	err := b.Drain(b.keep)
	b.merged = b.size
	return err
}

func (b *Backlog) keep(from *frame.Builder, arrived int64) error {
	weight := from.Size() + pieceBytes
	data, err := from.Build(frame.Header{Fingerprint: b.Fingerprint, Arrived: arrived, From: progress.Start, Until: progress.End})
	if err == nil {
		b.push(piece{data, weight})
	}
	return err
}

func (b *Backlog) push(p piece) {
	b.pieces, b.size, b.bytes = append(b.pieces, p), b.size+p.weight, b.bytes+len(p.data)
}

// Drain empties the backlog, and gives seal what it held in as few frames as it can.
func (b *Backlog) Drain(seal Sealer) error {
	pieces := b.pieces
	if len(pieces) == 0 {
		return nil
	}
	b.pieces, b.size, b.merged, b.bytes, b.saved = nil, 0, 0, 0, 0

	streams, inlets := make([]frame.Stream, len(b.Streams)), make([]operator.Operator, len(b.Streams))
	out := &packer{seal: seal, frameBytes: b.FrameBytes}
	outlets := make([]outlet, len(b.Streams))
	for i, s := range b.Streams {
		outlets[i] = outlet{packer: out, index: i, peaks: s.Peaks}
		if streams[i], inlets[i] = s.Stream, &outlets[i]; s.Merger != nil {
			inlets[i] = s.Merger(&outlets[i])
		}
	}
	out.builder = frame.NewBuilder(streams)
	rows := func(stream int, rows *batch.Batch) error { return inlets[stream].Rows(rows) }
	advance := func(stream int, to progress.Time) error { return inlets[stream].Advance(to) }
	decoder := frame.NewDecoder(streams, b.Fingerprint)
	for i, p := range pieces {
		h, err := frame.ReadHeader(p.data)
		if i == 0 || out.builder.Empty() && !b.merges {
			out.arrived = h.Arrived
		}
		if err == nil {
			_, err = decoder.Decode(p.data, rows, advance)
		}
		if err != nil {
			return err
		}
	}
	for i, s := range b.Streams {
		if s.Merger != nil {
			outlets[i].unended = true
			if err := inlets[i].Advance(progress.End); err != nil {
				return err
			}
		}
	}
	return out.cut()
}

// Save writes whether it starts afresh, and then the pieces: all, or those since the last Save.
func (b *Backlog) Save(w *codec.Writer, all bool) {
	if all {
		b.saved = 0
	}
	w.Bool(b.saved == 0)
	for _, p := range b.pieces[b.saved:] {
		w.Int(int64(p.weight))
		w.Bytes(p.data)
	}
	b.saved = len(b.pieces)
}

// Load restores a new backlog from a Save of all and the Saves after it, newest first.
func (b *Backlog) Load(saved [][]byte) error {
	if first := slices.IndexFunc(saved, func(data []byte) bool { return codec.NewReader(data).Bool() }); first >= 0 {
		saved = saved[:first+1]
	}
	for _, data := range slices.Backward(saved) {
		r := codec.NewReader(data)
		for r.Bool(); r.Len() > 0 && r.Err() == nil; {
			b.push(piece{weight: int(r.Int()), data: slices.Clone(r.Bytes())})
		}
		if r.Err() != nil {
			return r.Err()
		}
	}
	return nil
}

// packer makes full frames.
type packer struct {
	builder    *frame.Builder
	seal       Sealer
	frameBytes int
	arrived    int64
}

func (p *packer) cut() error {
	if p.builder.Empty() {
		return nil
	}
	return p.seal(p.builder, p.arrived)
}

// outlet is the operator that gives a packer one stream.
type outlet struct {
	*packer
	index   int
	peaks   bool
	unended bool // The end that comes now only empties a merger.
}

func (o *outlet) Rows(b *batch.Batch) error {
	if o.builder.Size()+b.Size() > frame.MaxBytes/4 { // A huge row must not make a frame too large.
		if err := o.cut(); err != nil {
			return err
		}
	}
	if o.builder.Add(o.index, b); o.builder.Size() < o.frameBytes {
		return nil
	}
	return o.cut()
}

func (o *outlet) Advance(to progress.Time) error {
	if o.unended {
		return nil
	}
	if o.peaks && to == progress.End { // A frame has one watermark for a stream.
		if err := o.cut(); err != nil {
			return err
		}
	}
	o.builder.Advance(o.index, to)
	return nil
}
