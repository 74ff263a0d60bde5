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

// BenchmarkThinLink reports the slowest heartbeat beside a large ask, at 8 kB/s with no hint.
func BenchmarkThinLink(b *testing.B) {
	path := linktest.NewPath(b, "latency: 1s, bandwidth: 64kbit").To(newHub(b, newStore(b)))
	var dials atomic.Int64
	peer := up(b, dial(b, link.PeerConfig{Dial: func(ctx context.Context) (net.Conn, error) {
		dials.Add(1)
		return path.Dial(ctx)
	}}))
	var slowest time.Duration
	for b.Loop() {
		done := make(chan error, 1)
		go func() {
			_, err := peer.Ask(b.Context(), "echo", filled(48<<10))
			done <- err
		}()
		for len(done) == 0 {
			began := time.Now()
			_, err := peer.Ask(b.Context(), "b", filled(25))
			require.NoError(b, err)
			slowest = max(slowest, time.Since(began))
		}
		require.NoError(b, <-done)
	}
	b.ReportMetric(slowest.Seconds(), "s/heartbeat")
	b.ReportMetric(float64(dials.Load()), "dials")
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
