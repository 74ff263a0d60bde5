package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheForecasterInUseIsNearTheBestOnEachWorkload(t *testing.T) {
	for _, w := range syntheticArrivals(30, 8) {
		inUse := w.score(forecasters[len(forecasters)-1].make)
		require.GreaterOrEqual(t, inUse.Cost, 1.0)
		for _, other := range forecasters {
			require.Less(t, inUse.Error, 1.1*w.score(other.make).Error, "%s on %s", other.name, w.name)
		}
	}
}
