package rejects_test

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/rejects"
)

func TestEntryAfterATornOneIsWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rejects.jsonl")
	require.NoError(t, os.WriteFile(path, []byte("{}\n{\"torn"), 0o600))
	file, err := rejects.Open(path, math.MaxInt64)
	require.NoError(t, err)
	require.NoError(t, file.Add(rejects.Entry{Kind: rejects.Late}))
	require.NoError(t, file.Close())
	entries, err := rejects.Tail(path, 9, 1000)
	require.NoError(t, err)
	require.Len(t, entries, 2)
}

func TestTailReturnsOnlyWholeEntries(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rejects.jsonl")
	entries, err := rejects.Tail(path, 5, 100)
	require.NoError(t, err)
	require.Empty(t, entries)

	const text = "{\"a\":1}\n{\"torn\n\n{\"a\":2}\n{\"a\":3}\n{\"a\""
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	all := []json.RawMessage{[]byte(`{"a":1}`), []byte(`{"a":2}`), []byte(`{"a":3}`)}
	for _, c := range []struct{ lines, bytes, want int }{
		{9, 1000, 3}, {9, len(text), 3}, {9, len(text) - 1, 2}, {2, 1000, 2}, {9, 12, 1}, {9, 11, 0}, {0, 1000, 0}, {-1, -1, 0},
	} {
		entries, err := rejects.Tail(path, c.lines, c.bytes)
		require.NoError(t, err)
		require.Equal(t, all[3-c.want:], append(all[:0:0], entries...), c)
	}
	_, err = rejects.Tail(filepath.Join(path, "a\x00"), 1, 1)
	require.ErrorContains(t, err, "cannot read the rejected and late rows")
}
