package emulate

import (
	"context"
	"crypto/rand"
	"io"
	"net"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/budget"
	"github.com/headwater/headwater/internal/link"
)

const (
	// ticketTimeout covers the slowest link that a topology allows.
	ticketTimeout = time.Minute
	acceptRetry   = 50 * time.Millisecond // After a failure such as too many open files.
)

// ticket is a secret that a site sends first on each connection. It stands for a certificate, and
// keeps out the machine's other processes.
type ticket [16]byte

// door is a site's port on loopback, and its end of the links that come through.
type door struct {
	listener net.Listener
	server   *link.Server
	tickets  sync.Map // From ticket to the name of a site.
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

func openDoor(store *broker.Broker, config link.ServerConfig) (*door, error) {
	listener, err := (&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	d := &door{listener: listener}
	if d.server, err = link.NewServer(store, config); err != nil {
		listener.Close()
		return nil, err
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	d.running.Go(d.accept)
	return d, nil
}

func (d *door) accept() {
	for d.ctx.Err() == nil {
		if conn, err := d.listener.Accept(); err == nil {
			d.running.Go(func() { d.serve(conn) })
		} else if d.ctx.Err() == nil {
			time.Sleep(acceptRetry)
		}
	}
}

func (d *door) serve(conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(d.ctx, func() { conn.Close() })()
	var shown ticket
	_ = conn.SetReadDeadline(time.Now().Add(ticketTimeout)) // If it fails, so does the read.
	if _, err := io.ReadFull(conn, shown[:]); err != nil {
		return
	}
	if site, ok := d.tickets.Load(shown); ok {
		d.server.Serve(conn, link.Caller{Site: site.(string)})
	}
}

// dialer returns how site reaches the door at addr, which may be that of a proxy.
func (d *door) dialer(site, addr string, meter *budget.Meter) func(context.Context) (net.Conn, error) {
	var t ticket
	rand.Read(t[:])
	d.tickets.Store(t, site)
	return func(ctx context.Context) (net.Conn, error) {
		conn, err := (&net.Dialer{KeepAlive: -1}).DialContext(ctx, "tcp", addr)
		if err != nil {
			return nil, err
		}
		conn = meter.Wrap(conn)
		if _, err := conn.Write(t[:]); err != nil {
			conn.Close()
			return nil, err
		}
		return conn, nil
	}
}

func (d *door) close() {
	d.cancel()
	d.listener.Close()
	d.running.Wait()
	d.server.Close()
}
