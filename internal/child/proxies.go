package child

import (
	"context"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/fleet"
	"github.com/headwater/headwater/internal/intake"
)

// These stand, in the child, for what its agent has.

type log struct{ *channel }

func (l log) Append(record []byte, base bool) error {
	_, err := l.ask(message{verb: verbCommit, number: flag(base), body: record})
	return err
}

type inbox struct {
	*channel
	on uint32
}

func (i inbox) Next(ctx context.Context) ([]byte, uint64, error) {
	reply, err := i.call(ctx, message{verb: verbNext, on: i.on})
	return reply.body, reply.number, err
}

func (i inbox) Release(position uint64) {
	i.send(message{verb: verbRelease, on: i.on, number: position})
}

type intakeReader struct {
	*channel
	on  uint32
	err error // Why it is not open.
}

func (c *channel) openIntake(table, connector string) intake.Reader {
	opened, err := c.ask(message{verb: verbOpenIntake, body: fleet.Encode([2]string{table, connector})})
	return intakeReader{c, opened.on, err}
}

func (r intakeReader) Next(ctx context.Context, q intake.Query) (intake.Reply, error) {
	if r.err != nil {
		return intake.Reply{}, r.err
	}
	return intake.Ask(ctx, q, func(ctx context.Context, question []byte) ([]byte, error) {
		reply, err := r.call(ctx, message{verb: verbAskIntake, on: r.on, body: question})
		return reply.body, err
	})
}

func (r intakeReader) Release(position []byte) {
	if r.err == nil {
		r.send(message{verb: verbReleaseIntake, on: r.on, body: position})
	}
}

// Close leaves it to the agent, which closes all when the child has ended.
func (intakeReader) Close() {}

type conversation struct {
	*channel
	on uint32
}

func (c conversation) Send(ctx context.Context, text []byte) error {
	_, err := c.call(ctx, message{verb: verbSend, on: c.on, body: text})
	return err
}

func (c conversation) Receive(ctx context.Context) ([]byte, error) {
	reply, err := c.call(ctx, message{verb: verbReceive, on: c.on})
	return reply.body, err
}

func (c conversation) Close() { c.send(message{verb: verbHangUp, on: c.on}) }

type printer struct{ *channel }

func (p printer) Write(text []byte) (int, error) {
	if _, err := p.ask(message{verb: verbPrint, body: text}); err != nil {
		return 0, err
	}
	return len(text), nil
}

// results is the connector.Holder of a bare SELECT, which has nothing to flush, sync or close.
type results struct {
	*channel
	order   resultsOrder
	on      uint32
	holding int
	rows    codec.Writer
}

func (r *results) Open(state []byte) error {
	made, err := r.ask(message{verb: verbNewResults, body: fleet.Encode(r.order)})
	if r.on = made.on; err == nil {
		_, err = r.change(verbOpenResults, state)
	}
	return err
}

func (r *results) Write(b *batch.Batch) error {
	r.rows.Buf = r.rows.Buf[:0]
	r.rows.Batch(b)
	_, err := r.change(verbWriteResults, r.rows.Buf)
	return err
}

func (r *results) Checkpoint() ([]byte, error) { return r.change(verbHoldResults, nil) }

// change makes a call whose reply says what the sink then holds.
func (r *results) change(v verb, body []byte) ([]byte, error) {
	reply, err := r.ask(message{verb: v, on: r.on, body: body})
	r.holding = int(reply.number)
	return reply.body, err
}

func (r *results) Holding() int { return r.holding }

func (r *results) Commit() error {
	_, err := r.ask(message{verb: verbShowResults, on: r.on})
	return err
}

func (*results) Flush() error { return nil }
func (*results) Sync() error  { return nil }
func (*results) Close() error { return nil }
