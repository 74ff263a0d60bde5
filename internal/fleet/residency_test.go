package fleet

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/api"
)

var maxima = strings.Replace(text, "SUM(v)", "MAX(v)", 1)

func TestAPipelinesRuleGoesByTheRegionsThatSitesDeclare(t *testing.T) {
	r, ruled := newRig(t, "lyon"), strings.Replace(maxima, "'datagen'", "'datagen', 'residency' = 'region'", 1)
	_, _, err := r.propose(nil, ruled)
	require.ErrorContains(t, err, "from lyon to hub")

	r.Site("lyon").Region = "hub"
	first, _ := r.submit(nil, minutes(2))
	p, _ := r.submit(first, ruled)
	a := r.Assign(r.Site("lyon"))
	require.True(t, a.NearHome)
	require.Equal(t, []string{"lyon"}, a.Pipelines[0].Jobs[1].Near)
	g, err := r.graphs.Compile(p.Versions[1].Text)
	require.NoError(t, err)
	require.Len(t, p.Unbound(g, &r.graphs), 1, "the first version goes on without the rule")
}

func TestASitesRuleGoesByTheHubsThatItNames(t *testing.T) {
	r := newRig(t, "lyon")
	lyon := r.Site("lyon")
	lyon.Region, lyon.Nodes[0].Sources = "hub", []api.Source{{Table: "T", Residency: map[string]string{"residency.region-columns": "v"}}}
	_, _, err := r.propose(nil, maxima)
	require.ErrorContains(t, err, "by site lyon")

	lyon.Nodes[0].RegionHubs = []string{"hub"}
	r.submit(nil, maxima)
	require.True(t, r.Assign(r.Site("hub")).Pipelines[0].Jobs[0].Entrusted)
	require.Equal(t, []api.Rule{{Source: "T", Column: "v", BoundTo: "region"}}, r.Describe(lyon).Residency)
}

func TestOnlyASiteThatIsTrustedInTheRegionGetsItsReferenceData(t *testing.T) {
	r := newRig(t, "lyon")
	r.submit(nil, maxima)
	insiders := func() []string { return r.Assign(r.Site("hub")).Pipelines[0].Jobs[0].Insiders }
	lyon := r.Site("lyon")
	lyon.Region = "hub"
	require.Empty(t, insiders())
	lyon.TrustedIn = "hub"
	require.Equal(t, []string{"lyon"}, insiders())

	lyon.Region, lyon.TrustedIn, lyon.Nodes[0].RegionHubs = "us", "us", []string{"hub"}
	lyon.Nodes[0].Sources[0].Residency = map[string]string{"residency": "region"}
	require.Empty(t, insiders(), "to name a hub is to give it values, and not to get any")
}

func TestASitesRuleWarnsOfSumsThatMayHaveOneRow(t *testing.T) {
	r := newRig(t, "lyon")
	r.Site("lyon").Nodes[0].Sources = []api.Source{{Table: "t", Residency: map[string]string{"residency.site-columns": "v"}}}
	p, _ := r.submit(nil, "CREATE TABLE t (v BIGINT) WITH ('connector' = 'datagen'); SELECT SUM(v) FROM t")
	g, err := r.graphs.Compile(p.Versions[0].Text)
	require.NoError(t, err)
	laid, err := p.Current().Plan(g, nil)
	require.NoError(t, err)
	r.WarnOfResidency(p.Current(), g, laid)
	require.Len(t, laid.Warnings, 1)
	require.ErrorContains(t, laid.Warnings[0], "the sum of one row is its value")
}
