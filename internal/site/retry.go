package site

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/headwater/headwater/internal/broker"
)

const (
	// patience is how long an operation on a cluster is tried. It covers several elections.
	patience = 30 * time.Second
	// A request to a leader that has frozen gets no answer, so attempts are short at first. Those in
	// the second half of the patience are long, in case the cluster is only slow.
	shortAttempt = time.Second
	longAttempt  = 5 * time.Second
	firstPause   = 2 * time.Millisecond
	retryPause   = 100 * time.Millisecond
)

var errNoQuorum = errors.New("no answer from a majority of the site's nodes")

// retry calls attempt, which must be idempotent, until the store has answered it.
func (s *Site) retry(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := s.untilClose(ctx)
	defer cancel()
	if !s.Clustered() {
		return attempt(ctx)
	}
	began, timeout := time.Now(), shortAttempt
	for pause := firstPause; ; pause = min(2*pause, retryPause) {
		once, cancel := context.WithTimeout(ctx, timeout)
		err := attempt(once)
		cancel()
		if err == nil || !isTransient(err) {
			return err
		}
		if !sleep(ctx, pause) {
			return ctx.Err()
		}
		if spent := time.Since(began); spent > patience {
			return fmt.Errorf("%w for %v: %v", errNoQuorum, patience, err) //nolint:errorlint // A timeout here is not the caller's.
		} else if spent > patience/2 {
			timeout = longAttempt
		}
	}
}

// isTransient reports whether a change of leader, or a write that is on its way, may have caused err.
func isTransient(err error) bool {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.Code == http.StatusTooManyRequests || refusal.Code == http.StatusServiceUnavailable || broker.HasCode(err,
			server.JSStreamOfflineErr, server.JSClusterNotLeaderErr, server.JSClusterNoPeersErrF, server.JSRaftGeneralErrF,
			server.JSStreamDuplicateMessageConflict, server.JSStreamWrongLastSequenceConstantErr)
	}
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrNoStreamResponse)
}
