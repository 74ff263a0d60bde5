// Package proxy is an HTTP CONNECT proxy for tests. It listens on loopback, and leads only there.
package proxy

import (
	"context"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"sync/atomic"
	"testing"
)

// Proxy is a running proxy.
type Proxy struct {
	server  *httptest.Server
	login   *url.Userinfo
	ctx     context.Context
	tunnels atomic.Int64
	denied  atomic.Int64
}

// Start runs a proxy until the test ends. It demands login, unless that is nil.
func Start(t testing.TB, login *url.Userinfo) *Proxy {
	ctx, cancel := context.WithCancel(context.Background())
	p := &Proxy{login: login, ctx: ctx}
	p.server = httptest.NewServer(http.HandlerFunc(p.serve))
	t.Cleanup(func() {
		cancel()
		p.server.Close()
	})
	return p
}

// URL returns the proxy's address, with its login.
func (p *Proxy) URL() *url.URL {
	return &url.URL{Scheme: "http", User: p.login, Host: p.server.Listener.Addr().String()}
}

// Tunnels returns how many connections it has made.
func (p *Proxy) Tunnels() int { return int(p.tunnels.Load()) }

// Denied returns how many requests had a wrong login or none.
func (p *Proxy) Denied() int { return int(p.denied.Load()) }

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method != http.MethodConnect:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case !p.admits(r):
		p.denied.Add(1)
		w.Header().Set("Proxy-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusProxyAuthRequired)
	case !isLoopback(r.Host):
		w.WriteHeader(http.StatusForbidden)
	default:
		p.tunnel(w, r)
	}
}

func (p *Proxy) admits(r *http.Request) bool {
	if p.login == nil {
		return true
	}
	password, _ := p.login.Password()
	return r.Header.Get("Proxy-Authorization") == "Basic "+base64.StdEncoding.EncodeToString([]byte(p.login.Username()+":"+password))
}

func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback()
}

func (p *Proxy) tunnel(w http.ResponseWriter, r *http.Request) {
	far, err := (&net.Dialer{}).DialContext(r.Context(), "tcp", r.Host)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer far.Close()
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	defer context.AfterFunc(p.ctx, func() { far.Close() })()
	p.tunnels.Add(1)
	if _, err := io.WriteString(near, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(far, buffered)
		far.Close()
	}()
	_, _ = io.Copy(near, far)
}
