package rejects_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/rejects"
)

func TestEntriesAfterTheLastCheckpointAreTakenBack(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rejects", "a.jsonl")
	add := func(length int64, row string) int64 {
		f, err := rejects.Open(path, length)
		require.NoError(t, err)
		require.NoError(t, f.Add(rejects.Entry{Kind: rejects.Late, Site: "a", Split: "in.csv", Line: 2, Reason: "why", Row: []byte(row)}))
		length, sync, err := f.Checkpoint()
		require.NoError(t, err)
		require.NoError(t, sync())
		require.NoError(t, f.Add(rejects.Entry{Kind: rejects.Rejected, Site: "a", Reason: "unsynced"}))
		require.NoError(t, f.Close())
		return length
	}
	f, err := rejects.Open(path, add(add(0, "<1>"), "\xff"))
	require.NoError(t, err)
	require.NoError(t, f.Close())
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, `{"version":1,"kind":"late","site":"a","split":"in.csv","line":2,"reason":"why","row":"<1>"}
{"version":1,"kind":"late","site":"a","split":"in.csv","line":2,"reason":"why","row":"\ufffd","row_base64":"/w=="}
`, string(text))

	_, err = rejects.Open(path, 0)
	require.NoError(t, err)
	require.NoFileExists(t, path, "a fresh run must not leave an earlier run's rows")
}

func TestOpenRemovesOnlyARegularFile(t *testing.T) {
	folder := t.TempDir()
	_, err := rejects.Open(folder, 0)
	require.ErrorContains(t, err, "not a regular file")
	require.DirExists(t, folder)
}
