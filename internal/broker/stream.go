package broker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/headwater/headwater/internal/disk"
)

// maxMisses is how often a cluster must deny a message within its bounds before that is believed.
const maxMisses = 3

const trimRoomBytes = 64 << 10

var (
	// ErrMissing is the cause when a message was trimmed, never stored, or cannot be read back.
	ErrMissing = errors.New("no such message")
	// ErrDamaged is the cause when a store has lost or changed what it held.
	ErrDamaged = errors.New("the store is damaged: restore the data directory, or delete it to start again")
)

// Stream is a log of messages numbered from 1. Its name is also the subject on which it takes
// them. Its methods are safe for concurrent use, and outlast no Broker.Close. In a cluster they
// ride through a change of leader, and fail after 30 seconds without a quorum.
type Stream struct {
	account *Account
	name    string
	handle  jetstream.Stream
	marks   marks
	cut     atomic.Bool
}

// Cut reports whether Salvage has been told that the newest messages are lost, with no Append since.
func (s *Stream) Cut() bool { return s.cut.Load() }

// Read returns message seq. The caller owns the bytes.
func (s *Stream) Read(seq uint64) ([]byte, error) {
	var m *jetstream.RawStreamMsg
	misses := 0
	err := s.account.retry(func(ctx context.Context) (err error) {
		if m, err = s.handle.GetMsg(ctx, seq); !errors.Is(err, jetstream.ErrMsgNotFound) {
			return s.doubt(err)
		}
		if s.account.broker.clustered() && misses < maxMisses {
			// A leader that has been deposed answers until it hears of that.
			state, err := s.settledState(ctx)
			if err != nil {
				return err
			}
			if misses++; state.FirstSeq <= seq && seq <= state.LastSeq {
				return errUnsettled
			}
		}
		return ErrMissing
	})
	if err != nil {
		return nil, s.explain(fmt.Sprintf("read message %d of", seq), err)
	}
	return m.Data, nil
}

// Bounds returns the numbers of the first and last messages, or zeros if there never was one. It
// counts every write that has reached the server, and their acknowledgements have left by then.
// In a cluster it costs as much as a write.
func (s *Stream) Bounds() (first, last uint64, err error) {
	err = s.account.retry(func(ctx context.Context) error {
		// A write that must fail waits its turn behind those that are queued.
		_, refusal := s.account.js.PublishMsg(ctx, s.message(math.MaxInt64, nil, ""), jetstream.WithRetryAttempts(0))
		if !isOutOfSequence(refusal) {
			return fmt.Errorf("no answer to a probe: %w", refusal)
		}
		state, err := s.settledState(ctx)
		first, last = state.FirstSeq, state.LastSeq
		return err
	})
	if err != nil {
		return 0, 0, s.explain("inspect", err)
	}
	return first, last, nil
}

// settledState is state with every write applied that has been proposed. A leader that is cut off
// answers questions for seconds, so a purge that matches nothing is first put through a quorum.
func (s *Stream) settledState(ctx context.Context) (server.StreamState, error) {
	if s.account.broker.clustered() {
		if err := s.purge(ctx, server.JSApiStreamPurgeRequest{Subject: "no.such.subject"}); err != nil {
			return server.StreamState{}, err
		}
	}
	return s.state(ctx)
}

// state makes one attempt to ask the stream's leader what it holds.
func (s *Stream) state(ctx context.Context) (server.StreamState, error) {
	info, err := s.askInfo(ctx)
	if err != nil {
		return server.StreamState{}, err
	}
	return info.State, nil
}

func (s *Stream) info() (info *server.StreamInfo, err error) {
	err = s.account.retry(func(ctx context.Context) (err error) {
		info, err = s.askInfo(ctx)
		return err
	})
	return info, err
}

func (s *Stream) askInfo(ctx context.Context) (*server.StreamInfo, error) {
	info := &server.StreamInfo{}
	if err := s.account.call(ctx, fmt.Sprintf(server.JSApiStreamInfoT, s.name), struct{}{}, info); err != nil {
		return nil, s.doubt(err)
	}
	if s.account.broker.clustered() && (info.Cluster == nil || info.Cluster.Leader == "") {
		return nil, errUnsettled // A replica has answered for want of a leader.
	}
	if info.State.LastSeq == 0 {
		info.State.FirstSeq = 0 // A replica that has caught up with nothing says 1.
	}
	return info, nil
}

// doubt turns the denial of an open stream into a reason to ask again: a node that is catching up
// with its cluster may not have heard of it.
func (s *Stream) doubt(err error) error {
	if errors.Is(err, jetstream.ErrStreamNotFound) && s.account.broker.clustered() &&
		s.account.broker.server.JetStreamIsStreamAssigned(server.DEFAULT_GLOBAL_ACCOUNT, s.name) {
		return errUnsettled
	}
	return err
}

func isOutOfSequence(err error) bool {
	return HasCode(err, server.JSStreamWrongLastSequenceErrF, server.JSStreamWrongLastSequenceConstantErr)
}

// lastInRefusal returns the last message according to a refusal for being out of sequence, or 0.
func lastInRefusal(err error) (last uint64) {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		_, _ = fmt.Sscanf(refusal.Description, "wrong last sequence: %d", &last)
	}
	return last
}

// TrimBefore removes the messages before seq, which must exist. After a crash some may be back.
// During a Dump it leaves them to a later call, as it does on a disk with no room for the trim's own
// write, which would deadlock the server.
func (s *Stream) TrimBefore(seq uint64) error {
	if seq <= 1 || s.account.broker.isHeld() || s.account.broker.durable() && disk.Lacks(s.account.broker.storeDir, trimRoomBytes) {
		return nil
	}
	err := s.marks.first.raise(seq)
	if err == nil {
		err = s.purgeBefore(seq)
	}
	return s.explain("trim", err)
}

func (s *Stream) purgeBefore(seq uint64) error {
	return s.account.retry(func(ctx context.Context) error { return s.purge(ctx, server.JSApiStreamPurgeRequest{Sequence: seq}) })
}

func (s *Stream) purge(ctx context.Context, request server.JSApiStreamPurgeRequest) error {
	return s.doubt(s.account.call(ctx, fmt.Sprintf(server.JSApiStreamPurgeT, s.name), request, nil))
}

func (s *Stream) explain(verb string, err error) error {
	if err == nil {
		return nil
	}
	return s.account.explain("cannot "+verb+" stream "+s.name, err)
}
