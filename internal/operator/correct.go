package operator

import (
	"slices"
	"sort"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/progress"
)

// shownBytes is about what a shown window takes besides its rows.
const shownBytes = 64

// Corrector stands before a sink that takes corrections. It keeps the provisional rows just as the
// sink got them, so that each deletion matches an insertion whatever becomes of the query, and
// passes on only the difference when a window is given again. Every batch it makes has Deleted.
type Corrector struct {
	next    Operator
	budget  *Budget
	ledgers []*Ledger
	open    *Ledger // The one that the rows in hand are for, if any.
	size    int

	view, out *batch.Batch
	row       codec.Writer
}

// Ledger holds what a sink has been shown of the open windows of one aggregate.
type Ledger struct {
	c       *Corrector
	windows []shown // In order of their ends.
	// changed has the rows of each window that has changed since the last Save, none if it has gone.
	// It is nil until the first Save.
	changed map[progress.Time][]byte
	coming  shown // The new rows of the window in hand.
}

// shown is the rows of one window, each as codec.Writer.Bytes writes it.
type shown struct {
	end  progress.Time
	rows []byte
}

// NewCorrector returns a corrector for a sink with the given columns.
func NewCorrector(schema batch.Schema, budget *Budget, next Operator) *Corrector {
	return &Corrector{next: next, budget: budget, view: &batch.Batch{}, out: batch.New(schema)}
}

// NewLedger adds a ledger for one more aggregate.
func (c *Corrector) NewLedger() *Ledger {
	l := &Ledger{c: c}
	c.ledgers = append(c.ledgers, l)
	return l
}

// Size implements Stateful.
func (c *Corrector) Size() int { return c.size }

// Advance implements Operator.
func (c *Corrector) Advance(to progress.Time) error { return c.next.Advance(to) }

// Rows implements Operator. Unless a ledger is collecting them, they are final insertions.
func (c *Corrector) Rows(b *batch.Batch) error {
	if l := c.open; l != nil {
		l.coming.rows = c.appendRows(l.coming.rows, b)
		return nil
	}
	inserts := slices.Grow(c.view.Deleted[:0], b.Len)[:b.Len]
	*c.view = *b
	c.view.Deleted = inserts
	return c.next.Rows(c.view)
}

// Collect makes the rows that reach the corrector before Pause count towards the window that ends
// at end. Those of an earlier window must have been settled.
func (l *Ledger) Collect(end progress.Time) { l.c.open, l.coming.end = l, end }

// Pause ends a Collect. The window may be collected again before it is settled.
func (l *Ledger) Pause() { l.c.open = nil }

// First returns the end of the first shown window after t, or progress.End.
func (l *Ledger) First(t progress.Time) progress.Time {
	if i := l.after(t); i < len(l.windows) {
		return l.windows[i].end
	}
	return progress.End
}

// Last returns the end of the last shown window, or progress.Start.
func (l *Ledger) Last() progress.Time {
	if len(l.windows) == 0 {
		return progress.Start
	}
	return l.windows[len(l.windows)-1].end
}

func (l *Ledger) after(t progress.Time) int {
	return sort.Search(len(l.windows), func(i int) bool { return l.windows[i].end > t })
}

// Settle corrects the windows that end after one time and by another: the one that has been
// collected to its new rows, and the others to none. It forgets them if they are final.
func (l *Ledger) Settle(after, through progress.Time, final bool) error {
	coming := l.coming
	l.coming.rows = nil
	for {
		end, rows := l.First(after), []byte(nil)
		if coming.rows != nil && coming.end > after && coming.end <= end {
			end, rows = coming.end, coming.rows
		}
		if end > through || end == progress.End {
			return l.c.flush()
		}
		var kept []byte
		if !final {
			kept = slices.Clone(rows)
		}
		if err := l.c.correct(l.swap(end, kept), rows); err != nil {
			return err
		}
		after = end
	}
}

// swap keeps rows as those of a window, and returns the ones that it had.
func (l *Ledger) swap(end progress.Time, rows []byte) (old []byte) {
	i := l.after(end - 1)
	if i < len(l.windows) && l.windows[i].end == end {
		old = l.windows[i].rows
	}
	grown := len(rows) - len(old)
	switch {
	case old == nil && rows == nil:
		return nil
	case old == nil:
		l.windows, grown = slices.Insert(l.windows, i, shown{end, rows}), grown+shownBytes
	case rows != nil:
		l.windows[i].rows = rows
	case i == 0: // Windows close from the front, which must not move all the others.
		l.windows[0], l.windows, grown = shown{}, l.windows[1:], grown-shownBytes
	default:
		l.windows, grown = slices.Delete(l.windows, i, i+1), grown-shownBytes
	}
	if l.changed != nil {
		l.changed[end] = rows
	}
	// This never fails the task: whoever shows windows stops when they take too much.
	l.c.size, l.c.budget.used = l.c.size+grown, l.c.budget.used+grown
	return old
}

// correct deletes the old rows that are not among the new, and then inserts the new ones that were
// not among the old.
func (c *Corrector) correct(old, rows []byte) error {
	surplus := map[string]int{} // How many more times a row is in old.
	if old != nil && rows != nil {
		for row := range eachRow(old) {
			surplus[string(row)]++
		}
		for row := range eachRow(rows) {
			surplus[string(row)]--
		}
	}
	if err := c.emit(old, true, surplus); err != nil {
		return err
	}
	return c.emit(rows, false, surplus)
}

// emit deletes or inserts rows: all of them if surplus is empty, else as many as bring it to zero.
func (c *Corrector) emit(rows []byte, deleted bool, surplus map[string]int) error {
	sign := -1
	if deleted {
		sign = 1
	}
	for row := range eachRow(rows) {
		if len(surplus) > 0 {
			if surplus[string(row)]*sign <= 0 {
				continue
			}
			surplus[string(row)] -= sign
		}
		readRow(codec.NewReader(row), c.out)
		c.out.Deleted = append(c.out.Deleted, deleted)
		if err := flushIfFull(c.out, c.flush); err != nil {
			return err
		}
	}
	return nil
}

func (c *Corrector) flush() error {
	if c.out.Len == 0 {
		return nil
	}
	defer c.out.Reset()
	return c.next.Rows(c.out)
}
