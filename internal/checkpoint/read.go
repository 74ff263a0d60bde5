package checkpoint

import (
	"errors"
	"fmt"
	"slices"

	"github.com/headwater/headwater/internal/broker"
)

// chain is a base record, or the start of the log, and the records that follow it.
type chain struct {
	records [][]byte
	end     uint64 // The last message of the last record, or 0.
	rewound bool   // Whether a rewind is newer than every record.
}

// chainTo reads the chain that ends at or before message seq. Reading backwards never meets what a
// base has superseded, which a crash may have half purged. With damage it also returns where that is.
func (l *Log) chainTo(seq uint64) (c chain, at uint64, err error) {
	for seq > 0 {
		end, err := l.read(seq)
		if err != nil {
			return c, seq, err
		}
		start := seq - uint64(end.index)
		if end.kind >= rewind {
			c.rewound, seq = c.rewound || c.end == 0 && end.kind == rewind, end.target()
			continue
		}
		if end.isLast() {
			record, err := l.join(start, end)
			if c.end = max(c.end, seq); err != nil {
				return c, start, err
			}
			if c.records = append(c.records, record); end.kind == base {
				break
			}
		}
		seq = start - 1
	}
	slices.Reverse(c.records)
	return c, 0, nil
}

// intactChain returns the newest chain that has no damage, and whether it has passed over any.
func (l *Log) intactChain(first uint64) (c chain, passed bool, err error) {
	for seq := l.last; seq >= max(first, 1); seq, passed = seq-1, true {
		if c, seq, err = l.chainTo(seq); !errors.Is(err, broker.ErrDamaged) {
			return c, passed, err
		}
	}
	return chain{}, l.last > 0, nil
}

// join returns the record that begins at message start and has end as its last part.
func (l *Log) join(start uint64, end part) ([]byte, error) {
	if end.index == 0 {
		return slices.Clip(end.data), nil
	}
	record := make([]byte, 0, end.size)
	for index := range end.index {
		p, err := l.read(start + uint64(index))
		if err != nil {
			return nil, err
		}
		if p.index != index || p.size != end.size || p.kind != end.kind {
			return nil, damaged(start+uint64(index), errors.New("it belongs to another record"))
		}
		record = append(record, p.data...)
	}
	return append(record, end.data...), nil
}

func (l *Log) read(seq uint64) (part, error) {
	message, err := l.stream.Read(seq)
	if errors.Is(err, broker.ErrMissing) {
		return part{}, damaged(seq, err)
	} else if err != nil {
		return part{}, err
	}
	p, err := parsePart(message, seq)
	if errors.Is(err, errNewer) {
		return part{}, fmt.Errorf("message %d of its log: %w", seq, err)
	} else if err != nil {
		return part{}, damaged(seq, err)
	}
	return p, nil
}

func damaged(seq uint64, cause error) error {
	return fmt.Errorf("message %d of its log: %w, so %w", seq, cause, broker.ErrDamaged)
}
