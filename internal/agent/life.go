package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/checkpoint"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/fleet"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/results"
	"github.com/headwater/headwater/internal/runtime"
	"github.com/headwater/headwater/internal/transport"
)

const (
	// stopGrace is how long a task that is stopped has to commit what it has read.
	stopGrace = 2 * time.Second
	// inboxBytes bounds what a hub holds of one sender's frames. The rest wait at the sender.
	inboxBytes = 64 << 20
)

// life is one start of a task, from its checkpoint.
type life struct {
	*worker
	task    *runtime.Task
	store   *broker.Broker // All that is opened through it ends with the life.
	account *broker.Account
	abort   context.CancelCauseFunc
	closers []func()

	closeTask func() error
	yielded   bool // Whether the task was told to yield before it ran.

	advice   []string
	peer     *link.Peer
	outboxes []*transport.Outbox
}

// live runs the task until it fails or stop ends. A task that has finished stays, to ship its last frames.
func (w *worker) live(stop context.Context) (err error) {
	if w.task == nil {
		return w.mistake
	}
	ctx, abort := context.WithCancelCause(context.WithoutCancel(stop))
	l := &life{worker: w, store: w.foreman.site.Broker().WithContext(ctx), account: w.foreman.account.WithContext(ctx), abort: abort}
	defer l.close()
	defer context.AfterFunc(stop, func() {
		sleep(ctx, stopGrace)
		abort(nil)
	})()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
			w.log.Error(fmt.Sprintf("%v\n%s", err, debug.Stack()))
		}
	}()
	openLog := checkpoint.Open
	if w.foreman.site.Clustered() {
		openLog = checkpoint.Claim
	}
	log, records, err := openLog(l.store, w.id)
	if err != nil {
		return err
	}
	terms := l.terms()
	if len(records) == 0 && len(w.tables) > 0 {
		if abandoned, err := l.abandoned(ctx); err != nil {
			return err
		} else if abandoned {
			return l.rest(stop, ctx)
		}
		if terms.Handover, err = w.inherit(stop); err != nil {
			return err
		}
	}
	if err := l.prepare(terms, runtime.Stores{Log: log, Records: records, Salvaged: log.Salvaged()}); err != nil {
		if len(records) == 0 && len(w.tables) > 0 && ctx.Err() == nil && l.abandon() {
			return errAgain
		}
		return err
	}
	if err := l.work(stop, ctx); err != nil || !l.task.Finished() {
		return cmp.Or(err, context.Cause(ctx), errors.New("the task has ended before its input"))
	}
	if err := l.closeTask(); err != nil {
		return err
	}
	w.log.Info(fmt.Sprintf("task %q of version %d has finished", w.name(), w.job.Version))
	return l.rest(stop, ctx)
}

// errAgain ends a life that has not failed, so that the next starts at once.
var errAgain = errors.New("the task must start again")

