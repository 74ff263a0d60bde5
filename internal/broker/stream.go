package broker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const maxStreamNameBytes = 200 // It must fit a file name.

var (
	// ErrMissing is the cause when a message was trimmed, never stored, or cannot be read back.
	ErrMissing = errors.New("no such message")
	// ErrDamaged is the cause when a store has lost or changed what it held.
	ErrDamaged = errors.New("the store is damaged: restore the data directory, or delete it to start again")
)

// Stream is a log of messages numbered from 1. Its name is also the subject on which it takes
// them. Its methods are safe for concurrent use, and outlast no Broker.Close.
type Stream struct {
	account *Account
	name    string
	handle  jetstream.Stream
	mark    mark
}

// OpenStream opens the stream, which it creates if need be. name is of a-z, 0-9 and '-'.
func (a *Account) OpenStream(name string) (*Stream, error) {
	return a.open(jetstream.StreamConfig{Name: name})
}

// WatchStream is OpenStream for a stream that others write. It calls stored, in order and from
// another goroutine, with the number of each message that is stored from now until stop is called.
// A stream is either always watched or never.
func (a *Account) WatchStream(name string, stored func(seq uint64)) (s *Stream, stop func(), err error) {
	notices := "stored." + name
	s, err = a.open(jetstream.StreamConfig{Name: name, RePublish: &jetstream.RePublish{Source: name, Destination: notices, HeadersOnly: true}})
	if err != nil {
		return nil, nil, err
	}
	sub, err := a.conn.Subscribe(notices, func(m *nats.Msg) {
		if seq, err := strconv.ParseUint(m.Header.Get(jetstream.SequenceHeader), 10, 64); err == nil {
			stored(seq)
		}
	})
	if err != nil {
		return nil, nil, s.explain("watch", err)
	}
	return s, func() { _ = sub.Unsubscribe() }, nil // It fails only once the broker has stopped.
}

// open never updates a stream's configuration, since the server does not do that atomically.
func (a *Account) open(config jetstream.StreamConfig) (*Stream, error) {
	name := config.Name
	if name == "" || len(name) > maxStreamNameBytes || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return nil, fmt.Errorf("a stream's name must have 1 to %d of a-z, 0-9 and '-', unlike %q", maxStreamNameBytes, name)
	}
	s := &Stream{account: a, name: name}
	config.Subjects, config.AllowDirect, config.Storage = []string{name}, true, jetstream.MemoryStorage
	if a.broker.durable() {
		config.Storage = jetstream.FileStorage
		s.mark = mark(filepath.Join(a.broker.storeDir, marksDir, a.name, name))
	}
	var err error
	if s.handle, err = a.js.Stream(context.Background(), name); errors.Is(err, jetstream.ErrStreamNotFound) {
		if err = s.forgetTornCreation(); err == nil {
			s.handle, err = a.js.CreateStream(context.Background(), config)
		}
	}
	if err == nil {
		err = s.mark.check(s.handle.CachedInfo().State.LastSeq)
	}
	if err != nil {
		return nil, s.explain("open", err)
	}
	return s, nil
}

// forgetTornCreation removes a description that lacks its checksum, as a crash between the two
// leaves it. The server neither recovers such a stream nor describes it afresh. Messages are kept.
func (s *Stream) forgetTornCreation() error {
	if !s.account.broker.durable() {
		return nil
	}
	dir := filepath.Join(s.account.broker.storeDir, server.JetStreamStoreDir, s.account.name, "streams", s.name)
	if err := os.Remove(filepath.Join(dir, server.JetStreamMetaFile)); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// Append stores data as message after+1, durably, if after is the last message. data may be up to
// 1,000 KiB, and is not kept.
func (s *Stream) Append(after uint64, data []byte) error {
	err := s.publish(after, data)
	if err == nil {
		err = s.mark.set(after + 1)
	}
	return s.explain("write to", err)
}

func (s *Stream) publish(after uint64, data []byte) error {
	_, err := s.account.js.Publish(context.Background(), s.name, data, jetstream.WithExpectLastSequence(after))
	return err
}

// Read returns message seq. The caller owns the bytes.
func (s *Stream) Read(seq uint64) ([]byte, error) {
	m, err := s.handle.GetMsg(context.Background(), seq)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		err = ErrMissing
	}
	if err != nil {
		return nil, s.explain(fmt.Sprintf("read message %d of", seq), err)
	}
	return m.Data, nil
}

// Bounds returns the numbers of the first and last messages, or zeros if there never was one. It
// counts every write that has reached the server, and their acknowledgements have left by then.
func (s *Stream) Bounds() (first, last uint64, err error) {
	// A write that must fail waits its turn behind those that are queued.
	if err := s.publish(math.MaxInt64, nil); !isOutOfSequence(err) {
		return 0, 0, s.explain("inspect", errors.Join(errors.New("no answer to a probe"), err))
	}
	fresh, err := s.account.js.Stream(context.Background(), s.name)
	if err != nil {
		return 0, 0, s.explain("inspect", err)
	}
	state := fresh.CachedInfo().State
	return state.FirstSeq, state.LastSeq, nil
}

func isOutOfSequence(err error) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence
}

// TrimBefore removes the messages before seq, which must exist. After a crash some may be back.
func (s *Stream) TrimBefore(seq uint64) error {
	if seq <= 1 {
		return nil
	}
	return s.explain("trim", s.handle.Purge(context.Background(), jetstream.WithPurgeSequence(seq)))
}

func (s *Stream) explain(verb string, err error) error {
	if err == nil {
		return nil
	}
	if s.account.conn.IsClosed() {
		err = ErrClosed
	}
	return s.account.broker.explain("cannot "+verb+" stream "+s.name, err)
}
