package fleet

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/relay"
	"github.com/headwater/headwater/internal/route"
	"github.com/headwater/headwater/internal/runtime"
)

// newRegion returns a fleet whose spokes are in the region eu, but for pune, and run a pipeline.
func newRegion(t *testing.T, spokes ...string) (*rig, *Run) {
	r := newRig(t, append(spokes, "pune")...)
	for _, name := range spokes {
		r.Site(name).Region, r.Site(name).TrustedIn = "eu", "eu"
	}
	p, _ := r.submit(nil, text)
	return r, p.Current()
}

func (r *rig) listen(site string) { r.Site(site).Nodes[0].RegionAddresses = []string{site + ":1"} }

// circle returns the members that a site finds in its assignment, once that has travelled.
func (r *rig) circle(site string, run *Run, strategy graph.Strategy) (names []string) {
	a, err := Decode[*Assignment](Encode(r.Assign(r.Site(site))))
	require.NoError(r, err)
	for _, m := range a.Members(run.ID, strategy) {
		names = append(names, m.Site)
	}
	return names
}

func TestOnlyARegionWithAListenerHearsOfItsSites(t *testing.T) {
	r, run := newRegion(t, "bern", "lyon", "oslo")
	hashes := func() [3]uint64 {
		return [3]uint64{r.Assign(r.Site("bern")).Hash, r.Assign(r.Site("pune")).Hash, r.Assign(r.Site("hub")).Hash}
	}
	require.NotContains(t, string(Encode(r.Assign(r.Site("bern")))), "lyon")
	require.Empty(t, r.Assign(r.Site("hub")).Pools(run.ID))
	before := hashes()
	r.listen("oslo")
	after := hashes()
	require.NotEqual(t, before[0], after[0])
	require.Equal(t, before[1], after[1])
	require.Equal(t, [][]string{{"bern", "lyon", "oslo"}}, r.Assign(r.Site("hub")).Pools(run.ID))
	for _, site := range []string{"bern", "lyon", "oslo"} {
		require.Equal(t, []string{"oslo", "bern", "lyon"}, r.circle(site, run, graph.Automatic))
	}
	require.Empty(t, r.circle("bern", run, graph.Oblivious))
	require.Equal(t, []string{"oslo:1"}, r.Assign(r.Site("bern")).Neighbour("oslo").Entrances())

	r.Site("lyon").Nodes[0].Platform = "linux/arm"
	r.Site("lyon").Nodes[0].Sources = append(r.Site("lyon").Nodes[0].Sources, api.Source{Table: "private"})
	require.Equal(t, after, hashes(), "the rest of a neighbour's record is none of a site's business")

	r.Site("lyon").Nodes[0].Revoked = true
	require.Nil(t, r.Assign(r.Site("oslo")).Neighbour("lyon"))
	r.Site("oslo").Retired = true
	require.Empty(t, r.Assign(r.Site("bern")).Neighbours)
}

func TestOnlyAnOperatorPutsASiteInACircle(t *testing.T) {
	r, run := newRegion(t, "bern", "lyon", "oslo")
	r.listen("bern")
	r.listen("pune")
	r.Site("pune").Region = "eu"
	r.Site("oslo").TrustedIn = "us"
	require.Equal(t, [][]string{{"bern", "lyon"}}, r.Assign(r.Site("hub")).Pools(run.ID))
	require.Equal(t, []string{"bern", "lyon"}, r.circle("lyon", run, graph.Coordinated))
	for _, stranger := range []string{"pune", "oslo"} {
		require.Empty(t, r.Assign(r.Site(stranger)).Neighbours)
		require.Nil(t, r.Assign(r.Site("bern")).Neighbour(stranger))
	}

	for _, c := range []struct {
		token, says string
		trusted     bool
	}{{"", "eu", false}, {"eu", "eu", true}, {"eu", "", true}} {
		site, err := r.Enrol(api.Token{Region: c.token}, api.Enrolment{Site: "riga", Node: "n", Region: c.says}, "k", false)
		require.NoError(t, err)
		require.Equal(t, "eu", site.Region)
		require.Equal(t, c.trusted, site.Trusted())
	}
	_, err := r.Enrol(api.Token{Region: "us"}, api.Enrolment{Site: "riga", Node: "n", Region: "eu"}, "k", false)
	require.ErrorContains(t, err, "the token is for region us, not eu")
	site, err := r.Enrol(api.Token{Site: "lyon"}, api.Enrolment{Site: "lyon", Node: "n"}, "k", false)
	require.NoError(t, err)
	require.True(t, site.Trusted(), "a node that is replaced changes nothing")
}

