package frame

import (
	"fmt"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/progress"
)

// Decoder reads frames. It keeps only working space between them, so one decoder can serve any
// number of senders, a frame at a time.
type Decoder struct {
	streams     []Stream
	fingerprint uint64

	body       []byte
	batches    []*batch.Batch // By stream, made on first use.
	places     places
	origin     batch.Origin
	watermarks []watermark
}

type watermark struct {
	stream int
	to     progress.Time
}

// NewDecoder returns a decoder for frames of the given streams and fingerprint.
func NewDecoder(streams []Stream, fingerprint uint64) *Decoder {
	return &Decoder{streams: streams, fingerprint: fingerprint, batches: make([]*batch.Batch, len(streams)), places: newPlaces()}
}

// Decode checks a frame's version, checksum and fingerprint. Then it lends each batch to rows, and
// calls advance for each stream whose watermark moved. It returns their first error as it is.
//
// A frame that passes those checks and is still malformed may have had some of its rows delivered,
// but no watermark. The header is valid whenever the checksum is.
func (d *Decoder) Decode(
	data []byte, rows func(stream int, b *batch.Batch) error, advance func(stream int, to progress.Time) error,
) (Header, error) {
	h, p, body, err := open(data)
	if err != nil {
		return h, err
	}
	if h.Fingerprint != d.fingerprint {
		return h, fmt.Errorf("%w: task %d sent fingerprint %016x where %016x is expected; run the same pipeline at every site",
			ErrFingerprint, h.Task, h.Fingerprint, d.fingerprint)
	}
	switch p {
	case plain:
	case compressed:
		if body, err = Decompress(d.body, body); err != nil {
			return h, err
		}
		d.body = keep(body)
	default:
		return h, fmt.Errorf("%w: its packing %d is unknown", ErrMalformed, p)
	}
	r := codec.NewReader(body)
	r.Limit(MaxBytes)
	for left := r.Uint(); left > 0; left-- {
		stream, b := d.readBatch(r)
		if r.Err() != nil {
			break
		}
		if err := rows(stream, b); err != nil {
			return h, err
		}
		if b.Size() > keptBytes {
			d.batches[stream] = nil
		}
	}
	if d.readWatermarks(r); r.Err() != nil {
		return h, fmt.Errorf("%w: in frame %d of task %d: %w", ErrMalformed, h.Sequence, h.Task, r.Err())
	}
	for _, w := range d.watermarks {
		if err := advance(w.stream, w.to); err != nil {
			return h, err
		}
	}
	return h, nil
}

func (d *Decoder) readStream(r *codec.Reader) int {
	stream := r.Uint()
	if stream >= uint64(len(d.streams)) {
		r.Failf("it names stream %d, and there are only %d", stream, len(d.streams))
		return 0
	}
	return int(stream)
}

func (d *Decoder) readBatch(r *codec.Reader) (int, *batch.Batch) {
	stream := d.readStream(r)
	if r.Err() != nil {
		return 0, nil
	}
	if d.batches[stream] == nil {
		d.batches[stream] = batch.New(d.streams[stream].Schema)
	}
	b := d.batches[stream]
	placed := d.streams[stream].Origins && d.places.read(r, &d.origin)
	if r.Batch(b); b.Len == 0 {
		r.Failf("a batch has no rows")
	}
	if placed {
		if len(d.origin.Records) != b.Len {
			r.Failf("a batch has %d rows and %d origins", b.Len, len(d.origin.Records))
		}
		b.Origin, b.Records = &d.origin, batch.Sequence(b.Records, b.Len)
	}
	return stream, b
}

// readWatermarks reads the rest of the body.
func (d *Decoder) readWatermarks(r *codec.Reader) {
	d.watermarks = d.watermarks[:0]
	for left := r.Uint(); left > 0 && r.Err() == nil; left-- {
		w := watermark{d.readStream(r), r.Int()}
		if n := len(d.watermarks); n > 0 && w.stream <= d.watermarks[n-1].stream {
			r.Failf("the watermark of stream %d is out of order", w.stream)
		}
		d.watermarks = append(d.watermarks, w)
	}
	if r.Len() > 0 {
		r.Failf("%d bytes follow its end", r.Len())
	}
}
