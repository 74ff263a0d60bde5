package runtime

import (
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/latency"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/progress"
)

// sink is the operator that ends a stream in a connector.
type sink struct {
	connector.Sink
	task     *Task
	step     *plan.Step
	name     string
	holder   connector.Holder // Nil unless the sink is one.
	tap      func(table string, schema batch.Schema, b *batch.Batch)
	busy     stopwatch
	opened   bool
	rejected int    // Of the batch in hand.
	state    []byte // From the last Checkpoint.
	delays   *latency.Histogram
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
	if s.tap != nil {
		s.tap(s.name, s.step.Schema, b)
	}
	s.busy.start()
	defer s.busy.stop()
	s.rejected = 0
	err := s.Write(b)
	s.task.Stats.Written.Add(int64(b.Len - s.rejected))
	return err
}

func (s *sink) reject(b *batch.Batch, row int, reason string) error {
	s.rejected++
	return s.task.discards.Reject(b, s.step.Schema, row, reason)
}

func (s *sink) Advance(progress.Time) error { return nil }

func (s *sink) save(w *codec.Writer, _ bool) { w.Bytes(s.state) }

func (s *sink) load(saved [][]byte) error {
	if err := readNewest(saved, func(r *codec.Reader) { s.state = append([]byte{}, r.Bytes()...) }); err != nil {
		return err
	}
	err := s.Open(s.state)
	s.opened = err == nil
	return err
}

func (s *sink) flush() error {
	if len(s.unflushed) == 0 {
		return nil
	}
	s.busy.start()
	err := s.Flush()
	if err == nil && s.holder != nil && s.task.commits.log == nil { // No checkpoint will come to release its rows.
		if _, err = s.Checkpoint(); err == nil {
			err = s.holder.Commit()
		}
	}
	s.busy.stop()
	now := time.Now()
	for _, w := range s.unflushed {
		s.delays.Add(now.Sub(w.arrived), w.rows)
	}
	s.unflushed = s.unflushed[:0]
	return err
}

// holding returns the bytes that the task's sinks keep back for a checkpoint.
func (t *Task) holding() (bytes int) {
	for _, s := range t.sinks {
		if s.holder != nil {
			bytes += s.holder.Holding()
		}
	}
	return bytes
}
