package site

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"time"
)

// A node without a cluster looks for its peers often at first, when they are likely to be starting.
const (
	firstLook   = 100 * time.Millisecond
	longestLook = 2 * time.Second
)

var errNoPort = errors.New("the site has other nodes, so this one needs an address at which they can reach it")

func open(ctx context.Context, c Config) (*Site, error) {
	if err := c.discard(nextFolder); err != nil {
		return nil, err
	}
	if c.Seed != nil {
		if err := seed(ctx, c); err != nil {
			return nil, err
		}
	}
	lone, err := c.has(loneFolder)
	if err != nil {
		return nil, err
	}
	if lone {
		return openLone(ctx, c)
	}
	r, err := readRecord(c)
	switch {
	case err != nil:
		return nil, err
	case len(c.Peers) == 0 && r.Store == "":
		return openLone(ctx, c)
	case len(c.Peers) == 0:
		if err := shrink(ctx, c, r); err != nil {
			return nil, err
		}
		return openLone(ctx, c)
	case !c.reachable():
		return nil, errNoPort
	case c.Founder && r.Store == "":
		return foundOrJoin(ctx, c)
	}
	return join(ctx, c, r)
}

func (c Config) reachable() bool { return c.Listen != "" && c.TLS != nil }

// foundOrJoin is for a founder with peers and no store. It may have been wiped, so it begins a
// store only if the peers that answer have none.
func foundOrJoin(ctx context.Context, c Config) (*Site, error) {
	for pause := firstLook; ; pause = min(2*pause, longestLook) {
		switch joiners, members := knock(ctx, c.TLS, c.Peers); {
		case members > 0:
			return join(ctx, c, record{})
		case joiners > 0:
			return openLone(ctx, c)
		}
		if !sleep(ctx, pause) {
			return nil, ctx.Err()
		}
	}
}

// openLone opens the lone store, and makes a cluster of it if a peer is waiting for one.
func openLone(ctx context.Context, c Config) (*Site, error) {
	if err := c.create(loneFolder); err != nil {
		return nil, err
	}
	r, _, resume := c.unfinished(c.Peers)
	if !resume {
		r = record{Store: rand.Text(), Moving: true}
		// The log of an election that was cut short stays: joiners who have some of it elect no empty founder.
		if len(c.Peers) == 0 || c.recorded() {
			if err := c.discard(clusterFolder); err != nil {
				return nil, err
			}
		}
	}
	lone, err := start(c, loneFolder, nil)
	if err != nil {
		return nil, err
	}
	var rest time.Duration
	if c.joinerWaits(ctx, c.Peers) {
		s, err := grow(ctx, lone, r)
		if !errors.Is(err, errStillLone) || ctx.Err() != nil {
			lone.Close()
			return s, err
		}
		c.logf("%v; trying again in %v", err, growRest)
		if rest = growRest; !c.recorded() { // That log may wait for a node that has gone.
			if err := c.discard(clusterFolder); err != nil {
				lone.Close()
				return nil, err
			}
		}
	}
	lone.running.Go(func() { lone.awaitJoiner(rest) })
	return lone, nil
}

func (c Config) joinerWaits(ctx context.Context, peers map[string]string) bool {
	if !c.reachable() {
		return false
	}
	if _, members, ok := c.unfinished(peers); ok {
		peers = members
	}
	joiners, _ := knock(ctx, c.TLS, peers)
	return joiners > 0
}

// awaitJoiner asks for a reshape once a peer of a lone store is running.
func (s *Site) awaitJoiner(rest time.Duration) {
	sleep(s.ctx, rest)
	for s.ctx.Err() == nil {
		peers, changed := s.peers.get()
		if s.lookFor(peers, changed) {
			s.end(ErrReshape)
			return
		}
		await(s.ctx, changed, nil)
	}
}

// lookFor reports whether one of peers has come as a joiner before they changed.
func (s *Site) lookFor(peers map[string]string, changed <-chan struct{}) bool {
	if len(peers) == 0 {
		return false
	}
	if !s.config.reachable() {
		s.config.logf("%v", errNoPort)
		return false
	}
	began, told := time.Now(), false
	for pause := firstLook; !s.config.joinerWaits(s.ctx, peers); pause = min(2*pause, longestLook) {
		if !told && time.Since(began) > patience {
			told = true
			s.config.logf("the store stays on this node until another waits to join it, at one of %q", slices.Sorted(maps.Values(peers)))
		}
		select {
		case <-time.After(pause):
		case <-changed:
			return false
		case <-s.ctx.Done():
			return false
		}
	}
	return true
}
