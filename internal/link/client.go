package link

import (
	"bytes"
	"net"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	maxPayloadBytes = 64 << 10
	// greeting is all that a client needs to hear from a front server before it may speak.
	greeting = `INFO {"proto":1,"max_payload":65536}` + "\r\nPONG\r\n"
	// maxQueueBytes bounds each queue between a connection's two ends. Overflowing one ends it.
	maxQueueBytes = maxWindowBytes * 3 / 2
)

// join runs a NATS client on a connection to a front server, and calls end if it fails. It waits for
// no reply.
func join(conn net.Conn, end func(error)) (*nats.Conn, error) {
	return nats.Connect("front",
		nats.SetCustomDialer(&greeted{Conn: conn, unread: greeting}), nats.SkipHostLookup(),
		nats.NoReconnect(), nats.NoEcho(), nats.Timeout(time.Minute), nats.PingInterval(-1), nats.FlusherTimeout(0),
		nats.ClosedHandler(func(c *nats.Conn) { end(disconnected(c.LastError())) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { end(err) }))
}

// receive gives take all that the other end sends, in order.
func receive(client *nats.Conn, take nats.MsgHandler) error {
	sub, err := client.Subscribe("*", take)
	if err != nil {
		return err
	}
	return sub.SetPendingLimits(2*maxOpenRequests, maxQueueBytes)
}

// greeted plays the server's half of the NATS handshake, which never varies. That saves two round
// trips and a kilobyte on each connection.
type greeted struct {
	net.Conn
	unread string
	spoken bool
}

// Dial implements nats.CustomDialer.
func (g *greeted) Dial(_, _ string) (net.Conn, error) { return g, nil }

func (g *greeted) Read(p []byte) (int, error) {
	if g.unread == "" {
		return g.Conn.Read(p)
	}
	n := copy(p, g.unread)
	g.unread = g.unread[n:]
	return n, nil
}

func (g *greeted) Write(p []byte) (int, error) {
	out := p
	if !g.spoken {
		out, g.spoken = bytes.TrimSuffix(p, []byte("PING\r\n")), bytes.HasSuffix(p, []byte("PING\r\n"))
	}
	if len(out) > 0 {
		if _, err := g.Conn.Write(out); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}
