package link_test

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/link/linktest"
)

// metered counts what a connection would cost under TLS and TCP/IPv4, if each small write is a packet.
type metered struct {
	net.Conn
	bytes *atomic.Int64
}

const recordBytes, packetBytes = 22, 52

func (m metered) Write(p []byte) (int, error) {
	m.bytes.Add(int64(len(p) + recordBytes + packetBytes))
	return m.Conn.Write(p)
}

// Read also counts a bare acknowledgement each way, which is the worst case.
func (m metered) Read(p []byte) (int, error) {
	n, err := m.Conn.Read(p)
	m.bytes.Add(int64(n + recordBytes + 3*packetBytes))
	return n, err
}

// BenchmarkIdle sends a heartbeat every 10 s.
func BenchmarkIdle(b *testing.B) {
	var bytes atomic.Int64
	plain := linktest.Dialer(newHub(b, newStore(b)).Addr, "lyon", "n1")
	peer := up(b, dial(b, link.PeerConfig{Dial: func(ctx context.Context) (net.Conn, error) {
		conn, err := plain(ctx)
		return metered{conn, &bytes}, err
	}}))
	bytes.Store(0)
	for b.Loop() {
		_, err := peer.Ask(b.Context(), "b", filled(25))
		require.NoError(b, err)
		time.Sleep(10 * time.Second)
	}
	b.ReportMetric(float64(bytes.Load())/b.Elapsed().Minutes(), "B/min")
}

func memory() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc + m.StackInuse)
}

// BenchmarkReconnect drops 200 links at once. The memory of a link is that of both its ends.
func BenchmarkReconnect(b *testing.B) {
	store := newStore(b)
	empty := memory()
	hub := newHub(b, store)
	alone := memory()
	peers := make([]*link.Peer, 200)
	for i := range peers {
		peers[i] = connect(b, hub, fmt.Sprint("s", i), "n1")
	}
	linked := memory()
	for b.Loop() {
		dropped := time.Now()
		hub.Drop(func(link.Caller) bool { return true })
		for _, peer := range peers {
			await(b, func() bool { return peer.State().Up && peer.State().Since.After(dropped) })
		}
	}
	b.ReportMetric((alone-empty)/1e3, "kB/server")
	b.ReportMetric((linked-alone)/1e3/float64(len(peers)), "kB/link")
}
