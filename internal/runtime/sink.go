package runtime

import (
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/latency"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/progress"
)

// sink is the operator that ends a stream in a connector.
type sink struct {
	connector.Sink
	task   *Task
	step   *plan.Step
	opened bool
	delays *latency.Histogram
	// unflushed has an entry for each block or frame since the last flush that gave it rows.
	unflushed []written
}

type written struct {
	arrived time.Time
	rows    int
}

func (s *sink) Rows(b *batch.Batch) error {
	if n := len(s.unflushed); n == 0 || !s.unflushed[n-1].arrived.Equal(s.task.arrived) {
		s.unflushed = append(s.unflushed, written{arrived: s.task.arrived})
	}
	s.unflushed[len(s.unflushed)-1].rows += b.Len
	s.task.Stats.Written.Add(int64(b.Len))
	return s.Write(b)
}

func (s *sink) Advance(progress.Time) error { return nil }

func (s *sink) flush() error {
	if len(s.unflushed) == 0 {
		return nil
	}
	err := s.Flush()
	now := time.Now()
	for _, w := range s.unflushed {
		s.delays.Add(now.Sub(w.arrived), w.rows)
	}
	s.unflushed = s.unflushed[:0]
	return err
}
