package site

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"time"

	"github.com/headwater/headwater/internal/broker"
)

const (
	// electionPatience bounds the wait for a cluster that is formed for a move. It covers several
	// rounds of an election.
	electionPatience = time.Minute
	// growRest is how long a store that has failed to grow serves alone.
	growRest = time.Minute
	// copyTries allows for a restore that stalls, as one may while nodes are still joining.
	copyTries = 3
)

var errStillLone = errors.New("the store stays on this node, as it could not be copied to the others")

// seed replaces the store by c.Seed.
func seed(ctx context.Context, c Config) error {
	dump, err := c.Seed()
	if err != nil {
		return err
	}
	defer dump.Close()
	if err := fillNext(c, func(next *broker.Broker) error { return next.Load(ctx, dump) }); err != nil {
		return err
	}
	if err := c.discard(loneFolder); err != nil {
		return err
	}
	return c.rename(nextFolder, loneFolder)
}

// fillNext makes a lone store in the next folder.
func fillNext(c Config, fill func(*broker.Broker) error) error {
	next, err := start(c, nextFolder, nil)
	if err != nil {
		return err
	}
	defer next.Close()
	return fill(next.broker)
}

func copyStore(ctx context.Context, from, to *broker.Broker) error {
	r, w := io.Pipe()
	dumped := make(chan struct{})
	go func() {
		defer close(dumped)
		w.CloseWithError(from.Dump(ctx, w))
	}()
	err := to.Load(ctx, r)
	r.Close()
	<-dumped
	return err
}

// grow founds a cluster with the data of a lone store. After errStillLone that store is as it was.
func grow(ctx context.Context, lone *Site, r record) (*Site, error) {
	c := lone.config
	c.logf("copying the store to the site's other nodes")
	s, err := startCluster(c, r)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errStillLone, err)
	}
	if err := s.fillFrom(ctx, lone.broker); err != nil {
		s.Close()
		return nil, fmt.Errorf("%w: %w", errStillLone, err)
	}
	lone.Close()
	// The joiners wait until the store is named, which is after it has become the only one.
	if err = c.discard(loneFolder); err == nil {
		err = s.enter(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Site) fillFrom(ctx context.Context, lone *broker.Broker) error {
	if err := s.awaitElection(ctx); err != nil {
		return fmt.Errorf("no other node has connected to %s: %w", s.config.address(), err)
	}
	if err := s.cluster.save(s.config); err != nil {
		return err
	}
	// The joiners may hold part of an earlier copy, but never a store that has been in use.
	if name, err := s.storeName(ctx); err != nil {
		return err
	} else if name != "" {
		return errors.New("they have a store already")
	}
	if err := s.deleteStreams(ctx); err != nil {
		return err
	}
	// Each stream is loaded as one copy. A server that has been wiped panics if it finds in the
	// others' log that it was to restore a stream of several.
	if err := s.broker.SetPeers(nil); err != nil {
		return err
	}
	err := copyStore(ctx, lone, s.broker)
	for try := 1; try < copyTries && err != nil && ctx.Err() == nil; try++ {
		err = copyStore(ctx, lone, s.broker)
	}
	if err != nil {
		return err
	}
	if err := s.replicate(ctx); err != nil {
		return err
	}
	return s.cluster.save(s.config)
}

func (s *Site) deleteStreams(ctx context.Context) error {
	names, err := s.account.Streams(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := s.account.DeleteStream(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// replicate copies each stream to the members, and waits until most of them have it.
func (s *Site) replicate(ctx context.Context) error {
	members := s.cluster.addresses()
	if len(members) == 0 {
		return errUnheard
	}
	if err := s.broker.SetPeers(members); err != nil {
		return err
	}
	if err := s.broker.Replicate(ctx); err != nil {
		return err
	}
	for s.checkCopies(ctx, "") != nil {
		sleep(ctx, retryPause)
		if err := s.awaitElection(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *Site) awaitElection(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, electionPatience)
	defer cancel()
	return s.broker.Ready(ctx)
}

// shrink makes a lone store of this node's share of a cluster.
func shrink(ctx context.Context, c Config, r record) error {
	c.logf("copying the store to this node alone")
	if err := copyShare(ctx, c, r); err != nil {
		return err
	}
	return c.rename(nextFolder, loneFolder)
}

// copyShare fills the next folder. The other members may be gone, and with them the quorum, so
// empty stand-ins take their names. JetStream treats those as nodes that were wiped: this node wins
// every election, and applies all that its logs hold.
func copyShare(ctx context.Context, c Config, r record) error {
	if c.TLS == nil {
		return errors.New("it was part of a cluster, and cannot be read without the node's certificate")
	}
	address, err := freeAddress()
	if err != nil {
		return err
	}
	// Under a name of its own, the store lets no real member in.
	private := newDoor(c.TLS, rand.Text())
	last, err := start(c, clusterFolder, &broker.Cluster{Node: c.Node, Listen: address, TLS: private.tls()})
	if err != nil {
		return err
	}
	defer last.Close()
	standIns := newDoor(c.TLS, "")
	for name := range r.Members {
		standIn, err := startStandIn(c, name, address, standIns)
		if err != nil {
			return err
		}
		defer standIn.Close()
	}
	if err := last.awaitElection(ctx); err != nil {
		return err
	}
	standIns.led.Store(true)
	return fillNext(c, func(next *broker.Broker) error { return copyStore(ctx, last.broker, next) })
}

func startStandIn(c Config, name, last string, d *door) (*broker.Broker, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	return broker.Start(broker.Config{
		Site: c.Site, Dir: filepath.Join(c.path(scratchFolder), rand.Text()),
		Cluster: &broker.Cluster{Node: name, Listen: address, Peers: map[string]string{c.Node: last}, TLS: d.tls()},
	})
}

func freeAddress() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer l.Close()
	return l.Addr().String(), nil
}
