package gate

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
)

const (
	// stallTimeout bounds each step of a body, not the whole, which for a backup may take hours. A
	// handler that neither reads nor writes, as in a long poll, has no limit.
	stallTimeout = 2 * time.Minute
	stepBytes    = 16 << 10
	idleTimeout  = 90 * time.Second

	maxHeaderBytes = 32 << 10
	maxRequests    = 1024 // In progress at once.
)

// web serves HTTP on the connections that it is given. To its http.Server it is a net.Listener.
type web struct {
	gate     *Server
	server   *http.Server
	conns    chan net.Conn
	requests chan struct{}
	closed   chan struct{}
	closing  sync.Once
}

type connKey struct{}

func newWeb(gate *Server) *web {
	w := &web{gate: gate, conns: make(chan net.Conn), requests: make(chan struct{}, maxRequests), closed: make(chan struct{})}
	w.server = &http.Server{
		Handler:           w,
		ReadHeaderTimeout: handshakeTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          log.New(lineWriter(gate.config.Log), "", 0),
		ConnContext:       func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) },
		ConnState: func(c net.Conn, state http.ConnState) {
			raw := c.(*webConn).NetConn()
			gate.lobby.leave(raw)
			if state == http.StateNew || state == http.StateIdle {
				gate.lobby.enter(raw)
			}
		},
	}
	return w
}

func (w *web) serve() { _ = w.server.Serve(w) } // It ends only by Close.

func (w *web) take(conn *webConn) {
	select {
	case w.conns <- conn:
	case <-w.closed:
		conn.NetConn().Close()
	}
}

func (w *web) Accept() (net.Conn, error) {
	select {
	case conn := <-w.conns:
		return conn, nil
	case <-w.closed:
		return nil, net.ErrClosed
	}
}

func (w *web) Close() error {
	w.closing.Do(func() { close(w.closed) })
	return nil
}

func (w *web) Addr() net.Addr { return w.gate.listener.Addr() }

func (w *web) ServeHTTP(reply http.ResponseWriter, r *http.Request) {
	conn := r.Context().Value(connKey{}).(*webConn)
	if r.ContentLength != 0 {
		body := &steadyBody{ReadCloser: r.Body, conn: conn}
		body.extend() // The server itself reads a body that the handler leaves.
		r = r.WithContext(r.Context())
		r.Body = body
	}
	if r.URL.Path == carrierPath {
		w.carry(reply, r, conn)
		return
	}
	select {
	case w.requests <- struct{}{}:
		defer func() { <-w.requests }()
		w.gate.config.HTTP.ServeHTTP(reply, r)
	default:
		reply.Header().Set("Connection", "close")
		http.Error(reply, "The hub has too many requests in progress. Try again.", http.StatusServiceUnavailable)
	}
}

func (w *web) carry(reply http.ResponseWriter, r *http.Request, conn *webConn) {
	if conn.carried {
		http.Error(reply, "A WebSocket cannot carry another.", http.StatusBadRequest)
		return
	}
	// By default it compresses nothing, and refuses a browser on a page from elsewhere.
	socket, err := websocket.Accept(reply, r, nil)
	if err != nil {
		return // Accept has answered.
	}
	w.gate.admit(newCarrier(socket, conn.NetConn()), true)
}

// webConn is an HTTPS connection, whose client must keep taking what is written.
type webConn struct {
	*tls.Conn
	carried bool
}

func (c *webConn) Write(p []byte) (int, error) {
	written := 0
	for step := range slices.Chunk(p, stepBytes) {
		if err := c.SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil {
			return written, err
		}
		n, err := c.Conn.Write(step)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// steadyBody is the body of a request, whose client must keep sending it.
type steadyBody struct {
	io.ReadCloser
	conn  net.Conn
	ended bool // The server has lifted the deadline, and one more would cancel the request.
}

func (b *steadyBody) extend() { _ = b.conn.SetReadDeadline(time.Now().Add(stallTimeout)) }

func (b *steadyBody) Read(p []byte) (int, error) {
	if !b.ended {
		b.extend()
	}
	n, err := b.ReadCloser.Read(p)
	b.ended = b.ended || err != nil
	return n, err
}

type lineWriter func(string)

func (w lineWriter) Write(p []byte) (int, error) {
	if w != nil {
		w(strings.TrimSpace(string(p)))
	}
	return len(p), nil
}
