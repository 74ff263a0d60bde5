package link

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/headwater/headwater/internal/topology"
)

const (
	// wholeBytes is the most that travels in one message, ahead of all that waits in a queue.
	wholeBytes = 4 << 10
	partBytes  = 32 << 10 // The most of a body or reply in one step.
)

// asker is the asking end of asks.
type asker struct {
	exchange *exchange
	subject  string
	out, in  *queue
}

func (a asker) ask(ctx context.Context, verb string, body []byte) ([]byte, error) {
	if len(verb) > maxNameBytes {
		return nil, fmt.Errorf("a verb of %d bytes is over the limit of %d", len(verb), maxNameBytes)
	}
	if err := checkSize("body", body); err != nil {
		return nil, err
	}
	question := step{kind: stepWhole, verb: verb, data: body}
	if len(body) > wholeBytes {
		question = step{kind: stepHeld, verb: verb, transfer: rand.Uint64(), offset: len(body)}
		if err := a.put(ctx, question.transfer, body); err != nil {
			a.forget(question.transfer)
			return nil, err
		}
	} else if p := priorityOf(ctx, topology.Control); p != topology.Control {
		paid, err := a.out.meter.Await(ctx, len(body), p)
		if err != nil {
			return nil, err
		}
		paid() // The reply may take long, and is counted when it comes.
	}
	began := time.Now()
	reply, err := a.exchange.call(a.subject, question.encode()).wait(ctx)
	if err != nil {
		return nil, err
	}
	a.observe(time.Since(began))
	answer, err := parseStep(reply)
	if err != nil || answer.kind == stepWhole {
		return answer.data, err
	}
	defer a.forget(answer.transfer)
	return a.get(ctx, answer.transfer, answer.offset)
}

func (a asker) observe(roundTrip time.Duration) {
	a.out.observe(roundTrip)
	a.in.observe(roundTrip)
}

func checkSize(what string, data []byte) error {
	if len(data) > MaxBodyBytes {
		return fmt.Errorf("a %s of %d bytes is over the limit of %d MiB", what, len(data), MaxBodyBytes>>20)
	}
	return nil
}

func (a asker) put(ctx context.Context, transfer uint64, body []byte) error {
	return a.transfer(ctx, a.out, len(body), func(from, to int, done func([]byte, error)) {
		a.exchange.request(a.subject, step{kind: stepPut, transfer: transfer, offset: from, data: body[from:to]}.encode(), done)
	})
}

func (a asker) get(ctx context.Context, transfer uint64, size int) ([]byte, error) {
	reply := make([]byte, size)
	fetch := func(from, to int, done func([]byte, error)) {
		wanted := step{kind: stepGet, transfer: transfer, offset: from, data: binary.LittleEndian.AppendUint16(nil, uint16(to-from))}
		a.exchange.request(a.subject, wanted.encode(), func(part []byte, err error) {
			if len(part) > to-from { // An older build ignores the size.
				a.in.setCoarse()
			}
			if copy(reply[from:to], part) < to-from && err == nil {
				err = errMalformed
			}
			done(nil, err)
		})
	}
	if err := a.transfer(ctx, a.in, size, fetch); err != nil {
		return nil, err
	}
	return reply, nil
}

func (a asker) transfer(ctx context.Context, q *queue, size int, send func(from, to int, done func([]byte, error))) error {
	if err := q.meter.Expect(ctx, size, priorityOf(ctx, topology.Normal)); err != nil {
		return err
	}
	_, err := q.add(ctx, "", size, send).wait(ctx)
	return err
}

func (a asker) forget(transfer uint64) {
	a.exchange.request(a.subject, step{kind: stepForget, transfer: transfer}.encode(), func([]byte, error) {})
}
