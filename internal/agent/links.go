package agent

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/fleet"
	"github.com/headwater/headwater/internal/link"
)

const (
	// Round trips are measured when the hubs change, and again after remeasureAfter, or after
	// remeasureSoon if a hub did not answer.
	remeasureAfter = time.Hour
	remeasureSoon  = 5 * time.Minute
	measureTime    = 10 * time.Second
)

// links holds one link to each hub or neighbour that something uses.
type links struct {
	agent *Agent

	mu    sync.Mutex
	peers map[string]*sharedPeer
}

type sharedPeer struct {
	*link.Peer
	users int
}

// open returns the link to a hub, and the way to give it up.
func (l *links) open(hub string) (*link.Peer, func()) { return l.share(hub, l.agent.dial) }

func (l *links) share(site string, dial func(site string) *link.Peer) (*link.Peer, func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	peer := l.peers[site]
	if peer == nil {
		if peer = (&sharedPeer{Peer: dial(site)}); l.peers == nil {
			l.peers = map[string]*sharedPeer{}
		}
		l.peers[site] = peer
	}
	peer.users++
	return peer.Peer, func() {
		l.mu.Lock()
		peer.users--
		last := peer.users == 0
		if last {
			delete(l.peers, site)
		}
		l.mu.Unlock()
		if last {
			peer.Close()
		}
	}
}

func (l *links) retry() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, peer := range l.peers {
		peer.Retry()
	}
}

func (a *Agent) addresses(hub string) []string {
	if assignment := a.Assignment(); assignment != nil {
		return assignment.Hubs[hub]
	}
	return nil
}

func (a *Agent) dial(hub string) *link.Peer {
	var mu sync.Mutex
	said := "" // Each outage is logged once, and again only if the hub gives a reason.
	return link.Dial(link.PeerConfig{
		Dial:  func(ctx context.Context) (net.Conn, error) { return a.Hubs.Dial(ctx, hub, a.addresses(hub)) },
		Boot:  a.Boot,
		Meter: a.meterOf(hub),
		Handle: func(ctx context.Context, verb string, body []byte) ([]byte, error) {
			return a.answer(ctx, hub, verb, body)
		},
		Changed: func(s link.State) {
			a.beatNow.raise()
			mu.Lock()
			defer mu.Unlock()
			switch refusal, refused := errors.AsType[*link.Refusal](s.Err); {
			case s.Up:
				if said = ""; hub != a.self.Site {
					a.log.Info("connected to " + hub)
				}
			case refused && said != refusal.Message:
				said = refusal.Message
				a.log.Error(fmt.Sprintf("%s refuses this node: %s", hub, said))
			case said == "" && s.Err != nil && hub != a.self.Site:
				said = s.Err.Error()
				a.log.Warn(fmt.Sprintf("no link to %s: %s; local work goes on, and the node keeps trying", hub, said))
			}
		},
	})
}

// measure keeps the round trip to each hub up to date, where there is a choice of hubs.
func (a *Agent) measure(ctx context.Context, hubs map[string][]string) (again time.Duration) {
	var (
		measuring sync.WaitGroup
		mu        sync.Mutex
	)
	trips := map[string]float64{}
	for hub, addresses := range hubs {
		measuring.Go(func() {
			var samples []time.Duration
			for range 3 {
				ctx, cancel := context.WithTimeout(ctx, measureTime)
				trip, err := a.Hubs.RoundTrip(ctx, hub, addresses)
				if cancel(); err != nil {
					return
				}
				samples = append(samples, trip)
			}
			mu.Lock()
			defer mu.Unlock()
			trips[hub] = math.Round(slices.Min(samples).Seconds()*1e4) / 10
		})
	}
	measuring.Wait()
	a.mu.Lock()
	a.roundTrips = trips
	a.mu.Unlock()
	a.beatNow.raise()
	if len(trips) < len(hubs) {
		return remeasureSoon
	}
	return remeasureAfter
}

// surveyor starts a measurement whenever one is due.
type surveyor struct {
	mu    sync.Mutex
	busy  bool
	hubs  string // Those that were last measured.
	due   time.Time
	tries int // For which a hub was missing, since the hubs changed.
}

func (s *surveyor) tend(ctx context.Context, a *Agent, running *sync.WaitGroup) {
	assignment := a.Assignment()
	if assignment == nil || len(assignment.Hubs) < 2 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	hubs := string(fleet.Encode(assignment.Hubs))
	if s.busy || hubs == s.hubs && time.Now().Before(s.due) {
		return
	}
	if hubs != s.hubs {
		s.tries = 0
	}
	s.busy, s.hubs = true, hubs
	running.Go(func() {
		again := a.measure(ctx, assignment.Hubs)
		s.mu.Lock()
		defer s.mu.Unlock()
		if again == remeasureSoon { // A hub that has just enrolled may not be listening yet.
			again, s.tries = min(again, time.Second<<s.tries), min(s.tries+1, 10)
		}
		s.busy, s.due = false, time.Now().Add(again)
	})
}
