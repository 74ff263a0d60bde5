package datadir_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/datadir"
)

func TestADirectoryServesOneRunAtATime(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	d, err := datadir.Open(path, 1, []string{"core"})
	require.NoError(t, err)
	_, err = datadir.Open(path, 1, []string{"core"})
	require.ErrorContains(t, err, "another headwater")
	require.NoError(t, d.Close())

	_, err = datadir.Open(path, 2, nil)
	require.ErrorContains(t, err, "other queries")
	d, err = datadir.Open(path, 1, []string{"core"})
	require.NoError(t, err)
	require.NoError(t, d.Close())

	manifest := filepath.Join(path, "headwater.json")
	text, err := os.ReadFile(manifest)
	require.NoError(t, err)
	require.JSONEq(t, `{"version":1,"fingerprint":"0000000000000001","hubs":["core"]}`, string(text))
	require.Equal(t, []string{"core"}, datadir.Hubs(path))
	for text, want := range map[string]string{`{"version":2}`: "format version 2", `{"ver`: "damaged"} {
		require.NoError(t, os.WriteFile(manifest, []byte(text), 0o600))
		_, err = datadir.Open(path, 1, []string{"core"})
		require.ErrorContains(t, err, want)
	}
}
