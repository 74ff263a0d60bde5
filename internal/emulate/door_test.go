package emulate

import (
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/link/linktest"
)

func TestDoorOpensOnlyToATicket(t *testing.T) {
	d, err := openDoor(linktest.Broker(t, broker.Config{Site: "hub"}), link.ServerConfig{})
	require.NoError(t, err)
	defer d.close()
	addr := d.listener.Addr().String()
	peer := link.Dial(link.PeerConfig{Dial: d.dialer("lyon", addr, nil)})
	defer peer.Close()
	_, err = peer.Await(t.Context(), nil)
	require.NoError(t, err)

	stranger, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	defer stranger.Close()
	_, err = stranger.Write(make([]byte, len(ticket{})))
	require.NoError(t, err)
	said, err := io.ReadAll(stranger)
	require.NoError(t, err)
	require.Empty(t, said)

	callers := d.server.Callers()
	require.Len(t, callers, 1)
	require.Equal(t, "lyon", callers[0].Site)
}
