package gate

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/identity"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFleet() *identity.Authority { return must(identity.NewAuthority(time.Now())) }

func enrol(fleet *identity.Authority, name identity.Name, now time.Time) *identity.Credential {
	key := must(identity.NewKey())
	certificate := must(fleet.Sign(must(identity.NewRequest(key)), name, nil, now, time.Hour))
	return must(identity.NewCredential(key, certificate, fleet.Certificate()))
}

var (
	core = identity.Name{Site: "core", Node: "h1", Hub: true}
	lyon = identity.Name{Site: "lyon", Node: "n1"}
)

// hub is a port that echoes links, and answers a request with its path and the length of its body.
type hub struct {
	*Server
	fleet   *identity.Authority
	holders chan identity.Holder
	logged  chan string
}

func startHub(t *testing.T) *hub {
	h := &hub{fleet: newFleet(), holders: make(chan identity.Holder, 1000), logged: make(chan string, 1000)}
	h.Server = must(Listen(Config{
		Listen: "127.0.0.1:0", Credential: enrol(h.fleet, core, time.Now()),
		HTTP: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			n, _ := io.Copy(io.Discard, r.Body)
			fmt.Fprintf(w, "%s %d", r.URL.Path, n)
		}),
		Link: func(conn net.Conn, holder identity.Holder) {
			defer conn.Close()
			h.holders <- holder
			_, _ = io.Copy(conn, conn)
		},
		Log: func(line string) { h.logged <- line },
	}))
	t.Cleanup(h.Close)
	return h
}

func (h *hub) addresses() []string { return []string{h.Addr()} }

func (h *hub) nodeTLS() *tls.Config { return enrol(h.fleet, lyon, time.Now()).LinkTLS("core") }

func (h *hub) pinnedTLS() *tls.Config { return identity.PinnedTLS(h.fleet.Pin(), "core", true) }

func link(t *testing.T, d Dialer, addresses []string, config *tls.Config) net.Conn {
	t.Helper()
	conn, err := d.Link(t.Context(), addresses, config)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func requireEcho(t *testing.T, conn net.Conn, size int) {
	t.Helper()
	sent, got := make([]byte, size), make([]byte, size)
	for i := range sent {
		sent[i] = byte(i % 251)
	}
	go func() { _, _ = conn.Write(sent) }()
	_, err := io.ReadFull(conn, got)
	require.NoError(t, err)
	require.Equal(t, sent, got)
}

func requireAnswer(t *testing.T, client *http.Client, body io.Reader, want string) {
	t.Helper()
	reply, err := client.Post("https://hub/v1/x", "", body)
	require.NoError(t, err)
	defer reply.Body.Close()
	require.Equal(t, want, string(must(io.ReadAll(reply.Body))))
}

// serve runs handle for each connection to a new address, and leaves it open until the test ends.
func serve(t *testing.T, handle func(net.Conn)) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			defer conn.Close()
			go handle(conn)
		}
	}()
	return listener.Addr().String()
}

func silent(net.Conn) {}

func hangUp(conn net.Conn) { conn.Close() }

// relay leads to address, and holds what it passes on for delay.
func relay(address string, delay time.Duration) func(net.Conn) {
	pass := func(to, from net.Conn) {
		defer to.Close()
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			time.Sleep(delay)
			_, _ = to.Write(buffer[:n])
		}
	}
	return func(near net.Conn) {
		if far, err := net.Dial("tcp", address); err == nil {
			go pass(far, near)
			pass(near, far)
		}
	}
}
