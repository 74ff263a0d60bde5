// Package linktest runs real hubs and paths to them on loopback, for tests.
package linktest

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/topology"
	"github.com/headwater/headwater/internal/wan"
)

const (
	// Hang is how long a test waits for something that must happen.
	Hang = 3 * time.Minute
	// nameBytes is the size of the "site node" that stands for a certificate.
	nameBytes = 24
)

// Broker starts a broker for the rest of the test.
func Broker(t testing.TB, c broker.Config) *broker.Broker {
	b, err := broker.Start(c)
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b
}

// Cluster starts a store of the nodes "a", "b" and "c".
func Cluster(t testing.TB) map[string]*broker.Broker {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	require.NoError(t, err)
	config := &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
		ClientAuth:   tls.RequireAnyClientCert, InsecureSkipVerify: true,
	}
	addresses := map[string]string{"a": freeAddress(), "b": freeAddress(), "c": freeAddress()}
	nodes := map[string]*broker.Broker{}
	for name, address := range addresses {
		nodes[name] = Broker(t, broker.Config{
			Site: "hub", Dir: t.TempDir(), Salvage: func(string, string) {},
			Cluster: &broker.Cluster{Node: name, Listen: address, Peers: maps.Clone(addresses), TLS: config},
		})
	}
	for _, b := range nodes {
		require.NoError(t, b.Ready(t.Context()))
	}
	return nodes
}

var portsTaken atomic.Int64

// freeAddress avoids the ports that the system hands out, which another test may get meanwhile.
func freeAddress() string {
	for {
		address := fmt.Sprintf("127.0.0.1:%d", 28000+(int64(os.Getpid())*40+portsTaken.Add(1))%4000)
		if l, err := net.Listen("tcp", address); err == nil {
			l.Close()
			return address
		}
	}
}

// Hub is a link server with a port.
type Hub struct {
	*link.Server
	Addr string
}

// NewHub starts a hub node for the rest of the test. It believes who callers say they are.
func NewHub(t testing.TB, store *broker.Broker, c link.ServerConfig) *Hub {
	server, err := link.NewServer(store, c)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				name := make([]byte, nameBytes)
				if _, err := io.ReadFull(conn, name); err != nil {
					conn.Close()
					return
				}
				site, node, _ := strings.Cut(strings.TrimSpace(string(name)), " ")
				server.Serve(conn, link.Caller{Site: site, Node: node})
			}()
		}
	}()
	return &Hub{server, listener.Addr().String()}
}

// Dialer returns how a node reaches the Hub at addr.
func Dialer(addr, site, node string) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err == nil {
			_, _ = fmt.Fprintf(conn, "%-*s", nameBytes, site+" "+node) // If it fails, so does what follows.
		}
		return conn, err
	}
}

// Path is an emulated link from the site "lyon" to the site "hub".
type Path struct {
	*wan.Network
	Link    topology.Link
	t       testing.TB
	addr    atomic.Pointer[string]
	silence atomic.Int64 // Counts Mute and Unmute, so it is odd between them.
}

// NewPath returns a path with the fields of a topology's link, such as "latency: 1ms".
func NewPath(t testing.TB, fields string) *Path {
	parsed, err := topology.Parse(&diag.Source{Text: "sites: [{name: hub, tier: hub}, {name: lyon, tier: spoke}]\ndefaults: {cross-region: {" + fields + "}}"})
	require.NoError(t, err)
	p := &Path{Network: wan.New(parsed), Link: parsed.Link("lyon", "hub"), t: t}
	t.Cleanup(p.Close)
	return p
}

// To sends new connections to a hub.
func (p *Path) To(h *Hub) *Path {
	addr, err := p.Route("lyon", "hub", h.Addr)
	require.NoError(p.t, err)
	p.addr.Store(&addr)
	return p
}

// Dial connects as the node "n1".
func (p *Path) Dial(ctx context.Context) (net.Conn, error) {
	born := p.silence.Load()
	conn, err := Dialer(*p.addr.Load(), "lyon", "n1")(ctx)
	if err != nil {
		return nil, err
	}
	return &mutable{conn, p, born}, nil
}

// Mute drops all bytes without telling either end. The connections that it hits never recover, like
// those whose NAT has forgotten them.
func (p *Path) Mute() { p.silence.Add(1) }

// Unmute lets new connections through.
func (p *Path) Unmute() { p.silence.Add(1) }

// Bytes returns how many the path has carried, both ways.
func (p *Path) Bytes() (total int64) {
	for _, direction := range p.Traffic() {
		total += direction.Bytes
	}
	return total
}

type mutable struct {
	net.Conn
	path *Path
	born int64
}

func (m *mutable) muted() bool { return m.born%2 == 1 || m.path.silence.Load() != m.born }

func (m *mutable) Read(p []byte) (int, error) {
	for {
		if n, err := m.Conn.Read(p); !m.muted() || os.IsTimeout(err) {
			return n, err
		} else if err != nil {
			<-m.path.t.Context().Done()
			return 0, err
		}
	}
}

func (m *mutable) Write(p []byte) (int, error) {
	if m.muted() {
		return len(p), nil
	}
	return m.Conn.Write(p)
}

func (m *mutable) Close() error {
	if m.muted() {
		return m.SetReadDeadline(time.Now()) // The path closes the socket in the end.
	}
	return m.Conn.Close()
}

// Main runs a package's tests, more at once than there are cores, as they mostly wait.
func Main(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // The testing package defines it, and the command line overrides it.
	m.Run()
}
