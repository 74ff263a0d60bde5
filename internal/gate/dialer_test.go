package gate

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/testing/proxy"
)

func TestAProxyWithAPassword(t *testing.T) {
	h, p := startHub(t), proxy.Start(t, url.UserPassword("ann", "p@ss:/wörd"))
	requireEcho(t, link(t, Dialer{Proxy: must(url.Parse(p.URL().String()))}, h.addresses(), h.nodeTLS()), 100)
	require.Positive(t, p.Tunnels())

	for _, login := range []*url.Userinfo{nil, url.UserPassword("ann", "hunter2")} {
		wrong := p.URL()
		wrong.User = login
		_, err := Dialer{Proxy: wrong}.Link(t.Context(), h.addresses(), h.nodeTLS())
		require.ErrorIs(t, err, errProxyLogin)
		require.ErrorContains(t, err, "proxy "+wrong.Host)
		require.NotContains(t, err.Error(), "hunter2")
	}
	require.GreaterOrEqual(t, p.Denied(), 2)
}

func TestAProxyThatInspectsTLSCarriesALink(t *testing.T) {
	h := startHub(t)
	own := enrol(newFleet(), core, time.Now()).ServerTLS()
	inspector := serve(t, func(conn net.Conn) {
		near := tls.Server(conn, own)
		far, err := tls.Dial("tcp", h.Addr(), &tls.Config{InsecureSkipVerify: true})
		if err != nil {
			return
		}
		defer far.Close()
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.Copy(far, near)
	})
	_, err := Dialer{}.Link(t.Context(), []string{inspector}, h.nodeTLS())
	require.ErrorContains(t, err, "another fleet")
	requireEcho(t, link(t, Dialer{Proxy: proxy.Start(t, nil).URL()}, []string{inspector}, h.nodeTLS()), 100<<10)
}

func TestTheOneGoodAddressIsFound(t *testing.T) {
	onEveryWay(t, func(t *testing.T, h *hub, d Dialer) {
		addresses := []string{serve(t, silent), serve(t, silent), serve(t, hangUp), startHub(t).Addr(), "no port", h.Addr()}
		for range 3 {
			requireEcho(t, link(t, d, addresses, h.nodeTLS()), 1)
		}
	})
}

func TestASilentAddressIsTriedAgain(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	var tries atomic.Int32
	address := serve(t, func(conn net.Conn) {
		if tries.Add(1) > 2 {
			relay(h.Addr(), 0)(conn)
		}
	})
	requireEcho(t, link(t, Dialer{}, []string{address}, h.nodeTLS()), 1)
}

func TestASlowPathGetsThrough(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	const delay = 600 * time.Millisecond
	addresses := []string{serve(t, relay(h.Addr(), delay))}
	requireEcho(t, link(t, Dialer{}, addresses, h.nodeTLS()), 1)
	require.GreaterOrEqual(t, must(Dialer{}.RoundTrip(t.Context(), addresses)), 2*delay)
}

func TestAFailureSaysWhatBecameOfEachAddress(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	fails := func(ctx context.Context, d Dialer, addresses ...string) error {
		_, err := d.Link(ctx, addresses, h.nodeTLS())
		return err
	}
	ctx := t.Context()
	require.ErrorContains(t, fails(ctx, Dialer{}), "no address")
	rude := serve(t, hangUp)
	err := fails(ctx, Dialer{}, rude, "no port", startHub(t).Addr())
	for _, part := range []string{rude, "host:port", "another fleet"} {
		require.ErrorContains(t, err, part)
	}
	require.NotContains(t, err.Error(), "\n")

	short, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	err = fails(short, Dialer{}, serve(t, silent))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorContains(t, err, "no answer")

	blocking := serve(t, func(conn net.Conn) { _, _ = io.WriteString(conn, "HTTP/1.1 403 No\r\n\r\n") })
	require.ErrorContains(t, fails(ctx, Dialer{Proxy: &url.URL{Scheme: "http", Host: blocking}}, h.Addr()), "403 Forbidden")
	require.ErrorContains(t, fails(ctx, Dialer{Proxy: &url.URL{Scheme: "socks5", Host: blocking}}, h.Addr()), "must be given as http://")
}

func TestTheClientSendsNothingInTheClear(t *testing.T) {
	h := startHub(t)
	_, err := Dialer{}.Client(h.addresses(), h.pinnedTLS()).Get("http://" + h.Addr()) //nolint:bodyclose // It fails.
	require.ErrorContains(t, err, "only TLS")
}
