package link

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/headwater/headwater/internal/topology"
)

const (
	// findTimeout is how long a hub node that has a link may take to say so. One that is frozen
	// still seems to listen.
	findTimeout = 5 * time.Second
	// findInterval is how often an ask checks that the link is still where it was.
	findInterval = 2 * time.Second
)

// askAcross asks through the relay of another hub node, which passes on each step.
func askAcross(ctx context.Context, store *nats.Conn, name, verb string, body []byte) ([]byte, error) {
	subject, err := findRelay(ctx, store, name)
	if err != nil {
		return nil, err
	}
	e := newExchange(store, store.NewInbox()+".")
	sub, err := store.Subscribe(e.prefix+"*", e.settle)
	if err != nil {
		return nil, disconnected(err)
	}
	defer func() { _ = sub.Unsubscribe() }() // It fails only once the broker has stopped.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for {
			select {
			case <-time.After(findInterval):
			case <-ctx.Done():
				return
			}
			if now, _ := findRelay(ctx, store, name); now != subject {
				cancel(ErrNotConnected)
			}
		}
	}()
	return asker{e, subject, newQueue(topology.Link{}, nil), newQueue(topology.Link{}, nil)}.ask(ctx, verb, body)
}

// findRelay returns the subject on which a node's relay takes steps.
func findRelay(parent context.Context, store *nats.Conn, name string) (string, error) {
	ctx, cancel := context.WithTimeout(parent, findTimeout)
	defer cancel()
	m, err := store.RequestWithContext(ctx, name, nil)
	if parent.Err() != nil {
		return "", context.Cause(parent)
	} else if err != nil {
		return "", ErrNotConnected
	}
	subject, err := parseReply(m.Data)
	return string(subject), err
}
