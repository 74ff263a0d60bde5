package runtime

import (
	"context"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/progress"
)

// A peek looks for a good row in a short stretch of a split, and failing that in a long one.
const (
	shortPeekBytes = 256
	longPeekBytes  = 256 << 10
)

// peek queues the event time of a split's first good row, and moves its cursor there. Without it,
// no window could close until every split had delivered a block, which for small files is all.
//
// That row is about to give the split the watermark of its time less the delay, and is not itself
// behind that. So the split can have this watermark now, and each row finds the one it would have.
func (r *reader) peek(ctx context.Context, c *cursor, s *slot) {
	first := firstTime{column: r.timeColumn, time: progress.Start}
	for _, size := range []int{shortPeekBytes, longPeekBytes} {
		// A fault is left to the Read that meets it, which comes after the rows before it.
		if first.time != progress.Start || c.Split.(connector.Peeker).Peek(ctx, s.block, size) != nil {
			break
		}
		s.intake.Prepare(s.block.Decode(), r.horizon())
		_ = s.intake.Deliver(&progress.Split{Watermark: progress.Start}, &first, &first) // A firstTime never fails.
	}
	c.unpeeked = false
	s.split, s.err, s.peeked, s.first = c.split, nil, true, first.time
	s.decoded.Store(true)
	r.queue <- s
	r.update(func() {
		r.cursors.raise(c, first.time)
		r.cursors.put(c)
	})
}

// firstTime takes the output of an intake, and notes the event time of its first row. It ignores
// bad rows, which are counted when they are read.
type firstTime struct {
	column int
	time   progress.Time
}

func (f *firstTime) Rows(b *batch.Batch) error {
	f.time = b.Columns[f.column].Ints[0]
	return nil
}

func (*firstTime) Advance(progress.Time) error                          { return nil }
func (*firstTime) Reject(*batch.Batch, batch.Schema, int, string) error { return nil }
func (*firstTime) Late(*batch.Batch, batch.Schema, int, string) error   { return nil }
