package runtime

import (
	"slices"

	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/frame"
	"github.com/headwater/headwater/internal/progress"
)

// maxLives is how many starts of a sender a receiver knows the frames of.
const maxLives = 32

// chain is what a receiver knows of the frames that it has taken.
//
// Each start of a task is a life. A frame leaves only once a checkpoint holds it, so one life never
// gives two frames one number. But a life may begin from an older checkpoint or from none, and then
// its first frame does not follow the last one taken.
type chain struct {
	sequence uint64
	sum      uint32
	lives    []life // The latest last.
}

type life struct{ incarnation, sequence uint64 }

func (c *chain) repeats(h frame.Header) bool {
	return slices.ContainsFunc(c.lives, func(l life) bool { return l.incarnation == h.Incarnation && h.Sequence <= l.sequence })
}

func (c *chain) continuedBy(h frame.Header) bool {
	return h.Sequence == c.sequence+1 && h.Previous == c.sum
}

func (c *chain) add(h frame.Header, sum uint32) {
	c.sequence, c.sum = h.Sequence, sum
	c.lives = slices.DeleteFunc(c.lives, func(l life) bool { return l.incarnation == h.Incarnation })
	c.lives = append(c.lives[max(len(c.lives)+1-maxLives, 0):], life{h.Incarnation, h.Sequence})
}

func (c *chain) write(w *codec.Writer) {
	w.Uint(c.sequence)
	w.Uint(uint64(c.sum))
	w.Uint(uint64(len(c.lives)))
	for _, l := range c.lives {
		w.Uint(l.incarnation)
		w.Uint(l.sequence)
	}
}

func (c *chain) read(r *codec.Reader) {
	c.sequence, c.sum = r.Uint(), uint32(r.Uint())
	for left := r.Uint(); left > 0 && r.Err() == nil; left-- {
		c.lives = append(c.lives, life{r.Uint(), r.Uint()})
	}
}

// breach is a frame that does not follow the last, and how far the sender had got before it.
type breach struct {
	expected, came uint64        // Sequence numbers.
	reached        progress.Time // The least watermark of the streams of partials.
	skipped        progress.Time // The end of the last pane that is not taken again.
	torn           bool          // Whether only part of that pane may have come.
	partials, rows bool          // Whether it has unfinished streams of each kind.
}

// mend prepares for a sender that may send again, in other frames, what has been taken. A pane is
// sent once, and after those before it, so its end tells whether it has been.
func (r *receiver) mend(h frame.Header) *breach {
	b := &breach{expected: r.sequence + 1, came: h.Sequence, reached: progress.End, skipped: progress.Start}
	for i, e := range r.streams {
		in := &r.inflows[i]
		in.skip = max(e.watermark, in.taken)
		switch {
		case e.watermark == progress.End:
		case in.partials:
			b.partials, b.reached, b.skipped = true, min(b.reached, e.watermark), max(b.skipped, in.skip)
			b.torn = b.torn || in.taken > e.watermark
		default:
			b.rows = true
		}
	}
	return b
}

// tell says what a breach has cost, once its frame has been taken.
func (r *receiver) tell(b *breach) {
	t, site := r.task, r.channel.From.Site.Name
	if b.came > b.expected {
		what := "rows"
		if b.partials {
			what += " from event time " + t.timeText(b.reached) + r.resumedAt(b.reached)
		}
		t.notice("frames %d to %d from site %s are lost, so results may lack its %s", b.expected, b.came-1, site, what)
		return
	}
	text := "site " + site + " has lost its checkpoint or gone back to an older one"
	if !b.partials && !b.rows {
		text += "; its input had ended, so what it sends is skipped"
	}
	if b.partials {
		text += "; what it sends for event times before " + t.timeText(b.skipped) + " is skipped, as those were counted"
	}
	if b.torn {
		text += ", but from " + t.timeText(b.reached) + " perhaps only in part"
	}
	if b.rows {
		text += "; rows that it sends straight to a sink may be repeated"
	}
	t.notice("%s; open windows lack any rows that it cannot read again", text)
}

// resumedAt says where the streams of partials stand after a gap, if the frame in hand has shown it.
func (r *receiver) resumedAt(before progress.Time) string {
	at := before
	for i, e := range r.streams {
		if in := r.inflows[i]; in.partials {
			at = max(at, e.watermark, in.taken)
		}
	}
	if at == before {
		return " on"
	}
	return " to " + r.task.timeText(at)
}
