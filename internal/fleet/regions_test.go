package fleet

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/graph"
)

func TestARunKeepsTheRegionsThatItsSitesJoinedIn(t *testing.T) {
	r := newRig(t, "lyon", "pune")
	r.Site("lyon").Region, r.Site("pune").Region = "eu", "asia"
	g, err := r.graphs.Compile(Text{File: "p.sql", SQL: text})
	require.NoError(t, err)
	run := &Run{Hub: "hub"}
	r.Discover(run, g, NoFloors)
	require.Equal(t, []Feed{{Site: "lyon", Tables: []string{"t"}}, {Site: "pune", Tables: []string{"t"}}}, run.Feeds)
	require.Empty(t, run.Regions)

	g.Nodes[len(g.Nodes)-1].Op = &graph.Sink{Scope: graph.Regional}
	run = &Run{Hub: "hub"}
	r.Discover(run, g, NoFloors)
	r.Site("lyon").Region, r.Site("pune").Retired = "france", true
	p := &Pipeline{Runs: []Run{*run}}
	r.Prune(p)
	r.Discover(p.Current(), g, NoFloors)

	laid, err := p.Current().Plan(g, nil)
	require.NoError(t, err)
	dormant := map[string]bool{}
	for _, step := range laid.Tasks[len(laid.Tasks)-1].Steps {
		if _, writes := step.Node.Op.(*graph.Sink); writes {
			dormant[step.For.Region] = step.Dormant
		}
	}
	require.Equal(t, map[string]bool{"eu": false, "asia": true}, dormant)
}
