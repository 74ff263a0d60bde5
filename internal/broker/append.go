package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// writerHeader tells, in a cluster, which call stored a message. Two writers may send equal bytes.
const writerHeader = "Hw-Writer"

// ErrConflict is the cause when an append is refused because the stream ends elsewhere.
var ErrConflict = errors.New("wrong last sequence")

// Append stores data as message after+1, durably, if after is the last message. data may be up to
// 1,000 KiB, and is not kept. After an error other than ErrConflict it may or may not be stored.
func (s *Stream) Append(after uint64, data []byte) error {
	err := s.put(s.message(after, data, s.newWriter()), after, false)
	if err == nil {
		err = s.mark.set(after + 1)
	}
	return s.explain("write to", err)
}

func (s *Stream) newWriter() string {
	if !s.account.broker.clustered() {
		return ""
	}
	return rand.Text()
}

func (s *Stream) message(after uint64, data []byte, writer string) *nats.Msg {
	m := &nats.Msg{Subject: s.name, Data: data, Header: nats.Header{jetstream.ExpectedLastSeqHeader: {strconv.FormatUint(after, 10)}}}
	if writer != "" {
		m.Header.Set(writerHeader, writer)
	}
	return m
}

// put stores m, which expects to follow after. sent says that it may be stored already.
func (s *Stream) put(m *nats.Msg, after uint64, sent bool) error {
	return s.account.retry(func(ctx context.Context) error {
		_, err := s.account.js.PublishMsg(ctx, m, jetstream.WithRetryAttempts(0))
		if !isOutOfSequence(err) {
			sent = true
			return err
		}
		last := lastInRefusal(err)
		if sent && last > after {
			if own, err := s.holds(ctx, after+1, m.Header.Get(writerHeader)); own || err != nil {
				return err
			}
		}
		return fmt.Errorf("%w: it ends at message %d, not %d", ErrConflict, last, after)
	})
}

// holds reports whether writer stored message seq, which has at least been proposed.
func (s *Stream) holds(ctx context.Context, seq uint64, writer string) (bool, error) {
	m, err := s.handle.GetMsg(ctx, seq)
	if err == nil {
		return m.Header.Get(writerHeader) == writer, nil
	}
	if !errors.Is(err, jetstream.ErrMsgNotFound) {
		return false, s.doubt(err)
	}
	state, err := s.state(ctx)
	if err != nil {
		return false, err
	}
	if state.FirstSeq > seq {
		return false, fmt.Errorf("message %d was trimmed before its writer could be confirmed", seq)
	}
	return false, errUnsettled
}
