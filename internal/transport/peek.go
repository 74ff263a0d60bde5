package transport

import (
	"errors"
	"slices"

	"github.com/headwater/headwater/internal/broker"
)

// LastFrame returns the last whole frame in a channel's outbox, or nil. It ships nothing.
func LastFrame(local *broker.Broker, c Channel) (frame []byte, err error) {
	stream, err := openBox(local, OutboxStream(c))
	if err != nil {
		return nil, c.explain(err)
	}
	first, last, err := stream.Bounds()
	if err != nil {
		return nil, c.explain(err)
	}
	var parts [][]byte // From the last.
	for seq := last; seq >= max(first, 1); seq-- {
		m, err := read(stream, seq, parseMessage)
		switch {
		case errors.Is(err, broker.ErrDamaged): // No frame that it is a part of is shipped whole.
			parts = nil
		case err != nil:
			return nil, c.explain(err)
		case !m.more:
			parts = [][]byte{m.data}
		case parts != nil:
			parts = append(parts, m.data)
		}
		if m.first && parts != nil {
			slices.Reverse(parts)
			return slices.Concat(parts...), nil
		}
	}
	return nil, nil
}
