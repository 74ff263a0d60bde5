// Package checkpoint keeps a task's commit log in its site's broker.
//
// The log is a series of opaque records. A base record holds all of the task's state, and the
// records after it hold what has changed since.
package checkpoint

import (
	"errors"
	"fmt"
	"slices"

	"github.com/headwater/headwater/internal/broker"
)

const maxRecordBytes = 2 << 30

// ErrFenced is the cause when an append fails because another Log of the task has appended.
var ErrFenced = errors.New("another owner of the task has taken over")

// Stream returns the name of the stream that holds a task's log.
func Stream(task string) string { return broker.LogPrefix + task }

// Log is one task's commit log. It is not safe for concurrent use, and needs no closing.
type Log struct {
	task     string
	stream   *broker.Stream
	last     uint64
	buffer   []byte
	salvaged bool
}

// Open opens the log of a task, whose name is of a-z, 0-9 and '-'. It also returns the last base
// record and every record after it, oldest first; if there is no base, every record. A record that
// a crash tore is left out. If the log has been damaged, the error is a broker.ErrDamaged.
func Open(b *broker.Broker, task string) (*Log, [][]byte, error) {
	l := &Log{task: task}
	records, err := l.open(b)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot restore the checkpoint of task %s: %w", task, err)
	}
	return l, records, nil
}

func (l *Log) open(b *broker.Broker) ([][]byte, error) {
	account, err := b.Local()
	if err != nil {
		return nil, err
	}
	if l.stream, err = account.OpenStream(Stream(l.task)); err != nil {
		return nil, err
	}
	if _, l.last, err = l.stream.Bounds(); err != nil {
		return nil, err
	}
	// Reading backwards never meets what a base has superseded, which a crash may have half purged.
	var records [][]byte
	for seq, atBase := l.last, false; seq > 0 && !atBase; {
		end, err := l.read(seq)
		if err != nil {
			return nil, err
		}
		start := seq - uint64(end.index)
		if end.isLast() {
			record, err := l.join(start, end)
			if err != nil {
				return nil, err
			}
			records, atBase = append(records, record), end.base
		}
		seq = start - 1
	}
	slices.Reverse(records)
	return records, nil
}

// Salvaged reports whether Open had to drop committed records: all, or the newest.
func (l *Log) Salvaged() bool { return l.salvaged }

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
		if p.index != index || p.size != end.size || p.base != end.base {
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
	if err != nil {
		return part{}, damaged(seq, err)
	}
	return p, nil
}

func damaged(seq uint64, cause error) error {
	return fmt.Errorf("message %d of its log: %w, so %w", seq, cause, broker.ErrDamaged)
}

// Append adds a record of up to 2 GiB, atomically: it is durable on return, and after a crash or
// an error it is there either whole or not at all. A base record purges all before it. Once another
// Log of the same task has appended, this one fails. record is not kept.
func (l *Log) Append(record []byte, base bool) error {
	if err := l.append(record, base); err != nil {
		return fmt.Errorf("cannot save the checkpoint of task %s: %w", l.task, err)
	}
	return nil
}

func (l *Log) append(record []byte, base bool) error {
	if int64(len(record)) > maxRecordBytes {
		return fmt.Errorf("its %d bytes are over the limit of %d GiB", len(record), maxRecordBytes>>30)
	}
	start := l.last + 1
	for index, done := uint32(0), false; !done; index++ {
		p := partOf(record, base, index)
		l.buffer = p.appendTo(l.buffer[:0], l.last+1)
		if err := l.stream.Append(l.last, l.buffer); errors.Is(err, broker.ErrConflict) {
			return fmt.Errorf("%w: %w", ErrFenced, err)
		} else if err != nil {
			return err
		}
		l.last++
		done = p.isLast()
	}
	if base {
		return l.stream.TrimBefore(start)
	}
	return nil
}
