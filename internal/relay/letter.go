package relay

import (
	"fmt"
	"math"
	"time"

	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/frame"
	"github.com/headwater/headwater/internal/progress"
)

// version numbers letters, messages and what a checkpoint holds of them, the codec included.
const version = 1

// kind says what a note tells.
type kind uint8

const (
	// From an origin to a point.
	noteShare    kind = iota // Partials, in data. Those of an open pane come with their arrivals.
	noteCover                // The shares so far of a span are a loan, and there are count of them.
	notePass                 // It lends nothing more through a time, and will lend later.
	noteLeave                // It lends nothing more.
	noteWithdraw             // It has sent all its loans itself.
	noteAsk                  // It waits for a receipt through a time.
	// From a point to an origin.
	noteBack    // It does not hold the loans in a span.
	noteHolding // It answers noteAsk. If count is 1, the loans are on their way.
	noteWaiting // It waits for a loan.
	noteLead    // It needs instalments from count microseconds before a pane closes.
	// Between any two members.
	noteRoute // A message of the routers, in data.
	noteBye   // The task has ended. The loans that it has passed on through a time have arrived.
	// From the receiver to an origin.
	noteReceipt // Its checkpoint holds all through a time.
	noteRefusal // It has not applied all of a cover.
	kinds
)

// note is a part of a letter. Each kind has only some of the fields.
type note struct {
	kind     kind
	stream   uint64
	cover    cover // A note that names a time or a span has only that.
	count    uint64
	arrived  time.Time // When the row came that closed a cover's last pane.
	data     []byte
	arrivals []uint32
}

// letter is all that one member has to tell another at a time. It is sent as
//
//	version (1 byte) | packing (1) | life, number (varints) | notes, perhaps compressed
//
// The receiver's letters have no life or number.
type letter struct {
	life, number uint64
	notes        []note
}

func (l letter) encode() ([]byte, error) {
	var body codec.Writer
	var stream uint64
	for _, n := range l.notes {
		n.write(&body, n.stream != stream)
		stream = n.stream
	}
	packed, compressed, err := frame.Compress(body.Buf)
	w := codec.Writer{Buf: append(make([]byte, 0, len(packed)+16), version)}
	w.Bool(compressed)
	w.Uint(l.life)
	w.Uint(l.number)
	return append(w.Buf, packed...), err
}

func parseLetter(data []byte) (l letter, err error) {
	r := codec.NewReader(data)
	readVersion(r)
	compressed := r.Bool()
	if l.life, l.number = r.Uint(), r.Uint(); r.Err() != nil {
		return letter{}, r.Err()
	}
	if data = data[len(data)-r.Len():]; compressed {
		if data, err = frame.Decompress(nil, data); err != nil {
			return letter{}, err
		}
	}
	var stream uint64
	for r = codec.NewReader(data); r.Len() > 0; stream = l.notes[len(l.notes)-1].stream {
		if l.notes = append(l.notes, readNote(r, stream)); len(l.notes) > maxNotes {
			return letter{}, fmt.Errorf("%w: a letter has more than %d notes", codec.ErrMalformed, maxNotes)
		}
	}
	return l, r.Err()
}

// maxNotes bounds those of one letter.
const maxNotes = 4096

func readVersion(r *codec.Reader) {
	if v := r.Uint(); v != version {
		r.Failf("it has version %d of the relay, and this program has version %d; run the same release at every site", v, version)
	}
}

// write leaves out the stream unless it is another than that of the note before.
func (n note) write(w *codec.Writer, named bool) {
	if !named {
		w.Uint(uint64(n.kind) << 1)
	} else {
		w.Uint(uint64(n.kind)<<1 | 1)
		w.Uint(n.stream)
	}
	switch n.kind {
	case noteShare:
		w.Bytes(n.data)
		w.Uint(uint64(len(n.arrivals)))
		for _, count := range n.arrivals {
			w.Uint(uint64(count))
		}
	case noteCover:
		n.cover.write(w, span{})
		w.Uint(n.count)
		w.Int(n.arrived.UnixMicro())
	case noteRefusal:
		n.cover.write(w, span{})
	case noteBack:
		n.cover.span.write(w)
	case notePass, noteAsk, noteBye, noteReceipt:
		w.Int(n.cover.through)
	case noteHolding, noteLead:
		w.Uint(n.count)
	case noteRoute:
		w.Bytes(n.data)
	}
}

func readNote(r *codec.Reader, stream uint64) note {
	head := readUpTo(r, uint64(kinds)<<1-1)
	n := note{kind: kind(head >> 1), stream: stream}
	if head&1 == 1 {
		n.stream = r.Uint()
	}
	switch n.kind {
	case noteShare:
		n.data = r.Bytes()
		for range readUpTo(r, uint64(r.Len())) {
			n.arrivals = append(n.arrivals, uint32(readUpTo(r, math.MaxUint32)))
		}
	case noteCover:
		n.cover, n.count, n.arrived = readCover(r, span{}), r.Uint(), time.UnixMicro(r.Int())
	case noteRefusal:
		n.cover = readCover(r, span{})
	case noteBack:
		n.cover.span = readSpan(r)
	case notePass, noteAsk, noteBye, noteReceipt:
		n.cover.through = r.Int()
	case noteHolding, noteLead:
		n.count = r.Uint()
	case noteRoute:
		n.data = r.Bytes()
	}
	return n
}

func readUpTo(r *codec.Reader, most uint64) uint64 {
	v := r.Uint()
	if v > most {
		r.Failf("%d is over its limit of %d", v, most)
		return 0
	}
	return v
}

func (s span) write(w *codec.Writer) {
	w.Int(s.through)
	w.Uint(uint64(s.through - s.from))
}

func readSpan(r *codec.Reader) span {
	through := r.Int()
	s := span{through - progress.Time(r.Uint()), through}
	if s.empty() {
		r.Failf("a span of panes is empty")
	}
	return s
}

// write leaves out the span if it is that of the cover before, as it mostly is in a claim.
func (c cover) write(w *codec.Writer, before span) {
	w.Uint(uint64(c.origin)<<16 | uint64(c.tag))
	w.Uint(uint64(c.lane))
	if c.span == before {
		w.Uint(uint64(c.lanes) << 1)
	} else {
		w.Uint(uint64(c.lanes)<<1 | 1)
		c.span.write(w)
	}
}

func readCover(r *codec.Reader, before span) cover {
	who, lane, lanes := readUpTo(r, 1<<48-1), readUpTo(r, math.MaxUint8), readUpTo(r, math.MaxUint8<<1|1)
	c := cover{span: before, origin: uint32(who >> 16), tag: uint16(who), lane: uint8(lane), lanes: uint8(lanes >> 1)}
	if lanes&1 == 1 {
		c.span = readSpan(r)
	}
	if c.lane >= c.lanes || c.empty() {
		r.Failf("a cover has lane %d of %d, or no panes", c.lane, c.lanes)
	}
	return c
}

// dated returns a note that names a time.
func dated(k kind, through progress.Time) note {
	return note{kind: k, cover: cover{span: span{through: through}}}
}

func back(over span) note { return note{kind: noteBack, cover: cover{span: over}} }