func TestPricesAndSourcesDecideWhoIsInACircle(t *testing.T) {
	r, run := newRegion(t, "bern", "lyon", "oslo", "riga")
	r.listen("lyon")
	r.listen("oslo")
	r.Site("oslo").Nodes[0].UplinkCost = new(0.05)
	r.Site("bern").Nodes[0].RegionCost = new(0.15)
	run.Feed("riga").Tables = []string{"t", "u"}
	require.Equal(t, []string{"oslo", "lyon"}, r.circle("lyon", run, graph.Automatic))
	require.Empty(t, r.circle("bern", run, graph.Automatic))
	require.Equal(t, []string{"oslo", "lyon", "bern"}, r.circle("bern", run, graph.Coordinated))
	require.Empty(t, r.circle("riga", run, graph.Coordinated))
}

func TestTheSitesOfALargeRegionAgreeOnItsCircles(t *testing.T) {
	var spokes []string
	for i := range 2*route.MaxMembers + 5 {
		spokes = append(spokes, fmt.Sprint("s", i))
	}
	r, run := newRegion(t, spokes...)
	for _, site := range spokes[10:14] {
		r.listen(site)
	}
	sizes := map[string]int{}
	for _, site := range spokes {
		require.Less(t, len(r.Assign(r.Site(site)).Neighbours), route.MaxMembers)
		sizes[strings.Join(r.circle(site, run, graph.Automatic), " ")]++
	}
	require.Len(t, sizes, 3)
	for circle, size := range sizes {
		require.Len(t, strings.Fields(circle), size)
	}
}

func TestASubmissionSaysWhenAListenerCouldSave(t *testing.T) {
	r, run := newRegion(t, "bern", "lyon")
	hints := func(sql string) []api.Error {
		g, err := r.graphs.Compile(Text{File: "p.sql", SQL: sql})
		require.NoError(t, err)
		laid, err := run.Plan(g, nil)
		require.NoError(t, err)
		return r.Unheard(run, laid)
	}
	require.Contains(t, hints(text)[0].Message, "2 sites of region eu")
	require.Empty(t, hints("SET 'wan.strategy' = 'oblivious';"+text))
	require.Empty(t, hints(strings.Replace(text, "GROUP BY", "GROUP BY SITE(),", 1)))
	r.Site("bern").Nodes[0].RegionCost = new(0.18)
	require.Empty(t, hints(text))
	r.Site("bern").Nodes[0].RegionCost = nil
	r.listen("lyon")
	require.Empty(t, hints(text))
	r.Site("bern").TrustedIn = ""
	require.Contains(t, hints(text)[0].Hint, "`headwater sites trust bern --region eu`")
}

func TestAWindowWaitsForTheSlowSiteAndNotForThoseWhosePartialsWaitWithIt(t *testing.T) {
	r, run := newRegion(t, "bern", "lyon")
	hub := TaskStatus{Run: run.ID, Closes: true, Progress: runtime.Status{WindowEnd: r.Now.UnixMicro()}}
	answers := map[string][]TaskStatus{}
	for _, site := range []string{"bern", "lyon"} {
		hub.Progress.Senders = append(hub.Progress.Senders, runtime.SenderStatus{Site: site, Tables: []string{"t"}})
		answers[site] = []TaskStatus{{Run: run.ID, Tables: []string{"t"}, Progress: runtime.Status{Relay: &relay.Status{Points: []string{"bern"}}}}}
	}
	answers["hub"] = []TaskStatus{hub}
	waits := func() []api.Wait { return r.Status(r.Pipelines[0], answers).Windows[0].Waits }
	require.Len(t, waits(), 2)
	answers["lyon"][0].Progress.Splits = []runtime.SplitStatus{{Table: "t", Split: "slow.csv"}}
	require.Len(t, waits(), 1)
	require.Equal(t, "slow.csv", waits()[0].Split)
}
