package route

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/topology"
)

func TestLargeRegionsAreDividedEvenly(t *testing.T) {
	sites := members(70, 18)
	for i := range sites {
		sites[i].Listens = i >= 67
	}
	cheap := func(string, string) topology.Link { return topology.Link{CostPerGB: 1} }
	circles := Circles(graph.Automatic, sites, cheap)
	require.Len(t, circles, 3)
	for _, circle := range circles {
		require.InDelta(t, 23.5, len(circle), 0.5)
		require.True(t, circle[0].Listens)
	}
	slices.Reverse(sites)
	require.Equal(t, circles, Circles(graph.Automatic, sites, cheap))
	require.Empty(t, Circles(graph.Coordinated, sites[3:], cheap), "none listens")
}

func TestTheLargestCircleAgrees(t *testing.T) {
	c := newCircle(t, graph.Coordinated, members(MaxMembers, 18)).run(mixed(100, 0), 1)
	require.Len(t, c.points(), MaxMembers)
}
