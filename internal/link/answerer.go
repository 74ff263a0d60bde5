package link

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/budget"
	"github.com/headwater/headwater/internal/topology"
)

// What one connection can make the other end hold.
const (
	maxHandlers  = 64
	maxTransfers = 2 * maxHandlers
	maxHeldBytes = 4 * MaxBodyBytes
	// transferLife is how long a transfer that nobody touches is kept.
	transferLife = time.Minute
	// writeDelay is how long a reply may take to be written, and so counted.
	writeDelay = 100 * time.Millisecond
)

var errNoTransfer = errors.New("a part of the ask was lost or came too late: try again")

// Expired reports whether an ask has failed as the other end no longer held its parts. Asking again may work.
func Expired(err error) bool { return err != nil && err.Error() == errNoTransfer.Error() } // It comes as text.

// answerer is the answering end of asks.
type answerer struct {
	ctx    context.Context // Ends with the connection.
	handle func(ctx context.Context, verb string, body []byte) ([]byte, error)
	meter  *budget.Meter

	mu        sync.Mutex
	handlers  int
	bytes     int // Of transfers, and of the bodies that handlers have.
	transfers map[uint64]*transfer
}

type transfer struct {
	data   []byte
	expiry *time.Timer
}

// take serves one step. It never waits for a handler.
func (a *answerer) take(request []byte, respond func([]byte, error)) {
	s, err := parseStep(request)
	switch {
	case err != nil:
		respond(nil, err)
	case s.kind == stepPut:
		respond(nil, a.put(s.transfer, s.offset, s.data))
	case s.kind == stepGet:
		a.give(s, respond)
	case s.kind == stepForget:
		a.remove(s.transfer)
		respond(nil, nil)
	case s.kind == stepWhole:
		a.start(s.verb, s.data, respond)
	default:
		if body := a.remove(s.transfer); len(body) == s.offset {
			a.start(s.verb, body, respond)
		} else {
			respond(nil, errNoTransfer)
		}
	}
}

func (a *answerer) start(verb string, body []byte, respond func([]byte, error)) {
	if !a.count(1, len(body)) {
		respond(nil, errBusy)
		return
	}
	go func() {
		reply, err := a.run(verb, body)
		a.count(-1, -len(body))
		answer := step{kind: stepWhole, data: reply}
		if err == nil && len(reply) > wholeBytes {
			answer = step{kind: stepHeld, transfer: rand.Uint64(), offset: len(reply)}
			err = a.put(answer.transfer, 0, reply)
		}
		respond(answer.encode(), err)
	}()
}

func (a *answerer) run(verb string, body []byte) (reply []byte, err error) {
	defer func() { // Nothing that one end asks may end the other's process.
		if cause := recover(); cause != nil {
			reply, err = nil, fmt.Errorf("internal error: %v", cause)
		}
	}()
	if a.handle == nil {
		return nil, fmt.Errorf("nothing here answers %q", verb)
	}
	reply, err = a.handle(a.ctx, verb, body)
	if err != nil {
		return nil, fmt.Errorf("%w", err) // Wrapped, ErrNotConnected is not taken to be about this link.
	}
	if err := checkSize("reply", reply); err != nil {
		return nil, err
	}
	return reply, nil
}

func (a *answerer) count(handlers, bytes int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.handlers+handlers > maxHandlers {
		return false
	}
	a.handlers += handlers
	a.bytes += bytes
	return true
}

// put starts a transfer with data, which it keeps, or adds data to its end.
func (a *answerer) put(id uint64, offset int, data []byte) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	t := a.transfers[id]
	switch {
	case a.ctx.Err() != nil:
		return ErrNotConnected
	case a.bytes+len(data) > maxHeldBytes || t == nil && len(a.transfers) == maxTransfers:
		return errBusy
	case t == nil && offset == 0:
		if a.transfers == nil {
			a.transfers = map[uint64]*transfer{}
		}
		a.transfers[id] = &transfer{data[:len(data):len(data)], time.AfterFunc(transferLife, func() { a.remove(id) })}
	case t == nil || offset != len(t.data) || offset+len(data) > MaxBodyBytes:
		return errNoTransfer
	default:
		t.data = append(t.data, data...)
		t.expiry.Reset(transferLife)
	}
	a.bytes += len(data)
	return nil
}

// give answers a stepGet, as soon as the cap allows.
func (a *answerer) give(s step, respond func([]byte, error)) {
	size := partBytes
	if len(s.data) == 2 {
		size = min(int(binary.LittleEndian.Uint16(s.data)), size)
	}
	part, err := a.get(s.transfer, s.offset, size)
	if err != nil || a.meter == nil {
		respond(part, err)
		return
	}
	go func() { // Only a node has a meter, and its hub's window bounds these.
		if paid, err := a.meter.Await(a.ctx, len(part), topology.Control); err == nil {
			respond(part, nil)
			time.AfterFunc(writeDelay, paid)
		}
	}()
}

func (a *answerer) get(id uint64, offset, size int) ([]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	t := a.transfers[id]
	if t == nil || offset > len(t.data) {
		return nil, errNoTransfer
	}
	t.expiry.Reset(transferLife)
	return t.data[offset:min(offset+size, len(t.data))], nil
}

func (a *answerer) remove(id uint64) []byte {
	a.mu.Lock()
	defer a.mu.Unlock()
	t := a.transfers[id]
	if t == nil {
		return nil
	}
	t.expiry.Stop()
	delete(a.transfers, id)
	a.bytes -= len(t.data)
	return t.data
}

// close frees the transfers, once ctx has ended.
func (a *answerer) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, t := range a.transfers {
		t.expiry.Stop()
	}
	a.transfers = nil
}
