package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/progress"
)

// Task runs one plan.Task.
type Task struct {
	Plan  *plan.Task
	Stats Stats

	plan      *plan.Plan
	host      *Host
	latencies *Latencies

	inputs    []input // The scans, then the receivers.
	scans     []*scan
	receivers []*receiver
	holders   []*holder
	sinks     []*sink
	senders   []*sender
	discards  discards
	commits   commits
	budget    operator.Budget

	wake     chan struct{} // Holds a token if an input may have become ready.
	stopping atomic.Bool
	turn     int       // The input that was read last.
	arrived  time.Time // When the rows in hand reached their source.
	flushed  time.Time
	ctx      context.Context // That of Run, for the senders, which operators call without one.
}

// input is a scan or a receiver. Goroutines of its own fill a bounded queue and wake the task.
type input interface {
	start(ctx context.Context, running *sync.WaitGroup)
	// ready reports whether consume has something to do, without waiting.
	ready() bool
	// consume pushes one block or frame through the operators.
	consume() error
	// done reports whether it will never be ready again.
	done() bool
	entries() []*entry
}

func (t *Task) notify() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// Open finds the splits of the task's sources. It writes nothing.
func (t *Task) Open() error {
	for _, s := range t.scans {
		if err := s.open(); err != nil {
			return err
		}
	}
	return nil
}

// Stop makes the task stop reading its sources. Run returns once it has dealt with what was read,
// and each of its channels has ended or reached a limit set by StopChannel. Open windows stay open.
func (t *Task) Stop() {
	t.stopping.Store(true)
	t.notify()
}

// StopChannel tells the task that from, whose Run has returned, will send it nothing more.
func (t *Task) StopChannel(from *Task) {
	for _, r := range t.receivers {
		for _, s := range from.senders {
			if s.channel == r.channel {
				r.limit.Store(s.sequence)
			}
		}
	}
	t.notify()
}

// Finished reports whether all of the task's input has ended. Call it while Run is not running.
func (t *Task) Finished() bool {
	for _, in := range t.inputs {
		if slices.ContainsFunc(in.entries(), func(e *entry) bool { return e.watermark != progress.End }) {
			return false
		}
	}
	return true
}

// Run works until the input ends, the task is stopped, or ctx ends. In the last case it returns nil
// too, and gives up on frames that do not fit in the outbox; a checkpoint still holds them.
func (t *Task) Run(ctx context.Context) error {
	t.ctx = ctx
	inputCtx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	err := t.resume()
	if err == nil {
		for _, in := range t.inputs {
			in.start(inputCtx, &running)
		}
		err = t.loop(ctx)
	}
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	if err != nil && len(t.plan.Topology.Sites) > 1 {
		return fmt.Errorf("site %s: %w", t.Plan.Site.Name, err)
	}
	return err
}

func (t *Task) loop(ctx context.Context) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		if t.stopping.Load() {
			for _, s := range t.scans {
				s.stopReading()
			}
		}
		in := t.nextInput()
		if in != nil {
			if err := t.consume(in); err != nil {
				return err
			}
		} else if !slices.ContainsFunc(t.inputs, func(in input) bool { return !in.done() }) {
			break
		}
		due, err := t.tend(time.Now(), in == nil)
		if err != nil {
			return err
		}
		if in == nil {
			timer.Reset(time.Until(due))
			select {
			case <-t.wake:
			case <-timer.C:
			case <-ctx.Done():
			}
		}
	}
	return t.finish()
}

func (t *Task) consume(in input) error {
	t.commits.behind = true
	if err := in.consume(); err != nil {
		return err
	}
	return t.checkMemory()
}

// nextInput gives the inputs turns. Once state is large it passes over those that are ahead, whose
// rows would only add to it: they wait in their files or their inbox.
func (t *Task) nextInput() input {
	align := t.stateSize() > min(cmp.Or(t.host.Tuning.AlignBytes, defaultAlignBytes), t.maxState()/2) && !t.stopping.Load()
	if align {
		t.findSlowest()
	}
	for range t.inputs {
		t.turn = (t.turn + 1) % len(t.inputs)
		if in := t.inputs[t.turn]; in.ready() && (!align || !ahead(in)) {
			return in
		}
	}
	return nil
}