// rest waits as a task that has finished. One that is then to hand over has to run again for that.
func (l *life) rest(stop, ctx context.Context) error {
	l.change(func() { l.enter(api.Finished) })
	for {
		if s := l.standing(); len(l.tables) > 0 && l.yielding() && !l.yielded && s.handover == nil && !s.abandoned {
			return errAgain
		}
		select {
		case <-l.wake:
		case <-stop.Done():
			return stop.Err()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (l *life) close() {
	l.abort(nil)
	for _, closer := range slices.Backward(l.closers) {
		closer()
	}
}

func (l *life) terms() runtime.Terms {
	f := l.foreman
	terms := runtime.Terms{
		Node: f.self.Node, Held: f.site.Clustered(), Variants: l.job.Variants, Crew: l.crew(),
		Notice: func(message string) { f.Alarms.Note(api.Loss, l.pipeline, message) },
		Results: func(schema batch.Schema, zone *time.Location, corrections bool, _ int) connector.Sink {
			return results.NewSink(l.account, l.job.Results, schema, zone, corrections)
		},
		Changed: func() {
			l.progressed(l.task)
			l.change(func() { l.enter(api.Running) })
		},
	}
	if feed := l.job.Feed(f.self.Site); feed != nil {
		terms.Floors = feed.Floors
	}
	taps := map[string]*results.Tap{}
	for _, step := range l.spec.task.Steps {
		if sink, ok := step.Node.Op.(*graph.Sink); ok && sink.Table != nil {
			taps[sink.Table.Name] = f.tap(tapKey{l.pipelineID, sink.Table.Name}, l.plan.Graph.Settings.Zone)
		}
	}
	terms.Tap = func(table string, schema batch.Schema, b *batch.Batch) { taps[table].Write(schema, b) }
	return terms
}

// inherit waits until the earlier runs have said where this one starts.
func (w *worker) inherit(stop context.Context) (runtime.Handover, error) {
	for {
		w.mu.Lock()
		earlier := w.earlier
		w.mu.Unlock()
		handover, queued := runtime.Handover{}, false
		for _, reader := range earlier {
			s := reader.standing()
			maps.Copy(handover, s.handover)
			queued = queued || s.handover == nil && !s.abandoned
		}
		w.mu.Lock()
		w.queued = queued
		w.mu.Unlock()
		if !queued {
			return handover, nil
		}
		select {
		case <-w.wake:
		case <-stop.Done():
			return nil, stop.Err()
		}
	}
}

// A task that cannot start, and has a successor, is abandoned. An empty stream marks that, so that it
// does not start after all, and read what its successor has.
func (l *life) mark() string { return "abandoned-" + l.id }

func (l *life) yielding() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.yield != nil
}

func (l *life) abandon() bool {
	if !l.yielding() {
		return false
	}
	_, err := l.account.OpenStream(l.mark())
	return err == nil
}

func (l *life) abandoned(ctx context.Context) (bool, error) {
	if !l.yielding() {
		return false, nil
	}
	streams, err := l.account.Streams(ctx)
	if !slices.Contains(streams, l.mark()) {
		return false, err
	}
	l.log.Warn(fmt.Sprintf("task %q of version %d never could start, so the next version takes its place", l.name(), l.job.Version))
	l.change(func() { l.now.abandoned = true })
	return true, nil
}

// prepare opens the task's sources, and restores it.
func (l *life) prepare(terms runtime.Terms, stores runtime.Stores) (err error) {
	if l.mistake != nil {
		return l.mistake
	}
	if l.task, err = runtime.NewFleetTask(l.plan, l.spec.task, l.foreman.Host, terms); err != nil {
		return err
	}
	l.closeTask = sync.OnceValue(l.task.Close)
	l.closers = append(l.closers, func() { _ = l.closeTask() }) // The next life goes back to the checkpoint anyway.
	if err := l.task.Open(); err != nil {
		return err
	}
	if _, err := runtime.CheckFiles([]*runtime.Task{l.task}, nil); err != nil {
		return err
	}
	for _, advice := range l.task.Advice() {
		l.advice = append(l.advice, advice.Msg+"; "+advice.Hint)
	}
	stores.Rejects, stores.Outbox, stores.Inbox = l.foreman.path(rejectsFolder, l.pipelineID, l.id+".jsonl"), l.openOutbox, l.openInbox
	if err := os.MkdirAll(filepath.Dir(stores.Rejects), 0o700); err != nil {
		return err
	}
	if err := l.task.Restore(stores); err != nil {
		return err
	}
	l.mu.Lock()
	if l.life, l.yielded = l, l.yield != nil; l.yielded {
		l.task.Yield(*l.yield)
	}
	l.task.Pause(l.paused)
	l.mu.Unlock()
	l.progressed(l.task)
	return nil
}

// work runs the task. When stop ends, one that reads sources deals with what it has read; frames
// can wait in their inboxes.
func (l *life) work(stop, ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(stop, func() {
		if l.task.Stop(); len(l.tables) == 0 {
			cancel()
		}
	})()
	return l.task.Run(ctx)
}

func (l *life) channel(c *plan.Channel) transport.Channel {
	return transport.Channel{ID: fmt.Sprint(l.job.ID, "-", c.From.Key), From: c.From.Site.Name, To: c.To.Site.Name}
}

func (l *life) openOutbox(c *plan.Channel) (runtime.Outbox, error) {
	peer, release := l.foreman.links.open(c.To.Site.Name)
	l.closers = append(l.closers, release)
	outbox, err := transport.OpenOutbox(l.store, peer, l.channel(c), l.foreman.Settings.OutboxBytes)
	if err != nil {
		return nil, err
	}
	closing := make(chan struct{})
	l.closers = append(l.closers, outbox.Close, func() { close(closing) })
	go func() {
		select {
		case err := <-outbox.Err():
			l.abort(err)
		case <-closing:
		}
	}()
	l.peer, l.outboxes = peer, append(l.outboxes, outbox)
	return outbox, nil
}

func (l *life) openInbox(c *plan.Channel, after uint64) (runtime.Inbox, error) {
	inbox, err := transport.OpenInbox(l.store, l.channel(c), after, inboxBytes)
	if err != nil {
		return nil, err
	}
	l.closers = append(l.closers, inbox.Close)
	return inbox, nil
}

// describe fills in what only a life knows. It may be called once the worker has the life.
func (l *life) describe(s *fleet.TaskStatus) {
	s.Progress, s.Advice = l.task.Status(), l.advice
	for _, outbox := range l.outboxes {
		s.Backlog += outbox.Backlog()
		if state := l.peer.State(); !state.Up && outbox.Unsent() && s.State != api.Stopped && s.State != api.Failing {
			s.Unlinked, s.UnlinkedFor = fmt.Sprintf("it has no link to %s: %v", l.job.Hub, state.Err), time.Since(state.Since)
		}
	}
}
