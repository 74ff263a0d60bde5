package filesystem

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/connector"
)

func TestMatchesAgreesWithListing(t *testing.T) {
	dir := t.TempDir()
	names := []string{"a.csv", "a.jsonl", "_a.csv", "in/a.csv", "in/.a.csv", "in/deep/a.csv", "in/_tmp/a.csv", "other/a.csv"}
	for _, name := range names {
		put(t, dir, name, []byte("id,note\n"))
	}
	for _, pattern := range []string{"*.csv", "_*", "in", "in/*", "*/a.csv", "**/a.csv", "in/**", "."} {
		source := sourceOf(t, tableIn(dir, "path", pattern, "format", "csv"))
		listed := source.(connector.Files).Paths()
		require.NotEmpty(t, listed)
		for _, name := range names {
			path := filepath.Join(dir, name)
			require.Equal(t, slices.Contains(listed, path), source.(connector.Pattern).Matches(path), "%s and %s", pattern, name)
		}
	}
}
