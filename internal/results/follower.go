package results

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// errBehind is the error for a stream that ends before a cursor that it gave out. A server answers
// so from its own copy if it has lost the lead unawares, or while no server has it.
var errBehind = errors.New("the store ends before the cursor, as it may while its nodes choose a leader; " +
	"try again, or start without a cursor if the data directory has been put back from a copy")

// follower reads one stream. It uses JetStream itself, since a broker.Stream is created by opening it.
type follower struct {
	js   jetstream.JetStream
	name string
	position
}

// open returns nil if the stream does not exist.
func (f *follower) open(ctx context.Context) (jetstream.Stream, error) {
	stream, err := f.js.Stream(ctx, f.name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	}
	return stream, err
}

// seek goes to that many rows before the end, or to the oldest if it is negative, and returns how
// many the stream lacks.
func (f *follower) seek(ctx context.Context, rows int) (lacking int, err error) {
	stream, err := f.open(ctx)
	if stream == nil {
		return rows, err
	}
	state := stream.CachedInfo().State
	oldest := max(state.FirstSeq, 1) - 1
	if rows < 0 {
		f.after = oldest
		return rows, nil
	}
	for f.after = state.LastSeq; rows > 0 && f.after > oldest; f.after-- {
		m, err := stream.GetMsg(ctx, f.after)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			continue
		} else if err != nil {
			return 0, err
		}
		flags, text, err := parseMessage(m.Data)
		if err != nil {
			return 0, err
		}
		if flags&continues == 0 {
			begun := max(bytes.Count(text, []byte{'\n'}), 1)
			f.rows, rows = uint64(max(begun-rows, 0)), max(rows-begun, 0)
		}
	}
	return rows, nil
}

// read adds whole rows to the page.
func (f *follower) read(ctx context.Context, p *page) error {
	stream, err := f.open(ctx)
	if stream == nil {
		return err
	}
	last := stream.CachedInfo().State.LastSeq
	if err := f.follow(stream.CachedInfo(), p); err != nil {
		return err
	}
	var row []byte // The pieces so far. The position stays before them.
	for seq := f.after + 1; seq <= last && p.bytes < maxPageBytes; seq++ {
		m, err := stream.GetMsg(ctx, seq, jetstream.WithGetMsgSubject(f.name)) // The first from seq on.
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		flags, text, err := parseMessage(m.Data)
		if err != nil {
			return err
		}
		if m.Sequence != seq || row != nil && flags&continues == 0 {
			seq, row, p.skipped = m.Sequence, nil, true
			f.moveTo(seq - 1)
		}
		switch {
		case row == nil && flags&continues != 0: // The rest of a row that began before the position.
			f.moveTo(seq)
		case flags&unfinished != 0:
			if row == nil && len(p.rows) > 0 {
				p.bytes = maxPageBytes // A large row gets a page of its own.
			}
			row = append(row, text...)
		default:
			text = append(row, text...)
			rows := splitRows(text)
			p.rows, p.bytes = append(p.rows, rows[min(f.rows, uint64(len(rows))):]...), p.bytes+len(text)
			f.moveTo(seq)
			row = nil
		}
	}
	return nil
}

// follow moves the position back if the stream has been restored or made again, and ends before it.
func (f *follower) follow(info *jetstream.StreamInfo, p *page) error {
	if last := info.State.LastSeq; last < f.after {
		if madeAt(info) == f.made {
			return errBehind
		}
		f.moveTo(last)
		p.skipped = true
	}
	f.made = madeAt(info)
	return nil
}

func madeAt(info *jetstream.StreamInfo) uint64 { return uint64(info.Created.UnixNano()) }

func (f *follower) explain(err error) error {
	return fmt.Errorf("cannot read the results in %s: %w", f.name, err)
}
