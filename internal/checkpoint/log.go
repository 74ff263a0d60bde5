// Package checkpoint keeps a task's commit log in its site's broker.
//
// The log is a series of opaque records. A base record holds all of the task's state, and the
// records after it hold what has changed since.
package checkpoint

import (
	"encoding/binary"
	"errors"
	"fmt"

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
	rewind   []byte // What must precede the next record, if not nil.
}

// Open opens the log of a task, whose name is of a-z, 0-9 and '-'. It also returns the last base
// record and every record after it, oldest first; if there is no base, every record. A record that
// a crash tore is left out. If the log has been damaged, the error is a broker.ErrDamaged,
// or with broker.Config.Salvage the records are the newest that follow a base without a hole.
func Open(b *broker.Broker, task string) (*Log, [][]byte, error) { return openLog(b, task, false) }

// Claim is Open for a task that another node may still be running. It fences that one before it
// reads, so the records are the last, and nothing that they need is trimmed. If the other appends
// at that very moment, the error is ErrFenced.
func Claim(b *broker.Broker, task string) (*Log, [][]byte, error) { return openLog(b, task, true) }

func openLog(b *broker.Broker, task string, fence bool) (*Log, [][]byte, error) {
	l := &Log{task: task}
	records, err := l.open(b, fence)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot restore the checkpoint of task %s: %w", task, err)
	}
	return l, records, nil
}

func (l *Log) open(b *broker.Broker, fence bool) ([][]byte, error) {
	account, err := b.Local()
	if err != nil {
		return nil, err
	}
	if l.stream, err = account.OpenStream(Stream(l.task)); err != nil {
		return nil, err
	}
	var first uint64
	if first, l.last, err = l.stream.Bounds(); err != nil {
		return nil, err
	}
	if fence {
		if err := l.claim(); err != nil {
			return nil, err
		}
	}
	if !account.Salvaging() {
		c, _, err := l.chainTo(l.last)
		return c.records, err
	}
	c, passed, err := l.intactChain(first)
	if err != nil {
		return nil, err
	}
	if passed { // A later owner may have trimmed what was being read.
		if _, last, err := l.stream.Bounds(); err != nil {
			return nil, err
		} else if last != l.last {
			return nil, ErrFenced
		}
	}
	if l.salvaged = passed || c.rewound || l.stream.Cut(); l.salvaged {
		l.rewind = binary.LittleEndian.AppendUint64(nil, c.end)
		account.Lost(Stream(l.task), describe(c))
	}
	return c.records, nil
}

// claim appends a message that only leads back, past any claims before it.
func (l *Log) claim() error {
	target := l.last
	if target > 0 {
		if p, err := l.read(target); err == nil && p.kind == claim {
			target = p.target()
		}
	}
	return l.write(binary.LittleEndian.AppendUint64(nil, target), claim)
}

func describe(kept chain) string {
	if kept.end == 0 {
		return "no checkpoint is intact, so the task starts again without its state and positions"
	}
	return fmt.Sprintf("the checkpoints after message %d cannot be used, so the task goes back to that one", kept.end)
}

// Salvaged reports whether Open had to drop committed records: all, or the newest. It has then told
// broker.Config.Salvage. Each Open does so until a record has been appended.
func (l *Log) Salvaged() bool { return l.salvaged }

// Append adds a record of up to 2 GiB, atomically: it is durable on return, and after a crash or
// an error it is there either whole or not at all. A base record purges all before it. Once another
// Log of the same task has appended, this one fails with ErrFenced. record is not kept.
func (l *Log) Append(record []byte, base bool) error {
	if err := l.append(record, base); err != nil {
		return fmt.Errorf("cannot save the checkpoint of task %s: %w", l.task, err)
	}
	return nil
}

func (l *Log) append(record []byte, isBase bool) error {
	if int64(len(record)) > maxRecordBytes {
		return fmt.Errorf("its %d bytes are over the limit of %d GiB", len(record), maxRecordBytes>>30)
	}
	if l.rewind != nil {
		if err := l.write(l.rewind, rewind); err != nil {
			return err
		}
		l.rewind = nil
	}
	if !isBase {
		return l.write(record, delta)
	}
	start := l.last + 1
	if err := l.write(record, base); err != nil {
		return err
	}
	return l.stream.TrimBefore(start)
}

func (l *Log) write(record []byte, k kind) error {
	for index, done := uint32(0), false; !done; index++ {
		p := partOf(record, k, index)
		l.buffer = p.appendTo(l.buffer[:0], l.last+1)
		if err := l.stream.Append(l.last, l.buffer); errors.Is(err, broker.ErrConflict) {
			return fmt.Errorf("%w: %w", ErrFenced, err)
		} else if err != nil {
			return err
		}
		l.last++
		done = p.isLast()
	}
	return nil
}
