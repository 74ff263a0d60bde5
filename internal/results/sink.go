package results

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/format"
)

// errDisplaced is the cause when the stream has no place for the messages where the state says.
var errDisplaced = errors.New("the stream of results is not as the checkpoint left it")

// sink appends each message under the number that a committed state gave it, so a copy of the task
// that has lost its place can only try what has been done already.
type sink struct {
	account     *broker.Account
	name        string
	encoder     format.Encoder
	stream      *broker.Stream
	corrections bool

	text  []byte   // Written since the last Checkpoint.
	after uint64   // The message before held.
	held  [][]byte // In the last state, and perhaps not in the stream.
}

// NewSink returns a [connector.Holder] that keeps rows in a stream. It does no I/O before Open.
// With corrections, each row says whether it is inserted or deleted.
func NewSink(account *broker.Account, stream string, schema batch.Schema, zone *time.Location, corrections bool) connector.Sink {
	return &sink{account: account, name: stream, encoder: newEncoder(schema, zone), corrections: corrections}
}

// Open goes on from the stream's end, wherever that is. If that is because another copy of the task
// has moved on, no state that says so can be committed.
func (s *sink) Open(state []byte) (err error) {
	if s.after, s.held, err = decodeState(state); err != nil {
		return fmt.Errorf("cannot resume the results in %s: %w", s.name, err)
	}
	if s.stream, err = s.account.OpenRing(s.name, KeptBytes); err != nil {
		return err
	}
	if err := s.Commit(); errors.Is(err, errDisplaced) {
		for _, message := range s.held {
			s.text = append(s.text, message[headerBytes:]...)
		}
		s.held = nil
	} else if err != nil {
		return err
	}
	_, s.after, err = s.stream.Bounds()
	return err
}

func (s *sink) Write(b *batch.Batch) error {
	if s.corrections && b.Deleted == nil {
		b = new(*b)
		b.Deleted = make([]bool, b.Len)
	}
	s.text = s.encoder.AppendRows(s.text, b)
	return nil
}

func (s *sink) Holding() int { return len(s.text) }

func (s *sink) Checkpoint() ([]byte, error) {
	s.held, s.text = appendMessages(s.held, s.text), nil
	w := codec.Writer{Buf: []byte{version}}
	w.Uint(s.after)
	for _, message := range s.held {
		w.Bytes(message)
	}
	return w.Buf, nil
}

func decodeState(state []byte) (after uint64, held [][]byte, err error) {
	if len(state) == 0 {
		return 0, nil, nil
	}
	if state[0] != version {
		return 0, nil, fmt.Errorf("the checkpoint has format %d and this program reads format %d; use the release that wrote it", state[0], version)
	}
	r := codec.NewReader(state[1:])
	for after = r.Uint(); r.Err() == nil && r.Len() > 0; {
		message := r.Bytes()
		if _, _, err := parseMessage(message); err != nil {
			r.Failf("%v", err)
		}
		held = append(held, message)
	}
	return after, held, r.Err()
}

func (s *sink) Commit() error {
	if len(s.held) == 0 {
		return nil
	}
	for i, message := range s.held {
		if err := s.place(s.after+uint64(i)+1, message); err != nil {
			return err
		}
	}
	s.after, s.held = s.after+uint64(len(s.held)), nil
	_ = s.account.Conn().Publish(noticeSubject(s.name), nil) // Readers also look unasked.
	return nil
}

// place makes sure that message is, or has been, number seq of the stream.
func (s *sink) place(seq uint64, message []byte) error {
	refusal := s.stream.Append(seq-1, message)
	if refusal == nil {
		return nil
	}
	first, last, err := s.stream.Bounds()
	switch {
	case err != nil || last == seq-1:
		return refusal
	case last < seq:
		return fmt.Errorf("%w: %s ends at message %d, not %d", errDisplaced, s.name, last, seq-1)
	case seq < first:
		return nil
	}
	stored, err := s.stream.Read(seq)
	if errors.Is(err, broker.ErrMissing) { // It was stored, since last is beyond it.
		return nil
	}
	if err == nil && !bytes.Equal(stored, message) {
		err = fmt.Errorf("%w: message %d of %s holds other rows", errDisplaced, seq, s.name)
	}
	return err
}

func (*sink) Flush() error { return nil }
func (*sink) Sync() error  { return nil }
func (*sink) Close() error { return nil }
