package node

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/pause"
	"github.com/headwater/headwater/internal/site"
)

const (
	// slowStoreAfter is how long a store may take to open or to answer before that is an alarm. It is
	// longer than an election.
	slowStoreAfter = 10 * time.Second
	healthEvery    = time.Second
	noQuorum       = "the site's store does not answer: more than half of the site's nodes must be running, and reach each other"
)

var errPeersChanged = errors.New("the site's nodes have changed")

// keepStore opens the site's store and works on it, again and again, until ctx ends.
func (n *node) keepStore(ctx context.Context) {
	for wait := time.Second; ctx.Err() == nil; {
		began := time.Now()
		err := n.useStore(ctx)
		if time.Since(began) > longestPause {
			wait = time.Second
		}
		switch {
		case errors.Is(err, ErrStuck):
			n.log.Error(err.Error())
			n.restart(err)
		case ctx.Err() != nil, errors.Is(err, errPeersChanged):
		case errors.Is(err, site.ErrReshape):
			n.log.Info(err.Error())
		default:
			n.agent.Alarms.Raise(api.NoStore, "the site's store has failed, and is being opened again: "+err.Error())
			pause.For(ctx, wait)
			wait = min(2*wait, slowStoreAfter)
		}
	}
}

// peers returns the site's other nodes, and stores any news of them first, as a store must never
// be opened with fewer than it has had.
func (n *node) peers() map[string]string {
	name, a := n.self.name(), n.agent.Assignment()
	known := n.self.load().Peers
	if a == nil {
		return known
	}
	if code, _ := a.Site.Refuse(name.Node, n.self.credential.Holder().Key); code != "" {
		return known
	}
	peers := a.Site.Peers(name.Node)
	for _, node := range slices.Sorted(maps.Keys(known)) {
		if _, listed := peers[node]; listed || slices.Contains(a.Site.Removed, node) {
			continue
		}
		if peers[node] = known[node]; a.Site.Node(node) == nil {
			n.agent.Alarms.Note(api.Loss, "", "the hub has no record of node "+node+" of this site, as after the restore of an older backup; enrol it again")
		}
	}
	if !maps.Equal(peers, known) {
		if err := n.self.update(func(p *papers) { p.Peers = peers }); err != nil {
			n.log.Warn("cannot store the list of the site's nodes: " + err.Error())
		}
	}
	return n.self.load().Peers
}

func (n *node) useStore(ctx context.Context) (err error) {
	s, err := n.openStore(ctx)
	if err != nil {
		return err
	}
	defer func() {
		if !errors.Is(err, ErrStuck) && !returns(context.WithoutCancel(ctx), s.Close) {
			err = ErrStuck
		}
	}()
	if n.port != nil {
		stop, err := n.port.serve(ctx, s)
		if err != nil {
			return err
		}
		defer stop()
	} else if n.settings.RegionListen != "" {
		stop, err := n.neighbours.serve(s)
		if err != nil {
			return err
		}
		defer stop()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	running.Go(func() { cancel(n.agent.Work(ctx, s)) })
	running.Go(func() { cancel(awaitHang(ctx, s)) })
	cancel(n.watchStore(ctx, s))
	running.Wait()
	return context.Cause(ctx)
}

// openStore waits for the store, but gives up if the site's nodes change meanwhile.
func (n *node) openStore(ctx context.Context) (*site.Site, error) {
	name, peers := n.self.name(), n.peers()
	config := site.Config{
		Dir: n.path(storeFolder), Site: name.Site, Node: name.Node, Listen: n.settings.PeerListen, Advertise: n.settings.PeerAdvertise,
		Peers: peers, Founder: n.self.load().Founder,
		TLS: n.self.credential.SiteTLS(func(key string) bool {
			a := n.agent.Assignment()
			return a != nil && slices.Contains(a.Site.Barred, key)
		}),
		Salvage: n.agent.Salvaged,
		Log:     func(message string) { n.log.Warn("store: " + message) },
	}
	if exists(n.path(restoreFile)) {
		config.Seed = n.backupDump
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel(nil)
	watching.Go(func() {
		for slow := time.After(slowStoreAfter); ctx.Err() == nil; {
			select {
			case <-ctx.Done():
			case <-slow:
				if len(peers) > 0 {
					n.agent.Alarms.Raise(api.NoStore, noQuorum)
				}
			case <-n.peersChanged:
				if !maps.Equal(peers, n.peers()) {
					cancel(errPeersChanged)
				}
			}
		}
	})
	s, err := site.Open(ctx, config)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return s, err
}

// watchStore keeps the store's members and its alarm up to date, until it must be closed.
func (n *node) watchStore(ctx context.Context, s *site.Site) error {
	var ticks <-chan time.Time
	if s.Clustered() {
		ticker := time.NewTicker(healthEvery)
		defer ticker.Stop()
		ticks = ticker.C
	}
	s.SetPeers(n.peers())
	for {
		if s.Unhealthy() > slowStoreAfter {
			n.agent.Alarms.Raise(api.NoStore, noQuorum)
		} else {
			n.agent.Alarms.Clear(api.NoStore, "the site's store works")
		}
		if n.port != nil {
			n.port.setSick(s.Unhealthy() > slowStoreAfter)
		}
		select {
		case <-ticks:
		case <-n.peersChanged:
			s.SetPeers(n.peers())
		case err := <-s.Done():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
