package site

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"
)

const (
	maxCopies = 3
	keepEvery = 250 * time.Millisecond
	// strangerSilence is how long a member that no node lists may be silent before it is removed.
	// Until then, word of its enrolment may be on its way.
	strangerSilence = time.Minute
	// replicateEvery is how often the leader looks for a stream that was made with too few copies.
	replicateEvery = 30 * time.Second
	inspectTimeout = 5 * time.Second
)

// keepMembers keeps the cluster's members in step with the peers. Every node does, since each step
// may be repeated.
func (s *Site) keepMembers() {
	complaints := rate.Sometimes{Interval: time.Minute}
	for {
		peers, changed := s.peers.get()
		if len(peers) == 0 {
			s.end(ErrReshape)
		} else if err := s.updateMembers(peers); err != nil && s.ctx.Err() == nil {
			complaints.Do(func() { s.config.logf("%v", err) })
		}
		if !await(s.ctx, changed, time.After(keepEvery)) {
			return
		}
	}
}

func (s *Site) updateMembers(peers map[string]string) error {
	k := s.cluster
	unwanted := k.unwanted(peers)
	if err := k.save(s.config); err != nil {
		return err
	}
	// A peer that has never come is not dialled, nor counted on for a copy. It will dial.
	if err := s.broker.SetPeers(k.addresses()); err != nil {
		return err
	}
	// Raft cannot shrink to one node. If the peers have yet to come, the last member stays.
	if len(unwanted) == 0 || len(k.addresses()) == 1 {
		return nil
	}
	ctx, cancel := context.WithTimeout(s.ctx, inspectTimeout)
	defer cancel()
	name := unwanted[0]
	if err := s.broker.RemoveNode(ctx, name); err != nil {
		return err
	}
	k.mu.Lock()
	delete(k.members, name)
	delete(k.heard, name)
	k.gone[name] = true
	k.mu.Unlock()
	s.config.logf("node %q has left the store", name)
	return nil
}

// unwanted notes which members are among peers, and returns those to remove, the dead ones first.
func (k *cluster) unwanted(peers map[string]string) []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	// This node's list may be older than another's.
	var vouched []string
	for name := range peers {
		if h := k.heard[name]; h.alive() {
			vouched = append(vouched, h.Peers...)
		}
	}
	var dead, alive []string
	for name, m := range k.members {
		address, listed := peers[name]
		h := k.heard[name]
		switch {
		case listed:
			k.members[name] = member{Address: address, Listed: true}
		case slices.Contains(vouched, name):
		case m.Listed && h.alive():
			alive = append(alive, name)
		case m.Listed || min(time.Since(h.at), time.Since(k.began)) > strangerSilence:
			dead = append(dead, name)
		}
	}
	slices.Sort(dead)
	slices.Sort(alive)
	return append(dead, alive...)
}

// keepReplicas has the leader give each stream as many copies as the members allow.
func (s *Site) keepReplicas() {
	var replicas int
	var at time.Time
	for sleep(s.ctx, keepEvery) {
		wanted := s.broker.Replicas()
		if !s.broker.Leader() || wanted != min(maxCopies, 1+len(s.cluster.addresses())) {
			replicas = 0
			continue
		}
		if wanted == replicas && time.Since(at) < replicateEvery {
			continue
		}
		if err := s.broker.Replicate(s.ctx); err != nil && s.ctx.Err() == nil {
			s.config.logf("%v", err)
		}
		replicas, at = wanted, time.Now()
	}
}

// CanRemove says why removing a node now would leave the store without a quorum, or lose data. It
// may take a few seconds.
func (s *Site) CanRemove(node string) error {
	if !s.Clustered() {
		if node == s.config.Node {
			return fmt.Errorf("node %q has the only copy of the site's store", node)
		}
		return nil
	}
	staying := append(slices.Collect(maps.Keys(s.cluster.addresses())), s.config.Node)
	i := slices.Index(staying, node)
	if i < 0 {
		return nil
	}
	staying = slices.Delete(staying, i, i+1)
	slices.Sort(staying)
	down := slices.DeleteFunc(slices.Clone(staying), s.isAlive)
	switch {
	case !isMajority(len(staying)-len(down), len(staying)):
		return fmt.Errorf("without node %q the store would have no quorum, because of those that are down: start or remove %q first", node, down)
	case len(staying) == 1 && !s.isAlive(node):
		return nil // Of two nodes, each has every write, and the last one needs no quorum to go on.
	}
	ctx, cancel := context.WithTimeout(s.ctx, inspectTimeout)
	defer cancel()
	if err := s.checkCopies(ctx, node); err != nil {
		return fmt.Errorf("node %q cannot be spared yet: %w", node, err)
	}
	return nil
}

func (s *Site) isAlive(node string) bool {
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	return node == s.config.Node || s.cluster.heard[node].alive()
}

// checkCopies fails unless, for each stream, most of the copies that are not on node are current.
func (s *Site) checkCopies(ctx context.Context, node string) error {
	list := s.account.JetStream().ListStreams(ctx)
	var short error
	for stream := range list.Info() {
		if short == nil && !s.survives(stream.Cluster, node) {
			short = fmt.Errorf("the other copies of stream %s are not up to date: try again in a moment", stream.Config.Name)
		}
	}
	if err := list.Err(); err != nil {
		return fmt.Errorf("%w: %w", errNoQuorum, err)
	}
	return short
}

func (s *Site) survives(group *jetstream.ClusterInfo, node string) bool {
	if group == nil || group.Leader == "" {
		return false
	}
	current, all := 0, 0
	for _, replica := range append(group.Replicas, &jetstream.PeerInfo{Name: group.Leader, Current: true}) {
		if replica.Name == node {
			continue
		}
		if all++; replica.Current && s.isAlive(replica.Name) {
			current++
		}
	}
	return isMajority(current, all)
}
