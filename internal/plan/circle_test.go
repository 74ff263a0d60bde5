package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/plan"
)

const (
	sharedSums = "SELECT k, SUM(v) FROM TUMBLE(events, ts, INTERVAL '1' MINUTE) GROUP BY window_start, window_end, k;"
	fourInEU   = `
x-shop: &shop {tier: spoke, region: eu, sources: {temps: {}, cars: {}}}
sites: [{name: hub, tier: hub, region: eu, sources: {temps: {}}}, {<<: *shop, name: a}, {<<: *shop, name: b}, {<<: *shop, name: c}, {<<: *shop, name: d}]
defaults: {in-region: {cost: 0.1}}
`
	cheapPairs = "links: [{between: [a, b], cost: 0.01}, {between: [c, d], cost: 0.05}, {between: [b, hub], cost: 0.09}]"
)

func TestCirclesFormWherePricesAllow(t *testing.T) {
	const dear = "a link within the region costs more than half as much as that to hub"
	set := func(strategy string) string { return "SET 'wan.strategy' = '" + strategy + "';" + sharedSums }
	for _, test := range []struct {
		queries, sites string
		want           []string
	}{
		{sharedSums, fourInEU, []string{"a b c d: " + dear}},
		{sharedSums, fourInEU + cheapPairs, []string{"b a: ", "c d: "}},
		{sharedSums, fourInEU + "links: [{between: [a, c], cost: 0}]", []string{"a c: ", "b d: " + dear}},
		{set("All-To-One"), fourInEU, []string{"a b c d: "}},
		{set("oblivious"), fourInEU + cheapPairs, []string{"a b c d: 'wan.strategy' is oblivious"}},
		{
			"SET 'wan.strategy' = 'coordinated'; CREATE VIEW named AS SELECT ts, v, SITE() AS k FROM temps;" + strings.Replace(sharedSums, "events", "named", 1),
			fourInEU, []string{"a b c d: SITE() is a key, so no key is shared"},
		},
		{
			set("coordinated") + strings.Replace(sharedSums, "events", "cars", 1),
			strings.Replace(fourInEU, "name: d", "name: d, sources: {temps: {}}", 1), []string{"a b c: ", "d: no other site sends the same partials"},
		},
		{"SET 'wan.strategy' = 'coordinated'; SELECT k, SUM(v) FROM temps GROUP BY k", fourInEU, nil},
	} {
		p, err := makePlan(t, test.queries, test.sites, plan.Auto)
		require.NoError(t, err)
		var got []string
		for _, c := range p.Explain().Coordination {
			got = append(got, strings.Join(c.Sites, " ")+": "+c.Why)
		}
		require.Equal(t, test.want, got, test.queries)

		p, err = makePlan(t, test.queries, test.sites, plan.Central)
		require.NoError(t, err)
		require.Empty(t, p.Explain().Coordination)
	}
}

func TestTheStrategyChangesNothingThatIsStored(t *testing.T) {
	with, err := makePlan(t, sharedSums, fourInEU+cheapPairs, plan.Auto)
	require.NoError(t, err)
	without, err := makePlan(t, "SET 'wan.strategy' = 'oblivious'; SET 'wan.max-staleness' = '0 s';"+sharedSums, fourInEU+cheapPairs, plan.Auto)
	require.NoError(t, err)
	require.Equal(t, with.Fingerprint(), without.Fingerprint())
	require.Equal(t, with.ChannelFingerprint(with.Channels[1]), without.ChannelFingerprint(without.Channels[1]))
	keeps, why := plan.KeepsState(with.Graph, without.Graph)
	require.True(t, keeps, why)
}
