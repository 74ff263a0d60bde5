package broker

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// sweepEvery is how often a cluster's watches are compared with this node's replicas.
	sweepEvery = time.Second
	// Every so many sweeps, those without a replica here ask their leaders.
	sweepsPerQuestion = 3
)

// WatchStream is OpenStream for a stream that others write. Until stop is called, it calls stored,
// in order and from another goroutine, with the numbers of messages that are stored. It may skip
// numbers, but never the last. A stream is either always watched or never.
func (a *Account) WatchStream(name string, stored func(seq uint64)) (s *Stream, stop func(), err error) {
	notices := "stored." + name
	s, err = a.open(jetstream.StreamConfig{Name: name, RePublish: &jetstream.RePublish{Source: name, Destination: notices, HeadersOnly: true}})
	if err != nil {
		return nil, nil, err
	}
	tell, forget := stored, func() {}
	if a.broker.clustered() {
		w := &watch{stream: s, stored: stored}
		tell, forget = w.tell, a.broker.watches.add(w)
	}
	sub, err := a.conn.Subscribe(notices, func(m *nats.Msg) {
		if seq, err := strconv.ParseUint(m.Header.Get(jetstream.SequenceHeader), 10, 64); err == nil {
			tell(seq)
		}
	})
	if err != nil {
		forget()
		return nil, nil, s.explain("watch", err)
	}
	return s, func() {
		forget()
		_ = sub.Unsubscribe() // It fails only once the broker has stopped.
	}, nil
}

// watch makes up for the notices that a cluster loses with a leader or a route.
type watch struct {
	stream *Stream
	stored func(uint64)
	asking atomic.Bool

	telling sync.Mutex
	told    atomic.Uint64
}

func (w *watch) tell(seq uint64) {
	w.telling.Lock()
	defer w.telling.Unlock()
	if seq > w.told.Load() {
		w.told.Store(seq)
		w.stored(seq)
	}
}

// ask learns the last message from the leader, which is where the watcher will read it. If that
// fails, a later sweep asks again.
func (w *watch) ask() {
	defer w.asking.Store(false)
	_ = w.stream.account.try(longAttempt, func(ctx context.Context) error {
		state, err := w.stream.state(ctx)
		w.tell(state.LastSeq)
		return err
	})
}

// watches are all of a broker's. One goroutine sweeps them, from the first until the broker stops.
type watches struct {
	mu  sync.Mutex
	all map[*watch]struct{}
}

func (ws *watches) add(w *watch) (forget func()) {
	w.told.Store(w.stream.handle.CachedInfo().State.LastSeq)
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.all == nil {
		ws.all = map[*watch]struct{}{}
		go ws.sweep(w.stream.account.session)
	}
	ws.all[w] = struct{}{}
	return func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		delete(ws.all, w)
	}
}

func (ws *watches) sweep(s *session) {
	for round := 0; ; round++ {
		select {
		case <-s.done:
			return
		case <-time.After(sweepEvery):
		}
		ws.mu.Lock()
		all := slices.Collect(maps.Keys(ws.all))
		ws.mu.Unlock()
		if len(all) == 0 {
			continue
		}
		replicas := s.broker.ReplicaEnds()
		for _, w := range all {
			last, here := replicas[w.stream.name]
			if (last > w.told.Load() || !here && round%sweepsPerQuestion == 0) && !w.asking.Swap(true) {
				go w.ask()
			}
		}
	}
}
