package link

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	// wholeBytes is the most that travels in one message, ahead of all that waits for a window.
	wholeBytes = 4 << 10
	partBytes  = 32 << 10
)

// asker is the asking end of asks.
type asker struct {
	exchange *exchange
	subject  string
	out, in  *window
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
	}
	began := time.Now()
	reply, err := a.exchange.call(ctx, a.subject, question.encode(), nil, 0).wait(ctx)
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
	return inParts(ctx, len(body), func(from, to int) *Call {
		part := step{kind: stepPut, transfer: transfer, offset: from, data: body[from:to]}
		return a.exchange.call(ctx, a.subject, part.encode(), a.out, to-from)
	}, func([]byte) {})
}

func (a asker) get(ctx context.Context, transfer uint64, size int) ([]byte, error) {
	reply := make([]byte, 0, size)
	err := inParts(ctx, size, func(from, to int) *Call {
		return a.exchange.call(ctx, a.subject, step{kind: stepGet, transfer: transfer, offset: from}.encode(), a.in, to-from)
	}, func(part []byte) { reply = append(reply, part...) })
	if err == nil && len(reply) != size {
		err = errMalformed
	}
	if err != nil {
		return nil, err
	}
	return reply, nil
}

func (a asker) forget(transfer uint64) {
	a.exchange.request(a.subject, step{kind: stepForget, transfer: transfer}.encode(), func([]byte, error) {})
}

// inParts makes a call for each part of size bytes, and takes their replies in order.
func inParts(ctx context.Context, size int, call func(from, to int) *Call, take func([]byte)) error {
	var flight []*Call
	for from := 0; from < size || len(flight) > 0; {
		if from < size && (len(flight) == 0 || !flight[0].Ended()) {
			flight = append(flight, call(from, min(from+partBytes, size)))
			from += partBytes
			if ctx.Err() == nil {
				continue
			}
		}
		reply, err := flight[0].wait(ctx)
		if err != nil {
			return err
		}
		take(reply)
		flight[0], flight = nil, flight[1:]
	}
	return nil
}
