package gate

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/coder/websocket"
)

const (
	carrierPath = "/v1/carrier"
	// carrierLinger is how long a closed carrier may take to pass on what was last written to it.
	carrierLinger = 5 * time.Second
	// carrierBytes holds the largest TLS record.
	carrierBytes = 17 << 10
)

// carrier is a stream of bytes in a WebSocket. It stands behind a pipe because the library's own
// net.Conn dies when a deadline passes, and net/http and NATS use deadlines to interrupt a read.
type carrier struct {
	net.Conn
	under net.Conn
}

// newCarrier takes over socket, and the TCP connection under it.
func newCarrier(socket *websocket.Conn, under net.Conn) net.Conn {
	near, far := net.Pipe()
	stream := websocket.NetConn(context.Background(), socket, websocket.MessageBinary)
	go func() {
		_, _ = io.CopyBuffer(far, stream, make([]byte, carrierBytes))
		far.Close()
	}()
	go func() {
		_, _ = io.CopyBuffer(stream, far, make([]byte, carrierBytes))
		far.Close()
		// The TLS inside has its own goodbye, and a WebSocket's would wait for an answer.
		under.Close()
		_ = socket.CloseNow()
	}()
	return &carrier{Conn: near, under: under}
}

func (c *carrier) Close() error {
	time.AfterFunc(carrierLinger, func() { c.under.Close() })
	return c.Conn.Close()
}

func (c *carrier) LocalAddr() net.Addr  { return c.under.LocalAddr() }
func (c *carrier) RemoteAddr() net.Addr { return c.under.RemoteAddr() }