func (t *Task) findSlowest() {
	for _, h := range t.holders {
		h.slowest = progress.End
	}
	for _, in := range t.inputs {
		for _, e := range in.entries() {
			for _, h := range e.holders {
				h.slowest = min(h.slowest, e.watermark)
			}
		}
	}
}

// ahead reports whether in feeds some state but holds none of it back.
func ahead(in input) bool {
	feeds := false
	for _, e := range in.entries() {
		if e.watermark == progress.End {
			continue
		}
		for _, h := range e.holders {
			if e.watermark == h.slowest {
				return false
			}
			feeds = true
		}
	}
	return feeds
}

func (t *Task) stateSize() int {
	size := 0
	for _, h := range t.holders {
		size += h.Size()
	}
	return size
}

func (t *Task) maxState() int {
	return int(min(t.plan.Graph.Settings.MaxStateBytes, int64(^uint(0)>>1)))
}

func (t *Task) checkMemory() error {
	if t.stateSize() <= t.maxState() {
		return nil
	}
	largest := slices.MaxFunc(t.holders, func(a, b *holder) int { return a.Size() - b.Size() })
	return fmt.Errorf("%s: the open windows of this aggregate outgrew the task's %.4g MiB of state memory; "+
		"use shorter windows, fewer keys or a shorter watermark delay, or raise the limit, as in SET 'state.max-memory' = '%d mb'",
		largest.step.Node.Pos, float64(t.maxState())/(1<<20), max(t.maxState()>>18, 64))
}

// tend does what is due by the clock, and returns when something will next be.
func (t *Task) tend(now time.Time, quiet bool) (time.Time, error) {
	due := now.Add(time.Hour)
	soonest := func(at time.Time) {
		if at.Before(due) {
			due = at
		}
	}
	for _, s := range t.scans {
		if s.idleTimeout > 0 {
			soonest(now.Add(idleTick))
			if err := s.advanceIdle(now); err != nil {
				return due, err
			}
		}
	}
	if quiet || now.Sub(t.flushed) >= flushEvery {
		t.flushed = now
		if err := t.flush(); err != nil {
			return due, err
		}
	}
	pending := false
	for _, s := range t.senders {
		if at, waiting := s.due(); waiting && at.After(now) {
			soonest(at)
		} else if err := s.seal(); err != nil {
			return due, err
		}
		pending = pending || len(s.pending) > 0
	}
	if t.commits.log != nil && t.commits.behind {
		at := t.commits.last.Add(cmp.Or(t.host.Tuning.CommitEvery, defaultCommitEvery))
		if pending || !at.After(now) {
			return due, t.commit()
		}
		soonest(at)
	}
	return due, nil
}

func (t *Task) flush() error {
	for _, s := range t.sinks {
		if err := s.flush(); err != nil {
			return err
		}
	}
	return t.discards.file.Flush()
}

// drain empties the buffers of sinks and senders, which a checkpoint does not hold.
func (t *Task) drain() error {
	for _, s := range t.senders {
		if err := s.seal(); err != nil {
			return err
		}
	}
	return t.flush()
}

// finish sends and commits all that the task has made.
func (t *Task) finish() error {
	if t.commits.log != nil && t.commits.behind {
		return t.commit()
	}
	return errors.Join(t.flush(), t.drain())
}

// Close releases the task's sources and sinks, at whatever stage it is.
func (t *Task) Close() error {
	var errs []error
	for _, s := range t.scans {
		errs = append(errs, s.close())
	}
	for _, s := range t.sinks {
		if s.opened {
			errs = append(errs, s.Close())
		}
	}
	if t.discards.file != nil {
		errs = append(errs, t.discards.file.Close())
	}
	return errors.Join(errs...)
}
