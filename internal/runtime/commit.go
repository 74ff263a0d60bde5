package runtime

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/headwater/headwater/internal/codec"
)

const (
	// recordVersion is that of a checkpoint record, the state of operators and the codec included.
	recordVersion = 1
	// minRebaseBytes keeps a task with little state from writing a base at every other commit.
	minRebaseBytes = 1 << 20
)

// commits is a task's checkpoint log. A base record holds all state and each later one what has
// changed; a new base follows once those outweigh it, so a commit costs what changed, on average.
type commits struct {
	log         Log // Nil if the task takes no checkpoints.
	incarnation uint64
	resumed     bool
	behind      bool // Whether anything has changed since the last commit.
	last        time.Time

	baseBytes, laterBytes int // baseBytes is 0 until this run has written a base.
}

// counters lists the Stats that a checkpoint holds.
func (t *Task) counters() []*atomic.Int64 {
	return []*atomic.Int64{&t.Stats.Read, &t.Stats.Late, &t.Stats.Rejected, &t.Stats.Written}
}

// commit stores input positions, state, the length of each sink and the pending frames together.
// Only then do those frames leave, and the frames that were consumed get trimmed.
func (t *Task) commit() error {
	if err := t.drain(); err != nil {
		return err
	}
	c := &t.commits
	base := c.baseBytes == 0 || c.laterBytes > max(2*c.baseBytes, minRebaseBytes)
	var w codec.Writer
	w.Uint(recordVersion)
	t.saveChanges(&w, base)
	if err := t.savePositions(&w); err != nil {
		return err
	}
	if err := c.log.Append(w.Buf, base); err != nil {
		return fmt.Errorf("writing a checkpoint: %w", err)
	}
	c.laterBytes += len(w.Buf)
	if base {
		c.baseBytes, c.laterBytes = len(w.Buf), 0
	}
	c.behind, c.last = false, time.Now()
	return t.handOver()
}

// handOver does what a checkpoint has made safe.
func (t *Task) handOver() error {
	for _, r := range t.receivers {
		r.inbox.Release(r.position)
	}
	for _, s := range t.senders {
		if err := s.send(); err != nil {
			return err
		}
	}
	return nil
}

// saveChanges writes the part of a record that adds to the records before it.
func (t *Task) saveChanges(w *codec.Writer, all bool) {
	for _, s := range t.scans {
		var part codec.Writer
		s.save(&part, all)
		w.Bytes(part.Buf)
	}
	var state codec.Writer
	for _, h := range t.holders {
		state.Buf = state.Buf[:0]
		h.Save(&state, all)
		w.Bytes(state.Buf)
	}
}

// savePositions writes the part of a record that replaces the records before it.
func (t *Task) savePositions(w *codec.Writer) error {
	w.Uint(t.commits.incarnation)
	for _, counter := range t.counters() {
		w.Int(counter.Load())
	}
	for _, r := range t.receivers {
		w.Uint(r.position)
		w.Uint(r.sequence)
		w.Uint(r.incarnation)
		for _, e := range r.all {
			w.Int(e.watermark)
		}
	}
	for _, s := range t.senders {
		w.Uint(s.position)
		w.Uint(s.sequence)
		for _, mark := range s.watermarks {
			w.Int(mark)
		}
		w.Uint(uint64(len(s.pending)))
		for _, data := range s.pending {
			w.Bytes(data)
		}
	}
	for _, s := range t.sinks {
		state, err := s.Checkpoint()
		if err != nil {
			return err
		}
		w.Bytes(state)
	}
	length, err := t.discards.file.Sync()
	w.Int(length)
	return err
}
