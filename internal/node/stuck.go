package node

import (
	"context"
	"errors"
	"time"

	"github.com/headwater/headwater/internal/pause"
	"github.com/headwater/headwater/internal/site"
)

// ErrStuck says that the store has hung, which only a new process mends. The NATS server deadlocks,
// and logs nothing, if the disk fills up in the middle of a trim.
var ErrStuck = errors.New("the store has hung, so the node must start again")

const (
	probeEvery = 10 * time.Second
	// stuckSeconds is how long the store may keep a stream locked, or take to close.
	stuckSeconds = 30
)

// returns reports whether work does, unless ctx ends first. It counts seconds one by one, so that
// those for which the process is frozen do not count.
func returns(ctx context.Context, work func()) bool {
	ctx, done := context.WithCancel(ctx)
	go func() {
		work()
		done()
	}()
	for range stuckSeconds {
		if !pause.For(ctx, time.Second) {
			return true
		}
	}
	return false
}

// awaitHang looks at each stream now and then. It returns ErrStuck, or nil once ctx ends.
func awaitHang(ctx context.Context, s *site.Site) error {
	for pause.For(ctx, probeEvery) {
		if !returns(ctx, func() { s.Broker().ReplicaEnds() }) {
			return ErrStuck
		}
	}
	return nil
}
