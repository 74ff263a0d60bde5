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
		err = s.marks.reached.set(after + 1)
	}
	if err == nil && s.cut.Swap(false) {
		err = removeFiles(string(s.marks.cut))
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
		if !s.account.broker.clustered() {
			return conflict(lastInRefusal(err), after)
		}
		return s.judgeRefusal(ctx, m, after, sent)
	})
}

func conflict(last, after uint64) error {
	return fmt.Errorf("%w: it ends at message %d, not %d", ErrConflict, last, after)
}

// judgeRefusal finds out what became of m. A cluster's refusal proves nothing: it may be due to an
// earlier attempt, or come from a deposed leader while the true one stores m.
func (s *Stream) judgeRefusal(ctx context.Context, m *nats.Msg, after uint64, sent bool) error {
	state, err := s.settledState(ctx)
	switch {
	case err != nil:
		return err
	case state.LastSeq == after:
		return errUnsettled
	case state.LastSeq < after || state.FirstSeq > after+1 && !sent:
		return conflict(state.LastSeq, after)
	case state.FirstSeq > after+1:
		return fmt.Errorf("message %d was trimmed before its writer could be confirmed", after+1)
	}
	stored, err := s.handle.GetMsg(ctx, after+1)
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		return errUnsettled
	case err != nil:
		return s.doubt(err)
	case stored.Header.Get(writerHeader) != m.Header.Get(writerHeader):
		return conflict(state.LastSeq, after)
	}
	return nil
}
