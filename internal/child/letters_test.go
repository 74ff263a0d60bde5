package child

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/post"
	"github.com/headwater/headwater/internal/topology"
)

func TestEventsCrossThePipeWhole(t *testing.T) {
	for _, e := range []post.Event{
		{Kind: post.Letter, Site: "lyon", Letter: []byte("text")},
		{Kind: post.Lost, Site: "lyon"},
		{Kind: post.Roster, Pools: [][]string{{"lyon", "oslo"}}},
		{Kind: post.Roster, Members: []topology.Member{{Site: "oslo", Listens: true, Uplink: topology.DefaultLink(false)}}},
	} {
		got, err := unwrap(wrap(e))
		require.NoError(t, err)
		require.Equal(t, e, got)
	}
	_, err := unwrap(message{number: 5, body: []byte("lyon")})
	require.ErrorContains(t, err, "malformed")
}
