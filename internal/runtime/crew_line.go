package runtime

import (
	"context"
	"fmt"
	"slices"

	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/plan"
)

// Conversation is one end of a crew.Conn or of a pipe.
type Conversation interface {
	Send(ctx context.Context, message []byte) error
	Receive(ctx context.Context) ([]byte, error)
	Close()
}

// line is the owner's end of the conversation about one job.
type line struct {
	memo
	foreman *foreman
	node    string
	talk    Conversation
	heard   chan []byte // Holds one message. The rest wait in the conversation.
}

// call gives a node its part of a scan or of a keyed step.
func (f *foreman) call(node string, step *plan.Step, rank int) (*line, error) {
	l, t := &line{foreman: f, node: node, heard: make(chan []byte, 1)}, f.task
	hello := job{step: step.Name, shape: shapeOf(t.plan, step), shards: f.shards(), rank: rank}.encode()
	if node == f.Self {
		near, far := newPipe()
		l.talk = near
		f.running.Go(func() { far.end(assist(far.ctx, far, hello, t.plan, t.Plan, t.host, node)) })
	} else {
		conn, err := f.Call(f.ctx, node, hello)
		if err != nil {
			return nil, l.fail(err)
		}
		l.talk = conn
	}
	f.running.Go(l.listen)
	return l, nil
}

func (l *line) listen() {
	defer l.talk.Close()
	for ctx := l.foreman.ctx; ctx.Err() == nil; l.foreman.task.notify() {
		message, err := l.talk.Receive(ctx)
		if err != nil {
			_ = l.fail(err) // The loop hears of it by tick.
			continue
		}
		select {
		case l.heard <- message:
		case <-ctx.Done():
		}
	}
}

// fail ends the crew's work, and returns the first reason for that.
func (l *line) fail(err error) error {
	l.foreman.end(fmt.Errorf("on node %s: %w", l.node, err))
	return l.foreman.failure()
}

// send sends the parts that have been put.
func (l *line) send() error {
	if err := l.ship(l.foreman.ctx, l.talk); err != nil {
		return l.fail(err)
	}
	return nil
}

// receive waits for a message, and calls take for each of its parts.
func (l *line) receive(take func(tag, *codec.Reader) error) error {
	select {
	case message := <-l.heard:
		return readParts(message, take, l.fail)
	case <-l.foreman.ctx.Done():
		return l.foreman.failure()
	}
}

// pipeMessages is how many messages may wait at each end of a pipe.
const pipeMessages = 4

// pipe is one end of a conversation within a process. Its context ends with the conversation.
type pipe struct {
	in, out chan []byte
	ctx     context.Context
	end     context.CancelCauseFunc
}

func newPipe() (near, far *pipe) {
	ctx, end := context.WithCancelCause(context.Background())
	there, back := make(chan []byte, pipeMessages), make(chan []byte, pipeMessages)
	return &pipe{back, there, ctx, end}, &pipe{there, back, ctx, end}
}

func (p *pipe) Send(ctx context.Context, message []byte) error {
	select {
	case p.out <- slices.Clone(message):
		return nil
	case <-p.ctx.Done():
		return context.Cause(p.ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *pipe) Receive(ctx context.Context) ([]byte, error) {
	select {
	case message := <-p.in:
		return message, nil
	case <-p.ctx.Done():
		return nil, context.Cause(p.ctx)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *pipe) Close() { p.end(nil) }
