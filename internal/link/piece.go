package link

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/headwater/headwater/internal/topology"
)

// A piece of a channel's request is sent as
//
//	offset (2 bytes) | size of the request (2) | data
const pieceHeaderBytes = 4

const (
	// maxUnfinished is how many of a link's channels may be in the middle of a request.
	maxUnfinished = 256
	// tinyBytes is the most that Rush sends once the budget is spent.
	tinyBytes = 256
)

var (
	errNoPiece    = errors.New("a piece of the request was lost")
	errOverBudget = errors.New("the link has spent its budget")
)

// Send queues a request, which it keeps, for the hub's port of a channel. The caller bounds how many
// have not left. The call fails if the port is not open, is paused or does not answer, if the session
// ends, or if ctx ends before the request has left.
func (s *Session) Send(ctx context.Context, channel string, data []byte) *Call {
	return s.asker.out.add(ctx, channel, len(data), func(from, to int, done func([]byte, error)) {
		if to-from == len(data) {
			s.asker.exchange.request(subjectChannel+channel, data, done)
			return
		}
		piece := binary.LittleEndian.AppendUint16(make([]byte, 0, pieceHeaderBytes+to-from), uint16(from))
		piece = append(binary.LittleEndian.AppendUint16(piece, uint16(len(data))), data[from:to]...)
		s.asker.exchange.request(subjectPiece+channel, piece, done)
	})
}

// Withdraw fails the channel's requests that have not left.
func (s *Session) Withdraw(channel string) { s.asker.out.withdraw(channel) }

// Rush is Send for what is of no use later. A small request passes those of other channels, and any but
// a tiny one fails while the budget is spent. The caller bounds how many are open.
func (s *Session) Rush(ctx context.Context, channel string, data []byte) *Call {
	q := s.asker.out
	if len(data) > tinyBytes && q.meter.Holds(priorityOf(ctx, topology.Normal)) {
		c := &Call{Done: make(chan struct{})}
		c.finish(nil, errOverBudget)
		return c
	}
	if len(data) <= wholeBytes {
		if c := q.pass(channel, func() *Call {
			paid, _ := q.meter.Take(len(data), topology.Control)
			if paid == nil {
				return nil
			}
			paid() // It is counted as it is written.
			return s.asker.exchange.call(subjectChannel+channel, data)
		}); c != nil {
			return c
		}
	}
	return s.Send(ctx, channel, data)
}

// pieces is the requests that have begun to arrive, by channel.
type pieces map[string][]byte

// add returns the request that a piece completes, or nil.
func (p pieces) add(channel string, piece []byte) ([]byte, error) {
	if len(piece) <= pieceHeaderBytes || CheckChannel(channel) != nil {
		return nil, errMalformed
	}
	offset, size := int(binary.LittleEndian.Uint16(piece)), int(binary.LittleEndian.Uint16(piece[2:]))
	begun, data := p[channel], piece[pieceHeaderBytes:]
	switch delete(p, channel); {
	case size > MaxRequestBytes || offset+len(data) > size:
		return nil, errMalformed
	case offset == 0:
		begun = make([]byte, 0, size)
	case offset != len(begun) || size != cap(begun):
		return nil, errNoPiece
	}
	if begun = append(begun, data...); len(begun) == size {
		return begun, nil
	}
	for other := range p { // A channel that has closed may have left one.
		if len(p) < maxUnfinished {
			break
		}
		delete(p, other)
	}
	p[channel] = begun
	return nil, nil
}
