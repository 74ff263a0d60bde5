package datadir_test

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/datadir"
)

func requireNodeOpens(t *testing.T, path string) {
	d, err := datadir.OpenNode(path)
	require.NoError(t, err)
	require.NoError(t, d.Close())
}

func TestADirectoryServesOneNode(t *testing.T) {
	path := filepath.Join(t.TempDir(), "node")
	require.NoError(t, os.MkdirAll(filepath.Join(path, "lost+found"), 0o755))
	d, err := datadir.OpenNode(path)
	require.NoError(t, err)
	_, err = datadir.OpenNode(path)
	require.ErrorContains(t, err, "another headwater")
	require.NoError(t, d.Close())
	if info, err := os.Stat(path); runtime.GOOS != "windows" {
		require.NoError(t, err)
		require.EqualValues(t, 0o700, info.Mode().Perm())
	}
	_, err = datadir.Open(path, 1, nil)
	require.ErrorContains(t, err, "belongs to a node")

	require.NoError(t, os.WriteFile(filepath.Join(path, "ca.pem"), nil, 0o600))
	marker := filepath.Join(path, "headwater-node.json")
	for _, torn := range []string{"", `{"ver`, "\x00\x00"} {
		require.NoError(t, os.WriteFile(marker, []byte(torn), 0o600))
		requireNodeOpens(t, path)
		text, err := os.ReadFile(marker)
		require.NoError(t, err)
		require.JSONEq(t, `{"version":1}`, string(text))
	}
	require.NoError(t, os.WriteFile(marker, []byte(`{"version":2}`), 0o600))
	_, err = datadir.OpenNode(path)
	require.ErrorContains(t, err, "format version 2")
}

func TestNodeRefusesAFolderThatIsNotItsOwn(t *testing.T) {
	path := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(path, "notes.txt"), nil, 0o600))
	_, err := datadir.OpenNode(path)
	require.ErrorContains(t, err, `holds "notes.txt"`)
	require.NoFileExists(t, filepath.Join(path, "headwater.lock"))
	_, err = datadir.OpenNode(filepath.Join(path, "notes.txt"))
	require.ErrorContains(t, err, "cannot use the data directory")

	d, err := datadir.Open(path, 1, nil)
	require.NoError(t, err)
	require.NoError(t, d.Close())
	_, err = datadir.OpenNode(path)
	require.ErrorContains(t, err, "belongs to `headwater run`")
}
