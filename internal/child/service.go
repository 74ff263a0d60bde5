package child

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/connector/filesystem"
	"github.com/headwater/headwater/internal/fleet"
	"github.com/headwater/headwater/internal/intake"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/runtime"
	"github.com/headwater/headwater/internal/shelf"
)

// service is what an agent does for a child.
type service struct {
	plan     *plan.Plan
	task     *plan.Task
	stdout   io.Writer
	intake   func(table, connector string) intake.Reader
	terms    runtime.Terms
	stores   runtime.Stores
	reported func(r report, changed bool)

	mu      sync.Mutex
	opened  []any    // By on.
	closers []func() // For when the child has ended.
	pipes   []string // Those that it reads.
}

// heldResults is the sink of a bare SELECT, and room for the rows that come for it.
type heldResults struct {
	connector.Sink
	connector.Holder
	rows *batch.Batch
}

// open gives the child a name for something. closer may be nil.
func (s *service) open(thing any, closer func()) message {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opened = append(s.opened, thing); closer != nil {
		s.closers = append(s.closers, closer)
	}
	return message{on: uint32(len(s.opened) - 1)}
}

func find[T any](s *service, m message) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.opened[m.on].(T)
}

// release lets go of what a child that has ended was holding.
func (s *service) release() {
	for _, closer := range slices.Backward(s.closers) {
		closer()
	}
}

func (s *service) handle(ctx context.Context, m message) (reply message, err error) {
	switch m.verb {
	case verbReport:
		var r report
		if r, err = fleet.Decode[report](m.body); err == nil {
			s.reported(r, m.number != 0)
		}
	case verbTap:
		step := s.task.Steps[m.on]
		rows := batch.New(step.Schema)
		if err = readBatch(m.body, rows); err == nil {
			s.terms.Tap(tableOf(step), step.Schema, rows)
		}
	case verbNotice:
		s.terms.Notice(string(m.body))
	case verbPrint:
		_, err = s.stdout.Write(m.body)
	case verbClaim:
		err = s.claim(ctx, m.body)
	case verbCommit:
		err = s.stores.Log.Append(m.body, m.number != 0)

	case verbOpenOutbox:
		outbox, err := s.stores.Outbox(s.task.Out[m.on])
		if err != nil {
			return reply, err
		}
		watched := watch(outbox)
		reply = s.open(watched, nil)
		reply.body = watched.read()
	case verbAppend:
		outbox := find[*watchedOutbox](s, m)
		reply.number, err = outbox.Append(ctx, m.number, m.body)
		reply.body = outbox.read()
	case verbAwaitGauge:
		reply.body, err = find[*watchedOutbox](s, m).await(ctx)
	case verbRebase:
		reply.number, err = find[runtime.Outbox](s, m).Rebase()

	case verbOpenInbox:
		inbox, err := s.stores.Inbox(s.task.In[m.on], m.number)
		return s.open(inbox, nil), err
	case verbNext:
		reply.body, reply.number, err = find[runtime.Inbox](s, m).Next(ctx)
	case verbRelease:
		find[runtime.Inbox](s, m).Release(m.number)

	case verbOpenPost, verbLetter, verbNextEvent:
		return s.servePost(ctx, m)

	case verbOpenShelf:
		ask, err := s.stores.Borrow(s.plan.Supplies[m.on])
		return s.open(ask, nil), err
	case verbAskShelf:
		reply.body, err = find[shelf.Ask](s, m)(ctx, m.body)

	case verbOpenIntake:
		names, err := fleet.Decode[[2]string](m.body)
		if err != nil {
			return reply, err
		}
		reader := s.intake(names[0], names[1])
		reply = s.open(reader, reader.Close)
	case verbAskIntake:
		reply.body, err = intake.Answer(ctx, find[intake.Reader](s, m), m.body)
	case verbReleaseIntake:
		find[intake.Reader](s, m).Release(m.body)

	case verbNewResults:
		o, err := fleet.Decode[resultsOrder](m.body)
		if err != nil {
			return reply, err
		}
		sink := s.terms.Results(o.Schema, s.plan.Graph.Settings.Zone, o.Corrections, o.Index)
		reply = s.open(heldResults{sink, sink.(connector.Holder), batch.New(o.Schema)}, nil)
	case verbOpenResults, verbWriteResults, verbHoldResults:
		return find[heldResults](s, m).change(m)
	case verbShowResults:
		err = find[heldResults](s, m).Commit()

	case verbCall:
		talk, err := s.terms.Crew.Call(ctx, s.terms.Crew.Nodes[m.on], m.body)
		if err != nil {
			return reply, err
		}
		reply = s.open(talk, talk.Close)
	case verbSend:
		err = find[runtime.Conversation](s, m).Send(ctx, m.body)
	case verbReceive:
		reply.body, err = find[runtime.Conversation](s, m).Receive(ctx)
	case verbHangUp:
		find[runtime.Conversation](s, m).Close()
	default:
		err = fmt.Errorf("the node does not know request %d; %s", m.verb, sameRelease)
	}
	return reply, err
}

func (r heldResults) change(m message) (reply message, err error) {
	switch m.verb {
	case verbOpenResults:
		err = r.Open(m.body)
	case verbWriteResults:
		if err = readBatch(m.body, r.rows); err == nil {
			err = r.Write(r.rows)
		}
	default:
		reply.body, err = r.Checkpoint()
	}
	reply.number = uint64(r.Holding())
	return reply, err
}

func readBatch(data []byte, into *batch.Batch) error {
	r := codec.NewReader(data)
	r.Batch(into)
	return r.Err()
}

func (s *service) claim(ctx context.Context, body []byte) error {
	c, err := fleet.Decode[connector.Claim](body)
	if err != nil {
		return err
	}
	release, err := filesystem.Grant(ctx, c)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closers = append(s.closers, release); c.Reader != "" {
		s.pipes = append(s.pipes, c.Path)
	}
	return nil
}

// mourn says what a child that has failed may have taken with it.
func (s *service) mourn() {
	s.mu.Lock()
	pipes := s.pipes
	s.mu.Unlock()
	for _, path := range pipes {
		s.terms.Notice(fmt.Sprintf("some rows of %s may be lost, as a task took them from the pipe and failed before its next checkpoint", path))
	}
}
