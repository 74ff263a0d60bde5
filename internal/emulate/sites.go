package emulate

import (
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/checkpoint"
	"github.com/headwater/headwater/internal/datadir"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/runtime"
	"github.com/headwater/headwater/internal/transport"
	"github.com/headwater/headwater/internal/wan"
)

// The default bounds of each outbox and each inbox. A task waits while its outbox is full.
const (
	memoryQueueBytes = 32 << 20
	diskQueueBytes   = 1 << 30
)

// sites is the brokers of a run and the links between them.
type sites struct {
	plan       *plan.Plan
	dir        *datadir.Dir // Nil if all is in memory.
	queueBytes int64
	network    *wan.Network

	brokers  map[string]*broker.Broker
	peers    map[[2]string]*transport.Peer
	outboxes []*transport.Outbox
	inboxes  []*transport.Inbox
	held     []string // The sites that are cut off until the run starts.
}

func newSites(p *plan.Plan, dir *datadir.Dir, queueBytes int64) *sites {
	s := &sites{
		plan: p, dir: dir, queueBytes: queueBytes, network: wan.New(p.Topology),
		brokers: map[string]*broker.Broker{}, peers: map[[2]string]*transport.Peer{},
	}
	if queueBytes == 0 {
		s.queueBytes = memoryQueueBytes
		if dir != nil {
			s.queueBytes = diskQueueBytes
		}
	}
	for _, e := range p.Topology.Events {
		if e.At == 0 {
			s.network.Cut(e.Cut)
			s.held = append(s.held, e.Cut)
		}
	}
	return s
}

// connect hands the sites that start cut off over to the topology's events.
func (s *sites) connect() {
	for _, site := range s.held {
		s.network.Heal(site)
	}
}

// start starts a broker at each site that has something to store or to send.
func (s *sites) start() error {
	configs := map[string]broker.Config{}
	for _, task := range s.plan.Tasks {
		if s.dir == nil && len(task.In)+len(task.Out) == 0 {
			continue
		}
		c := configs[task.Site.Name]
		c.Site, c.Listen = task.Site.Name, c.Listen || len(task.In) > 0
		if s.dir != nil {
			c.Dir = s.dir.Site(c.Site)
		}
		configs[c.Site] = c
	}
	var (
		starting sync.WaitGroup
		mu       sync.Mutex
		errs     []error
	)
	for site, config := range configs {
		starting.Go(func() {
			b, err := broker.Start(config)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				errs = append(errs, fmt.Errorf("starting site %s: %w", site, err))
				return
			}
			s.brokers[site] = b
		})
	}
	starting.Wait()
	return errors.Join(errs...)
}

func (s *sites) stores(task *plan.Task) (runtime.Stores, error) {
	stores := runtime.Stores{Outbox: s.openOutbox, Inbox: s.openInbox}
	if s.dir == nil {
		return stores, nil
	}
	log, records, err := checkpoint.Open(s.brokers[task.Site.Name], strconv.Itoa(task.ID))
	if err != nil {
		return stores, fmt.Errorf("site %s: %w", task.Site.Name, err)
	}
	stores.Log, stores.Records = log, records
	return stores, nil
}

func channel(c *plan.Channel) transport.Channel {
	return transport.Channel{ID: fmt.Sprintf("%d-%d", c.From.ID, c.To.ID), From: c.From.Site.Name, To: c.To.Site.Name}
}

func (s *sites) openOutbox(planned *plan.Channel) (runtime.Outbox, error) {
	c := channel(planned)
	peer, err := s.peer(c.From, c.To)
	if err != nil {
		return nil, err
	}
	outbox, err := transport.OpenOutbox(s.brokers[c.From], peer, c, s.queueBytes)
	if err != nil {
		return nil, fmt.Errorf("site %s: %w", c.From, err)
	}
	s.outboxes = append(s.outboxes, outbox)
	return outbox, nil
}

func (s *sites) peer(from, to string) (*transport.Peer, error) {
	if peer := s.peers[[2]string{from, to}]; peer != nil {
		return peer, nil
	}
	credential, err := s.brokers[to].Admit(from)
	if err != nil {
		return nil, err
	}
	addr, err := s.network.Route(from, to, s.brokers[to].Addr())
	if err != nil {
		return nil, err
	}
	peer := transport.Dial(s.brokers[from], addr, credential, s.plan.Topology.Link(from, to))
	s.peers[[2]string{from, to}] = peer
	return peer, nil
}

func (s *sites) openInbox(planned *plan.Channel, after uint64) (runtime.Inbox, error) {
	c := channel(planned)
	inbox, err := transport.OpenInbox(s.brokers[c.To], c, after, s.queueBytes)
	if err != nil {
		return nil, fmt.Errorf("site %s: %w", c.To, err)
	}
	s.inboxes = append(s.inboxes, inbox)
	return inbox, nil
}

func (s *sites) close() {
	for _, outbox := range s.outboxes {
		outbox.Close()
	}
	for _, inbox := range s.inboxes {
		inbox.Close()
	}
	s.network.Close()
	for _, peer := range s.peers {
		peer.Close()
	}
	var stopping sync.WaitGroup
	for _, b := range s.brokers {
		stopping.Go(b.Close)
	}
	stopping.Wait()
}
