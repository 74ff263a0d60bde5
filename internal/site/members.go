package site

import (
	"context"
	"slices"
	"time"

	"golang.org/x/time/rate"
)

const (
	maxCopies = 3
	keepEvery = 250 * time.Millisecond
	// strangerSilence is how long a member that no node lists may be silent before it is removed.
	// Until then, word of its enrolment may be on its way.
	strangerSilence = time.Minute
	// replicateFor is how long after a change the leader goes on looking for streams with too few
	// copies. A new one is not found until its holders have made it.
	replicateFor = 3 * time.Second
	// replicateEvery is how often it looks otherwise.
	replicateEvery = 30 * time.Second
	// removeTimeout is short, so that a change of peers is not left waiting for a quorum.
	removeTimeout = 5 * time.Second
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
	ctx, cancel := context.WithTimeout(s.ctx, removeTimeout)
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

// keepReplicas has the leader give each stream as many copies as the members allow. It looks again
// after each new stream, since a node that has yet to meet the third makes only two copies, and
// those do not outlive either holder.
func (s *Site) keepReplicas() {
	var replicas int
	var placements uint64
	var changed, done time.Time
	complaints := rate.Sometimes{Interval: time.Minute}
	for sleep(s.ctx, keepEvery) {
		wanted := s.broker.Replicas()
		if !s.broker.Leader() || wanted != min(maxCopies, 1+len(s.cluster.addresses())) {
			replicas = 0
			continue
		}
		if now := s.broker.Placements(); wanted != replicas || now != placements {
			replicas, placements, changed = wanted, now, time.Now()
		}
		if done.Sub(changed) > replicateFor && time.Since(done) < replicateEvery {
			continue
		}
		began := time.Now()
		if err := s.broker.Replicate(s.ctx); err == nil {
			done = began
		} else if s.ctx.Err() == nil {
			complaints.Do(func() { s.config.logf("%v", err) })
		}
	}
}
