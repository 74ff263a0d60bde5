package broker

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"maps"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func siteTLS(t testing.TB) *tls.Config {
	public, private, _ := ed25519.GenerateKey(nil)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	require.NoError(t, err)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, InsecureSkipVerify: true, ClientAuth: tls.RequireAnyClientCert}
}

type site struct {
	t         *testing.T
	tls       *tls.Config
	addresses map[string]string
	nodes     map[string]*Broker
}

func freeAddress(t testing.TB) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	return l.Addr().String()
}

func newSite(t *testing.T, names ...string) *site {
	s := &site{t, siteTLS(t), map[string]string{}, map[string]*Broker{}}
	for _, n := range names {
		s.addresses[n] = freeAddress(t)
	}
	for _, n := range names {
		s.start(n)
	}
	for _, n := range names {
		require.NoError(t, s.nodes[n].Ready(t.Context()))
	}
	return s
}
func (s *site) start(n string) {
	s.nodes[n] = start(s.t, Config{Dir: s.t.TempDir(), Log: func(l string) { s.t.Log(n, l) }, Cluster: &Cluster{Node: n, Listen: s.addresses[n], Peers: maps.Clone(s.addresses), TLS: s.tls}})
}
func (s *site) add(n string) {
	s.addresses[n] = freeAddress(s.t)
	for _, b := range s.nodes {
		require.NoError(s.t, b.SetPeers(s.addresses))
	}
	s.start(n)
}
