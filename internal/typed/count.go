package typed

import (
	"cmp"
	"fmt"
	"reflect"
	"time"

	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/rowtype"
	"github.com/headwater/headwater/internal/usercode"
)

// Count returns code that calls f, after every slide-th row of a key, with the accumulator of that
// key's last size rows, or of as many as it has had. first and last are the least and the greatest of
// their event times. A tumbling window that is not full when the input ends is emitted then.
func Count[K, T, A, R any, PA Accumulator[T, A]](key *rowtype.Type[K], in *rowtype.Type[T], out *rowtype.Type[R], size, slide int,
	f func(key K, first, last time.Time, a *A) R,
) (_ usercode.NewProcessor, shape string, err error) {
	if size < 1 || slide < 1 {
		return nil, "", fmt.Errorf("a count window's size and slide must be at least 1, not %d and %d", size, slide)
	}
	w := &countWindows[K, T, A, R, PA]{size: size, slide: slide, pane: size, f: f}
	if size > slide {
		for rest := slide; rest > 0; {
			w.pane, rest = rest, w.pane%rest
		}
	}
	if size/w.pane > progress.MaxPanesPerWindow {
		return nil, "", fmt.Errorf("a window of %d rows that slides by %d is made of %d panes, and the limit is %d; "+
			"choose a longer slide that divides the size", size, slide, size/w.pane, progress.MaxPanesPerWindow)
	}
	codec, err := rowtype.CodecOf[A]()
	if err = cmp.Or(checkReceivers[T, A](), err); err != nil {
		return nil, "", err
	}
	if mutable(reflect.TypeFor[A]()) {
		w.codec = codec
	}
	h := handlers[K, T, T, countState[A], R]{onA: w.add}
	if size == slide {
		h.onEnd = w.close
	}
	code, shape, err := h.compile(key, in, nil, out)
	return code, fmt.Sprintf("%d rows every %d, %s", size, slide, shape), err
}

type countWindows[K, T, A, R any, PA Accumulator[T, A]] struct {
	size, slide int
	pane        int               // The rows of one. Windows that do not overlap are one pane each.
	codec       *rowtype.Codec[A] // Nil if assignment makes a copy that shares nothing.
	f           func(key K, first, last time.Time, a *A) R
}

// countState has the open pane among its own fields, so that a row that fails is taken back.
type countState[A any] struct {
	Since  int64 // The rows since the last window.
	Open   countPane[A]
	Closed []countPane[A] // Those that a later window needs, oldest first.
}

type countPane[A any] struct {
	Rows        int64
	First, Last int64
	Value       A
}

// cover notes that p has gained so many rows between two times.
func (p *countPane[A]) cover(rows, first, last int64) {
	if p.Rows == 0 {
		p.First, p.Last = first, last
	}
	p.Rows, p.First, p.Last = p.Rows+rows, min(p.First, first), max(p.Last, last)
}

func (w *countWindows[K, T, A, R, PA]) add(c *Call[K, countState[A], R], row T) error {
	s := c.State()
	if s.Since++; s.Since <= int64(w.slide-w.size) { // It lies between two windows.
		return nil
	}
	PA(&s.Open.Value).Add(row)
	s.Open.cover(1, c.raw.Time, c.raw.Time)
	if w.size > w.slide && s.Open.Rows == int64(w.pane) {
		s.Closed, s.Open = append(s.Closed, s.Open), countPane[A]{}
	}
	if s.Since < int64(w.slide) {
		return nil
	}
	return w.close(c)
}

// close emits the window that ends with the key's latest row.
func (w *countWindows[K, T, A, R, PA]) close(c *Call[K, countState[A], R]) error {
	s := c.State()
	window, spent := &s.Open, 0
	if w.size > w.slide {
		if p := usercode.Try(c.where, func() { c.fatal = w.merge(c.where, window, s.Closed) }); p != nil {
			c.fatal = p
		}
		if c.fatal != nil {
			return c.fatal
		}
		spent = max(len(s.Closed)-(w.size-w.slide)/w.pane, 0)
	} else if window.Rows == 0 {
		return nil
	}
	clear(s.Closed[:spent])
	// If f fails, only this window is lost. To take the row back would have each later one fail too.
	c.before = countState[A]{Closed: s.Closed[spent:]}
	c.Emit(w.f(c.Key(), c.timeOf(window.First), c.timeOf(window.Last), &window.Value))
	c.Clear()
	s.Closed = c.before.Closed
	return nil
}

// merge gives Merge only copies, as it may keep or change what it is given.
func (w *countWindows[K, T, A, R, PA]) merge(where string, window *countPane[A], panes []countPane[A]) (err error) {
	var data []byte
	part := new(A)
	for i := range panes {
		if w.codec == nil {
			*part = panes[i].Value
		} else if data, err = w.codec.Append(data[:0], &panes[i].Value); err == nil {
			part = new(A)
			err = w.codec.Read(data, part)
		}
		if err != nil {
			return fmt.Errorf("%s cannot copy an accumulator: %w", where, err)
		}
		PA(&window.Value).Merge(part)
		window.cover(panes[i].Rows, panes[i].First, panes[i].Last)
	}
	return nil
}
