package transport

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/topology"
)

const (
	// A connection is tried again after one to two times redialWait.
	redialWait = 75 * time.Millisecond
	// maxRejections is how often in a row a credential is refused before the peer gives up. A broker
	// that is stopping refuses a good one.
	maxRejections = 3
	// basePatience is how long an answer may take on a perfect link.
	basePatience = 20 * time.Second

	// A channel has at most this much sent and not yet acknowledged.
	maxWindowMessages = 1024
	minWindowBytes    = 2 * partBytes
	maxWindowBytes    = 8 << 20
	// windowSlack covers the time that the receiver takes to store a message.
	windowSlack = 50 * time.Millisecond
)

// Peer is the connection to one remote site, which all channels to that site share.
type Peer struct {
	windowBytes uint64
	patience    time.Duration // How long a live link can stay silent while an answer is due.
	ctx         context.Context
	end         context.CancelCauseFunc
	ended       chan struct{}

	mu      sync.Mutex
	current *session      // Nil while the link is down.
	changed chan struct{} // Closed and replaced when current is set.
}

// session is one TCP connection. What was sent on it arrives in order, up to some point.
type session struct {
	conn *nats.Conn
	lost chan struct{}
}

// Dial returns at once, and keeps a connection to the broker at addr until Close, whatever becomes
// of the link. link sizes the windows and timeouts.
func Dial(local *broker.Broker, addr string, cred broker.Credential, link topology.Link) *Peer {
	p := &Peer{windowBytes: maxWindowBytes, patience: basePatience + 4*link.Latency, ended: make(chan struct{}), changed: make(chan struct{})}
	if bytesPerSecond := float64(link.BitsPerSecond) / 8; bytesPerSecond > 0 {
		twoRoundTrips := 4*link.Latency + windowSlack
		p.windowBytes = uint64(min(max(bytesPerSecond*twoRoundTrips.Seconds(), minWindowBytes), maxWindowBytes))
		// A ping queues behind the windows of several channels.
		p.patience += time.Duration(4 * float64(p.windowBytes) / bytesPerSecond * float64(time.Second))
	}
	p.ctx, p.end = context.WithCancelCause(context.Background())
	go func() {
		defer close(p.ended)
		if err := p.run(addr, cred); err != nil {
			p.end(fmt.Errorf("the broker at %s refuses the credential of site %s: %w", addr, local.Site(), err))
		}
	}()
	return p
}

// Close drops the connection, with whatever is on its way. Close the outboxes first.
func (p *Peer) Close() {
	p.end(ErrClosed)
	<-p.ended
}

func (p *Peer) run(addr string, cred broker.Credential) error {
	for rejections := 0; ; {
		if err := p.connect(addr, cred); !errors.Is(err, nats.ErrAuthorization) {
			rejections = 0
		} else if rejections++; rejections == maxRejections {
			return err
		}
		select {
		case <-time.After(redialWait + rand.N(redialWait)):
		case <-p.ctx.Done():
			return nil
		}
	}
}

// connect runs one session to its end. The client's own reconnection stays off: a shipper must know
// which connection each message took.
func (p *Peer) connect(addr string, cred broker.Credential) error {
	// Pings find a dead link, so TCP keep-alives would only add to a metered link's bill.
	socket, err := (&net.Dialer{Timeout: p.patience, KeepAlive: -1}).DialContext(p.ctx, "tcp", addr)
	if err != nil {
		return err
	}
	defer socket.Close()
	defer context.AfterFunc(p.ctx, func() { socket.Close() })() // Also frees a blocked handshake or write.
	s := &session{lost: make(chan struct{})}
	s.conn, err = nats.Connect(addr,
		nats.SetCustomDialer(dialed{socket}), nats.SkipHostLookup(), nats.UserInfo(cred.User, cred.Password),
		nats.NoReconnect(), nats.Timeout(p.patience), nats.PingInterval(p.patience), nats.FlusherTimeout(0),
		nats.ClosedHandler(func(*nats.Conn) { close(s.lost) }),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) { socket.Close() }))
	if err != nil {
		return err
	}
	p.set(s)
	<-s.lost
	p.set(nil)
	return nil
}

// dialed hands the client a connection that is already open.
type dialed struct{ net.Conn }

// Dial implements nats.CustomDialer.
func (d dialed) Dial(_, _ string) (net.Conn, error) { return d.Conn, nil }

func (p *Peer) set(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.changed)
	p.current, p.changed = s, make(chan struct{})
}

// await returns the first session that is not old.
func (p *Peer) await(ctx context.Context, old *session) (*session, error) {
	for {
		p.mu.Lock()
		s, changed := p.current, p.changed
		p.mu.Unlock()
		if s != nil && s != old {
			return s, nil
		}
		select {
		case <-changed:
		case <-p.ctx.Done():
			return nil, context.Cause(p.ctx)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
