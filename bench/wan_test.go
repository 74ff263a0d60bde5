package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWANReplay(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds programs")
	}
	t.Parallel()
	b := wanBench{parts: []string{"mixed"}, keys: 600, windows: 2, pacedWindows: 3, plots: t.TempDir()}
	r, err := b.run(t.Context(), &settings{work: t.TempDir(), cores: 2})
	require.NoError(t, err)
	require.Len(t, r.Results, len(strategies))
	oblivious, allToOne := r.Results[0].(replayResult), r.Results[1].(replayResult)
	require.InDelta(t, 3.06, oblivious.Best, 0.01, "3.5 edges have a key, on average")
	require.Zero(t, oblivious.RegionBytes)
	require.Positive(t, allToOne.RegionBytes)
	require.InEpsilon(t, (dearPrice*float64(allToOne.HubBytes)+cheapPrice*float64(allToOne.RegionBytes))/1e9, allToOne.Cost, 1e-9)
	require.FileExists(t, filepath.Join(b.plots, "wan-replay.svg"))
}
