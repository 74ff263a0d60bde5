package fleet

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/topology"
)

func TestAHubWithinTheRegionWinsIfValuesAreBoundToIt(t *testing.T) {
	const table = "CREATE TABLE t (k STRING, v BIGINT) WITH ('residency.region-columns' = 'k');"
	r := newRig(t, "lyon")
	r.Site("lyon").Region = "eu"
	r.put(&Site{Name: "paris", Region: "eu", Tier: topology.Hub, Nodes: []Node{{Name: "n", Offer: Offer{Addresses: []string{"paris:1"}}}}})
	r.Reports[NodeID{"lyon", "n"}] = &Report{RoundTripMS: map[string]float64{"hub": 5, "paris": 90}}
	_, _, err := r.propose(nil, table+"SELECT k FROM t")
	require.ErrorContains(t, err, "is bound to its region", "any hub can say that it is in the region")
	r.Site("paris").TrustedIn = "eu"
	_, change := r.submit(nil, table+"SELECT k FROM t")
	require.Equal(t, "paris", change.Hub)
	_, change = r.submit(nil, table+"SELECT v FROM t")
	require.Equal(t, "hub", change.Hub)
}
