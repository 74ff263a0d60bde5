package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/headwater/headwater/internal/broker"
)

// maxUnadmitted is how many connections of one node may wait at once. One more ends the oldest.
const maxUnadmitted = 3

var (
	errReplaced = errors.New("the node has connected again")
	errDropped  = errors.New("the hub has dropped the link")
)

// ServerConfig describes a hub node's end of links.
type ServerConfig struct {
	Node string // This hub node, for the logs of the others.
	// Admit may take seconds, and may call Ask. It turns a caller away with a *Refusal; after another
	// error the caller soon tries again. Once admitted, a connection replaces older ones of that site
	// and node, on every node of the hub. Nil admits all.
	Admit func(context.Context, Caller) error
	// Handle answers asks, up to 64 at once for each caller. Its context ends with the connection.
	// The reply must not change afterwards.
	Handle func(ctx context.Context, from Caller, verb string, body []byte) ([]byte, error)
	Log    func(string) // May be nil.
}

// Server is a hub node's end of links. Its methods are safe for concurrent use.
type Server struct {
	config  ServerConfig
	store   *nats.Conn
	front   *front
	took    *nats.Subscription
	paused  atomic.Bool
	serving sync.WaitGroup

	mu     sync.Mutex
	relays map[string][]*relay // By findSubject, oldest first.
	closed bool
}

// NewServer starts a front server, whose links lead to store.
func NewServer(store *broker.Broker, c ServerConfig) (*Server, error) {
	account, err := store.Local()
	if err != nil {
		return nil, err
	}
	s := &Server{config: c, store: account.Conn(), relays: map[string][]*relay{}}
	if s.front, err = startFront(); err != nil {
		return nil, fmt.Errorf("cannot start the front server: %w", err)
	}
	if s.took, err = s.store.Subscribe(tookSubject, s.yield); err != nil {
		s.front.close()
		return nil, fmt.Errorf("cannot reach the store: %w", err)
	}
	return s, nil
}

// Serve owns conn, which is from c, and blocks until it ends. It fills in c.Boot, c.Since, and
// c.Addr if that is empty.
func (s *Server) Serve(conn net.Conn, c Caller) {
	c.Addr, c.Since = cmp.Or(c.Addr, conn.RemoteAddr().String()), time.Now()
	r := newRelay(s, conn, c)
	if !s.add(r) {
		conn.Close()
		return
	}
	defer s.serving.Done()
	err := r.run()
	s.remove(r)
	if r.admitted.Load() {
		_ = s.store.Publish(gonePrefix+token(c.Site), nil) // It fails only once the broker has stopped.
	}
	if s.config.Log != nil && r.admitted.Load() && !errors.Is(err, ErrClosed) {
		s.config.Log(fmt.Sprintf("the link from node %q of site %q has ended: %v", c.Node, c.Site, err))
	}
}

func (s *Server) add(r *relay) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	waiting := slices.DeleteFunc(slices.Clone(s.relays[r.name]), func(other *relay) bool {
		return other.admitted.Load() || other.ctx.Err() != nil
	})
	if len(waiting) >= maxUnadmitted {
		waiting[0].end(errReplaced)
	}
	s.relays[r.name] = append(s.relays[r.name], r)
	s.serving.Add(1)
	return true
}

func (s *Server) remove(r *relay) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.relays[r.name] = slices.DeleteFunc(s.relays[r.name], func(other *relay) bool { return other == r }); len(s.relays[r.name]) == 0 {
		delete(s.relays, r.name)
	}
}

// promote makes r the link of its node.
func (s *Server) promote(r *relay) error {
	s.mu.Lock()
	if r.ctx.Err() != nil {
		s.mu.Unlock()
		return ErrNotConnected
	}
	if old := s.current(r.name); old != nil {
		old.end(errReplaced)
	}
	r.admitted.Store(true)
	s.mu.Unlock()
	return s.store.Publish(tookSubject, []byte(r.name+" "+s.front.server.ID()+" "+s.config.Node))
}

// yield ends the link of a node that another hub node has admitted.
func (s *Server) yield(m *nats.Msg) {
	name, rest, _ := strings.Cut(string(m.Data), " ")
	front, node, _ := strings.Cut(rest, " ")
	if r := s.find(name); r != nil && front != s.front.server.ID() {
		r.end(fmt.Errorf("%w, to hub node %q", errReplaced, node))
	}
}

func (s *Server) find(name string) *relay {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current(name)
}

func (s *Server) current(name string) *relay {
	for _, r := range s.relays[name] {
		if r.live() {
			return r
		}
	}
	return nil
}

func (s *Server) all() (relays []*relay) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, some := range s.relays {
		relays = append(relays, some...)
	}
	return relays
}

// Callers returns those that this hub node has admitted, sorted by site and node.
func (s *Server) Callers() (callers []Caller) {
	for _, r := range s.all() {
		if r.live() {
			callers = append(callers, *r.caller.Load())
		}
	}
	slices.SortFunc(callers, func(a, b Caller) int { return cmp.Or(cmp.Compare(a.Site, b.Site), cmp.Compare(a.Node, b.Node)) })
	return callers
}

// Drop ends connections of this hub node, also those that wait for Admit. Their peers dial again.
func (s *Server) Drop(which func(Caller) bool) {
	for _, r := range s.all() {
		if which(*r.caller.Load()) {
			r.end(errDropped)
		}
	}
}

// Ask asks a node, whichever node of the hub has its link. If none has, it fails at once with
// ErrNotConnected.
func (s *Server) Ask(ctx context.Context, site, node, verb string, body []byte) ([]byte, error) {
	name := findSubject(site, node)
	if r := s.find(name); r != nil {
		return r.asker.ask(ctx, verb, body)
	}
	return askAcross(ctx, s.store, name, verb, body)
}

// Pause turns away the requests of all channels on this hub node's links, or stops doing so.
func (s *Server) Pause(paused bool) {
	if s.paused.Swap(paused) && !paused {
		for _, r := range s.all() {
			if r.live() {
				r.tell(subjectResume, nil)
			}
		}
	}
}

// Close ends all links. It does not wait for calls of Admit and Handle, whose contexts it ends.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	for _, r := range s.all() {
		r.end(ErrClosed)
	}
	s.serving.Wait()
	_ = s.took.Unsubscribe() // It fails only once the broker has stopped.
	s.front.close()
}
