package gate

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/testing/proxy"
)

// onEveryWay runs test for each way to a hub.
func onEveryWay(t *testing.T, test func(*testing.T, *hub, Dialer)) {
	t.Parallel()
	for name, d := range map[string]Dialer{"direct": {}, "websocket": {WebSocket: true}, "proxy": {Proxy: proxy.Start(t, nil).URL()}} {
		t.Run(name, func(t *testing.T) { test(t, startHub(t), d) })
	}
}

func TestOnePortServesLinksAndHTTPS(t *testing.T) {
	onEveryWay(t, func(t *testing.T, h *hub, d Dialer) {
		requireEcho(t, link(t, d, h.addresses(), h.nodeTLS()), 1<<20)
		require.Equal(t, lyon, (<-h.holders).Name)

		client := d.Client(h.addresses(), h.pinnedTLS())
		requireAnswer(t, client, bytes.NewReader(make([]byte, 1<<20)), "/v1/x 1048576")
		requireAnswer(t, client, nil, "/v1/x 0")
		requireAnswer(t, d.Client(h.addresses(), h.nodeTLS()), nil, "/v1/x 0")
		require.Empty(t, h.holders)
		require.Positive(t, must(d.RoundTrip(t.Context(), h.addresses())))
	})
}

func TestALinkNeedsACertificateOfTheFleet(t *testing.T) {
	onEveryWay(t, func(t *testing.T, h *hub, d Dialer) {
		stranger := enrol(newFleet(), lyon, time.Now()).LinkTLS("core")
		_, err := d.Link(t.Context(), h.addresses(), stranger)
		require.ErrorContains(t, err, "another fleet")

		stranger.VerifyConnection = nil
		for _, config := range []*tls.Config{stranger, {InsecureSkipVerify: true}} {
			_, err := link(t, d, h.addresses(), config).Read([]byte{0})
			require.ErrorContains(t, err, "certificate")
		}
		require.Empty(t, h.holders)
		require.Contains(t, <-h.logged, "no TLS handshake with 127.0.0.1")
	})
}

func TestAnExpiredNodeWithNoClockReachesTheHubToBeJudged(t *testing.T) {
	onEveryWay(t, func(t *testing.T, h *hub, d Dialer) {
		config := enrol(h.fleet, lyon, time.Now().AddDate(-1, 0, 0)).LinkTLS("core")
		config.Time = func() time.Time { return time.Unix(0, 0) }
		requireEcho(t, link(t, d, h.addresses(), config), 1)
		require.True(t, (<-h.holders).Expires.Before(time.Now()))
	})
}

func TestALinkOutlivesADeadlineAndEndsWithItsPeer(t *testing.T) {
	onEveryWay(t, func(t *testing.T, h *hub, d Dialer) {
		conn := link(t, d, h.addresses(), h.nodeTLS())
		require.NoError(t, conn.SetReadDeadline(time.Now()))
		_, err := conn.Read([]byte{0})
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		require.NoError(t, conn.SetReadDeadline(time.Time{}))
		requireEcho(t, conn, 100)

		h.Close()
		requireEcho(t, conn, 100)
		require.NoError(t, conn.(*tls.Conn).CloseWrite())
		require.Empty(t, must(io.ReadAll(conn)))
	})
}

func TestOtherClientsGetHTTPSOrAnExplanation(t *testing.T) {
	h := startHub(t)
	for _, http2 := range []bool{false, true} {
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: h.pinnedTLS(), ForceAttemptHTTP2: http2}}
		reply, err := client.Get("https://" + h.Addr() + "/")
		require.NoError(t, err)
		require.Equal(t, "/ 0", string(must(io.ReadAll(reply.Body))))
		reply.Body.Close()
	}
	reply, err := http.Get("http://" + h.Addr())
	require.NoError(t, err)
	defer reply.Body.Close()
	require.Equal(t, http.StatusBadRequest, reply.StatusCode)
	require.Contains(t, string(must(io.ReadAll(reply.Body))), "Use https://")
}

func TestSilentAndSlowClientsKeepNobodyOut(t *testing.T) {
	h := startHub(t)
	before := link(t, Dialer{}, h.addresses(), h.nodeTLS())
	requireEcho(t, before, 1)
	var idle []net.Conn
	for i := range maxWaiting + 50 {
		conn := must(net.Dial("tcp", h.Addr()))
		defer conn.Close()
		switch i % 100 {
		case 1: // It stops within a record.
			must(conn.Write([]byte{22, 3, 1, 1, 0, 1}))
		case 40: // It sends no request. It waits anew once the server has its handshake, which may be much later.
			require.NoError(t, tls.Client(conn, h.pinnedTLS()).Handshake())
		}
		idle = append(idle, conn)
	}
	requireEcho(t, link(t, Dialer{}, h.addresses(), h.nodeTLS()), 1)
	requireAnswer(t, Dialer{}.Client(h.addresses(), h.pinnedTLS()), nil, "/v1/x 0")
	requireEcho(t, before, 1)

	requireClosed := func(conns []net.Conn) {
		for _, conn := range conns {
			require.NoError(t, conn.SetReadDeadline(time.Now().Add(handshakeTimeout/2)))
			_, err := io.ReadAll(conn)
			require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
		}
	}
	requireClosed(idle[:40])
	for more := 0; ; more++ {
		require.NoError(t, idle[40].SetReadDeadline(time.Now().Add(time.Millisecond)))
		if _, err := io.ReadAll(idle[40]); !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		require.Less(t, more, 2*maxWaiting, "a client that sends no request keeps its place")
		conn := must(net.Dial("tcp", h.Addr()))
		defer conn.Close()
	}
	h.Close()
	requireClosed(idle)
}

func TestTwoHundredNodesConnectAtOnce(t *testing.T) {
	h := startHub(t)
	config := h.nodeTLS()
	var all sync.WaitGroup
	for i := range 200 {
		all.Go(func() {
			conn, err := Dialer{WebSocket: i%4 == 0}.Link(t.Context(), h.addresses(), config)
			if !assert.NoError(t, err) {
				return
			}
			defer conn.Close()
			must(conn.Write([]byte{1}))
			_, err = conn.Read([]byte{0})
			assert.NoError(t, err)
		})
	}
	all.Wait()
}
