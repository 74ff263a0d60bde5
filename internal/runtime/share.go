package runtime

import (
	"slices"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
)

// cut parts the rows of a split that two versions of a pipeline both read. It goes by event times
// alone, so both find the same place however they make their blocks.
type cut struct {
	// A row is the earlier version's if it is before At, and no row before it has reached Past.
	At   progress.Time `json:"at"`
	Past progress.Time `json:"past"`
	// Edge is about where the later version's windows begin to be whole.
	Edge progress.Time `json:"edge"`
}

var noCut = cut{progress.Start, progress.Start, progress.Start}

// precedes reports whether a row is the earlier version's, given the greatest event time before it.
func (c cut) precedes(time, shown progress.Time) bool { return time < c.At && shown < c.Past }

// share is the part of a source's rows that one version of a pipeline counts.
type share struct {
	scan        *scan
	from, until cut
	yielded     bool // Whether until and bequest are set.
	leavesBad   bool // Whether the next version will reject the bad rows that both read.
	bequest     []byte

	unsaved bool // Whether no checkpoint has the bequest.
	hurried bool // Whether the share ends with what has been read.
}

func (sh *share) writeCuts(w *codec.Writer) {
	for _, c := range []cut{sh.from, sh.until} {
		w.Int(c.At)
		w.Int(c.Past)
		w.Int(c.Edge)
	}
	w.Bool(sh.leavesBad)
}

func (sh *share) readCuts(r *codec.Reader) {
	sh.from, sh.until, sh.leavesBad = cut{r.Int(), r.Int(), r.Int()}, cut{r.Int(), r.Int(), r.Int()}, r.Bool()
}

func (sh *share) save(w *codec.Writer, all bool) {
	w.Int(sh.scan.latest)
	sh.writeCuts(w)
	if all || sh.unsaved {
		w.Bytes(sh.bequest)
	} else {
		w.Bytes(nil)
	}
	sh.unsaved = false
}

func (sh *share) load(saved [][]byte) error {
	for _, data := range slices.Backward(saved) {
		r := codec.NewReader(data)
		sh.scan.latest = r.Int()
		sh.readCuts(r)
		if bequest := r.Bytes(); len(bequest) > 0 {
			sh.bequest, sh.yielded = slices.Clone(bequest), true
		}
		if r.Err() != nil {
			return r.Err()
		}
	}
	if sh.scan.from = sh.from.Edge; sh.yielded {
		sh.scan.until = sh.until.Edge
	}
	return nil
}

// shownBy returns the greatest event time of a split that has not ended, as its watermark implies.
func (s *scan) shownBy(sp *split) progress.Time { return sp.time.Watermark + s.op.Delay }

// abandon ends a split whose other rows are the next version's.
func (s *scan) abandon(sp *split) {
	if sp.time.Watermark == progress.End {
		return
	}
	done := max(sp.Size(), sp.done)
	s.task.Stats.Done.Add(done - sp.done)
	sp.time.Watermark, sp.done = progress.End, done
	sp.abandoned.Store(true)
	if r := &s.reader; s.team == nil {
		r.update(func() { r.cursors.raise(sp.cursor, batch.MaxTimestamp) }) // A Read that waits must hold no other split back.
	}
}

// porter stands between an intake and the task, and lets through the rows of the scan's share.
type porter struct {
	operator.Discards
	scan    *scan
	split   *split
	shown   progress.Time // By the split, before the block.
	horizon progress.Time // That the block was prepared with.
	skipped int

	rows []uint32
	kept *batch.Batch
}

// deliver passes a block on, and returns how many of its records this version has counted.
func (p *porter) deliver(slot *slot) (int, error) {
	s, sp := p.scan, slot.split
	p.split, p.shown, p.horizon, p.skipped = sp, s.shownBy(sp), slot.horizon, 0
	sp.future = sp.future && slot.latest == progress.Start
	next := s.next
	if s.op.Time >= 0 && (s.share.yielded || p.shown < s.share.from.Past) {
		next = p
	}
	err := slot.intake.Deliver(&sp.time, p, next)
	return slot.intake.Records() - p.skipped, err
}

// Reject takes the records that the intake finds bad.
func (p *porter) Reject(b *batch.Batch, schema batch.Schema, row int, reason string) error {
	s := p.scan
	if s.op.Time >= 0 && len(b.Columns) > 0 {
		p.split.future = b.Columns[s.op.Time].Ints[row] > p.horizon
	}
	if s.share.leavesBad {
		p.skipped++
		return nil
	}
	return p.Discards.Reject(b, schema, row, reason)
}

func (p *porter) Rows(b *batch.Batch) error {
	s, shown := p.scan, p.shown
	p.rows = p.rows[:0]
	for row, time := range b.Columns[s.op.Time].Ints {
		if !s.share.from.precedes(time, shown) && (!s.share.yielded || s.share.until.precedes(time, shown)) {
			p.rows = append(p.rows, uint32(row))
		}
		shown = max(shown, time)
	}
	p.skipped += b.Len - len(p.rows)
	switch len(p.rows) {
	case 0:
		return nil
	case b.Len:
		return s.next.Rows(b)
	}
	if p.kept == nil {
		p.kept = batch.New(s.step.Schema)
	}
	p.kept.Select(b, p.rows)
	return s.next.Rows(p.kept)
}

func (p *porter) Advance(to progress.Time) error { return p.scan.advance(to) }
