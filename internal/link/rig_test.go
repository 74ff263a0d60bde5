package link_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/link/linktest"
)

func answer(ctx context.Context, verb string, body []byte) ([]byte, error) {
	switch verb {
	case "echo":
		return body, nil
	case "b":
		return []byte{1}, nil
	case "huge":
		return make([]byte, link.MaxBodyBytes+1), nil
	case "hang":
		<-ctx.Done()
	}
	return nil, errors.New("no such verb")
}

func handle(ctx context.Context, from link.Caller, verb string, body []byte) ([]byte, error) {
	if verb == "who" {
		return []byte(from.Site + " " + from.Node + " " + from.Boot), nil
	}
	return answer(ctx, verb, body)
}

func newStore(t testing.TB) *broker.Broker { return linktest.Broker(t, broker.Config{Site: "hub"}) }

func newHub(t testing.TB, store *broker.Broker) *linktest.Hub {
	return linktest.NewHub(t, store, link.ServerConfig{Handle: handle})
}

func dial(t testing.TB, c link.PeerConfig) *link.Peer {
	if c.Handle == nil {
		c.Handle = answer
	}
	p := link.Dial(c)
	t.Cleanup(p.Close)
	return p
}

func connect(t testing.TB, hub *linktest.Hub, site, node string) *link.Peer {
	return up(t, dial(t, link.PeerConfig{Dial: linktest.Dialer(hub.Addr, site, node), Boot: "boot"}))
}

func up(t testing.TB, p *link.Peer) *link.Peer {
	t.Helper()
	await(t, func() bool { return p.State().Up })
	return p
}

func await(t testing.TB, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, linktest.Hang, 2*time.Millisecond)
}

type askFunc func(ctx context.Context, verb string, body []byte) ([]byte, error)

func askOf(hub *linktest.Hub, site, node string) askFunc {
	return func(ctx context.Context, verb string, body []byte) ([]byte, error) {
		return hub.Ask(ctx, site, node, verb, body)
	}
}

func filled(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

func openPort(t testing.TB, store *broker.Broker, site string) *link.Port {
	account, err := store.Local()
	require.NoError(t, err)
	port, err := link.OpenPort(account, site, "c1")
	require.NoError(t, err)
	t.Cleanup(port.Close)
	return port
}

func TestMain(m *testing.M) { linktest.Main(m) }
