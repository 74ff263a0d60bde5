package wan

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/topology"
)

// newNetwork joins sites a, b and c by the given link.
func newNetwork(t testing.TB, link, events string) *Network {
	parsed, err := topology.Parse(&diag.Source{Text: fmt.Sprintf(
		"sites: [{name: a, tier: hub}, {name: b, tier: hub}, {name: c, tier: hub}]\ndefaults: {cross-region: {%s}}\nevents: [%s]", link, events)})
	require.NoError(t, err)
	n := New(parsed)
	t.Cleanup(n.Close)
	return n
}

// serve routes from one site to a new server at another, and returns the address to dial.
func serve(t testing.TB, n *Network, from, to string, handle func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	addr, err := n.Route(from, to, listener.Addr().String())
	require.NoError(t, err)
	return addr
}

func echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

func count(conn net.Conn) {
	n, _ := io.Copy(io.Discard, conn)
	fmt.Fprint(conn, n)
}

// exchange sends data, closes its half and returns the whole answer.
func exchange(addr string, data []byte) ([]byte, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	go func() {
		_, _ = conn.Write(data)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	return io.ReadAll(conn)
}

func reachable(addr string) bool {
	got, _ := exchange(addr, []byte("x"))
	return string(got) == "x"
}

func TestCarriesBytesIntactAndLate(t *testing.T) {
	n := newNetwork(t, "latency: 20ms, bandwidth: unlimited", "")
	data := make([]byte, maxFlightBytes+1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	addr := serve(t, n, "a", "b", echo)
	got, err := exchange(addr, data)
	require.NoError(t, err)
	require.Equal(t, data, got)

	start := time.Now()
	require.True(t, reachable(addr))
	require.GreaterOrEqual(t, time.Since(start), 40*time.Millisecond)
}

func TestConnectionsShareBandwidthAndAreCounted(t *testing.T) {
	n := newNetwork(t, "latency: 0, bandwidth: 8Mbit, cost: 1000", "")
	addr, start := serve(t, n, "b", "a", count), time.Now()
	var senders sync.WaitGroup
	answers := make([][]byte, 4)
	for i := range answers {
		senders.Go(func() { answers[i], _ = exchange(addr, make([]byte, 50_000)) })
	}
	senders.Wait()
	require.GreaterOrEqual(t, time.Since(start), 200*time.Millisecond)
	for _, answer := range answers {
		require.Equal(t, "50000", string(answer))
	}
	n.Close()
	traffic := n.Traffic()
	require.InDelta(t, 0.2, traffic[1].Cost, 1e-12)
	require.Equal(t, []Traffic{{"a", "b", 20, traffic[0].Cost}, {"b", "a", 200_000, traffic[1].Cost}}, traffic)
}

func TestCutsNestAndSpareOtherSites(t *testing.T) {
	n := newNetwork(t, "latency: 0", "")
	ab, ba, bc := serve(t, n, "a", "b", echo), serve(t, n, "b", "a", echo), serve(t, n, "b", "c", echo)
	n.Heal("a")
	n.Cut("a")
	n.Cut("a")
	n.Heal("a")
	require.False(t, reachable(ab))
	require.False(t, reachable(ba))
	require.Empty(t, n.Traffic())
	require.True(t, reachable(bc))
	n.Heal("a")
	require.True(t, reachable(ab))
}

func TestCutLosesWhatIsInFlight(t *testing.T) {
	n := newNetwork(t, "latency: 10s", "")
	received := make(chan []byte)
	conn, err := net.Dial("tcp", serve(t, n, "a", "b", func(conn net.Conn) {
		data, _ := io.ReadAll(conn)
		received <- data
	}))
	require.NoError(t, err)
	defer conn.Close()
	fmt.Fprint(conn, "lost")
	require.Eventually(t, func() bool { return len(n.Traffic()) > 0 }, time.Minute, time.Millisecond)
	n.Cut("b")
	require.Empty(t, <-received)
	_, err = conn.Read(make([]byte, 1))
	require.Error(t, err)
}

func TestStalledReaderHoldsTheWriterBack(t *testing.T) {
	n := newNetwork(t, "latency: 0, bandwidth: unlimited", "")
	conn, err := net.Dial("tcp", serve(t, n, "a", "b", func(net.Conn) { <-t.Context().Done() }))
	require.NoError(t, err)
	defer conn.Close()
	for written, chunk := 0, make([]byte, 1<<20); err == nil; written += len(chunk) {
		require.Less(t, written, 16*maxFlightBytes)
		require.NoError(t, conn.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
		_, err = conn.Write(chunk)
	}
}

func TestRoute(t *testing.T) {
	n := newNetwork(t, "latency: 0", "")
	addr := serve(t, n, "a", "b", count)
	require.Equal(t, addr, serve(t, n, "a", "b", echo))
	require.True(t, reachable(addr), "the newer target answers")
	_, err := n.Route("a", "z", addr)
	require.ErrorContains(t, err, `no site "z"`)
	n.Close()
	_, err = n.Route("a", "c", addr)
	require.ErrorIs(t, err, net.ErrClosed)
}

const events = "{at: 1h, cut: a, for: 1h}, {at: 0, cut: a, for: 1h}, {at: 30m, cut: b, for: 1s}"

func TestPlay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, start := newNetwork(t, "", events), time.Now()
		var told []string
		n.Play(t.Context(), func(e topology.Event, cut bool) {
			told = append(told, fmt.Sprintln(time.Since(start), e.Cut, cut, n.cuts[e.Cut]))
		})()
		require.Equal(t, []string{
			"0s a true 1\n", "30m0s b true 1\n", "30m1s b false 0\n", "1h0m0s a true 2\n", "1h0m0s a false 1\n", "2h0m0s a false 0\n",
		}, told)
	})
}

func TestPlayCutsAtOnceAndHealsWhenStopped(t *testing.T) {
	n := newNetwork(t, "latency: 0", events)
	addr := serve(t, n, "a", "b", echo)
	ctx, cancel := context.WithCancel(t.Context())
	wait := n.Play(ctx, nil)
	require.False(t, reachable(addr))
	cancel()
	wait()
	require.True(t, reachable(addr))
}

// BenchmarkRoundTrip takes 60 ms if the delay is exact.
func BenchmarkRoundTrip(b *testing.B) {
	conn, err := net.Dial("tcp", serve(b, newNetwork(b, "latency: 30ms", ""), "a", "b", echo))
	require.NoError(b, err)
	defer conn.Close()
	for b.Loop() {
		fmt.Fprint(conn, "x")
		_, err := conn.Read(make([]byte, 1))
		require.NoError(b, err)
	}
}
