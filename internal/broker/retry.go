package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// patience is how long an operation on a cluster is tried. It covers several elections.
	patience = 30 * time.Second
	// A request to a stream with no leader gets no answer, so attempts are short at first. Those
	// in the second half of the patience are long, in case the cluster is only slow.
	shortAttempt = time.Second
	longAttempt  = 5 * time.Second
	firstPause   = 10 * time.Millisecond
	longestPause = 250 * time.Millisecond
)

var (
	errNoQuorum = errors.New("no answer from a majority of the site's nodes")
	// errUnsettled asks for another attempt.
	errUnsettled = errors.New("the stream is changing its leader")
)

// retry calls attempt, which must be idempotent, until the cluster has answered it. A server that
// is alone loses no request, so there it is called once.
func (a *Account) retry(attempt func(context.Context) error) error {
	if !a.broker.clustered() {
		return a.try(requestTimeout, attempt)
	}
	began, timeout := time.Now(), shortAttempt
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := a.try(timeout, attempt)
		if err == nil || a.ctx.Err() != nil || !isTransient(err) {
			return err
		}
		if spent := time.Since(began); spent > patience {
			return fmt.Errorf("%w for %v: %v", errNoQuorum, patience, err) //nolint:errorlint // A timeout here is not the caller's.
		} else if spent > patience/2 {
			timeout = longAttempt
		}
		select {
		case <-time.After(pause):
		case <-a.ctx.Done():
		case <-a.done:
			return ErrClosed
		}
	}
}

func (a *Account) try(timeout time.Duration, attempt func(context.Context) error) error {
	if err := cmp.Or(a.ctx.Err(), context.Cause(a.broker.working)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(a.ctx, timeout)
	defer cancel()
	// A server that has given up leaves requests unanswered.
	defer context.AfterFunc(a.broker.working, cancel)()
	if err := attempt(ctx); err != nil {
		return cmp.Or(context.Cause(a.broker.working), err)
	}
	return nil
}

// call makes a request of the JetStream API in the server's own types. reply may be nil.
func (a *Account) call(ctx context.Context, subject string, request, reply any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	m, err := a.conn.RequestWithContext(ctx, subject, body)
	if err != nil {
		return err
	}
	if err := refusalIn(m.Data); err != nil || reply == nil {
		return err
	}
	return json.Unmarshal(m.Data, reply)
}

func refusalIn(reply []byte) error {
	var refusal struct{ Error *jetstream.APIError }
	if err := json.Unmarshal(reply, &refusal); err != nil || refusal.Error == nil {
		return err
	}
	return refusal.Error
}

// isTransient reports whether a change of leader or of members may have caused err.
func isTransient(err error) bool {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		const tooManyRequests, unavailable = 429, 503
		return refusal.Code == tooManyRequests || refusal.Code == unavailable || HasCode(err,
			server.JSStreamOfflineErr, server.JSClusterNotLeaderErr, server.JSClusterNoPeersErrF, server.JSRaftGeneralErrF,
			server.JSClusterServerMemberChangeInflightErr, server.JSStreamReconfigureInProgressErr)
	}
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrNoResponders) ||
		errors.Is(err, jetstream.ErrNoStreamResponse) || errors.Is(err, errUnsettled)
}

// HasCode reports whether err is a refusal by JetStream with one of the codes.
func HasCode(err error, codes ...server.ErrorIdentifier) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, server.ErrorIdentifier(refusal.ErrorCode))
}

// explain is Broker.explain for an error that may be nil, or due to Close.
func (a *Account) explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	if a.conn.IsClosed() {
		err = ErrClosed
	}
	return a.broker.explain(doing, err)
}
