package runtime

import (
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/progress"
)

// windowEndColumn is where an aggregate's output has window_end.
const windowEndColumn = 1

// stamp passes on the output of a query's last aggregate one window at a time. The operators up to
// the sinks hold nothing back, so it can tell MISSING_SITES and the sinks' ledgers which window the
// rows in hand are of, and the rows need carry nothing.
type stamp struct {
	*lastAggregate
	next  operator.Operator
	final bool

	settled progress.Time // The ledgers are up to date through here.
	end     progress.Time // Of the window in hand.
	missing string        // From it.

	part     *batch.Batch
	sequence []uint32
}

// stamped returns the operator that takes an aggregate's output on to next.
func (t *Task) stamped(step *plan.Step, next operator.Operator) operator.Operator {
	if last := t.waits.find(step); last != nil {
		return last.newStamp(next, true)
	}
	return next
}

func (l *lastAggregate) newStamp(next operator.Operator, final bool) *stamp {
	return &stamp{lastAggregate: l, next: next, final: final, settled: progress.Start, end: progress.Start, part: batch.New(l.step.Schema)}
}

func (s *stamp) Rows(b *batch.Batch) error {
	ends := b.Columns[windowEndColumn].Ints
	if s.final && s.plain(ends[0], ends[b.Len-1]) {
		return s.next.Rows(b)
	}
	s.sequence = batch.Sequence(s.sequence, b.Len)
	for from, to := 0, 0; from < b.Len; from = to {
		for to < b.Len && ends[to] == ends[from] {
			to++
		}
		window := b
		if to-from < b.Len {
			window = s.part
			window.Select(b, s.sequence[from:to])
		}
		if err := s.pass(window, ends[from]); err != nil {
			return err
		}
	}
	return nil
}

// plain reports whether some final windows correct nothing and lack no site. A site is counted for
// one stretch of time, so the first and the last speak for those between.
func (s *stamp) plain(first, last progress.Time) bool {
	return s.firstShown(progress.Start) > last && s.sites.missing(first, true) == "" && s.sites.missing(last, true) == ""
}

// pass sends on some rows of the window that ends at end.
func (s *stamp) pass(b *batch.Batch, end progress.Time) error {
	if end != s.end {
		if err := s.settle(end - 1); err != nil {
			return err
		}
		s.end, s.missing = end, s.sites.missing(end, s.final)
	}
	for _, ledger := range s.ledgers {
		if !s.final || ledger.First(end-1) == end {
			ledger.Collect(end)
		}
	}
	s.task.waits.missing = s.missing
	err := s.next.Rows(b)
	s.task.waits.missing = ""
	for _, ledger := range s.ledgers {
		ledger.Pause()
	}
	return err
}

// settle says that every window through a time has been passed on, those without rows too.
func (s *stamp) settle(through progress.Time) error {
	for _, ledger := range s.ledgers {
		if err := ledger.Settle(s.settled, through, s.final); err != nil {
			return err
		}
	}
	s.settled, s.end = through, progress.Start
	return nil
}

func (s *stamp) Advance(to progress.Time) error {
	if err := s.settle(to); err != nil {
		return err
	}
	return s.next.Advance(to)
}
