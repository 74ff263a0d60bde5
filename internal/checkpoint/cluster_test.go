package checkpoint

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/big"
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/broker"
)

func startCluster(t *testing.T) (nodes []*broker.Broker) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	config := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, InsecureSkipVerify: true}
	peers := map[string]string{}
	for port := 11000 + os.Getpid()%900; len(peers) < 3; port++ { // Below those that the system hands out.
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			peers[fmt.Sprint("n", len(peers))] = l.Addr().String()
			require.NoError(t, l.Close())
		}
	}
	for name, address := range peers {
		b, err := broker.Start(broker.Config{Dir: t.TempDir(), Cluster: &broker.Cluster{Node: name, Listen: address, Peers: peers, TLS: config}})
		require.NoError(t, err)
		t.Cleanup(b.Close)
		nodes = append(nodes, b)
	}
	for _, b := range nodes {
		require.NoError(t, b.Ready(t.Context()))
	}
	return nodes
}

func TestATaskMovesBetweenNodes(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t)
	want := [][]byte{filled(1, 2*partBytes+1), []byte("after the loss")}
	old, _ := open(t, nodes[0])
	require.NoError(t, old.Append([]byte("first"), true))
	require.NoError(t, nodes[0].Replicate(t.Context()))
	l, _ := open(t, nodes[1])
	require.NoError(t, l.Append(want[0], true))
	require.ErrorIs(t, old.Append([]byte("stale"), true), ErrFenced)

	nodes[0].Close()
	require.NoError(t, l.Append(want[1], false))
	_, records := open(t, nodes[2])
	require.Equal(t, want, records)
}
