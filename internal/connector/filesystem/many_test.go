package filesystem

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/connector"
)

func TestPeekLeavesASplitWhereItWas(t *testing.T) {
	for _, kind := range []compression{plain, gzipped, zstandard} {
		dir := t.TempDir()
		put(t, dir, "a.json", pack(t, kind, jsonRows(0, 100)))
		r := openOne(t, tableIn(dir, "path", "a.json"))
		require.NoError(t, r.Split.(connector.Peeker).Peek(t.Context(), r.block, 1))
		require.Equal(t, []string{`a.json:1 0 "n"`}, describe(r.block.Decode()))
		require.Len(t, r.mustRest(t), 100)
	}
}

// compressedFiles opens copies of one gzip file, with room for two decompressors.
func compressedFiles(t *testing.T, copies, rows, blockBytes int) ([]*reading, *source) {
	dir, data := t.TempDir(), pack(t, gzipped, jsonRows(0, rows))
	for i := range copies {
		put(t, dir, fmt.Sprintf("%02d.json", i), data)
	}
	table := tableIn(dir, "path", "*.json")
	table.BlockBytes = blockBytes
	readings := openAll(t, table)
	s := readings[0].Split.(*split).source
	s.unpackLimit = 2 * gzipDecoderBytes
	return readings, s
}

func TestTooManyDecompressorsAreRefused(t *testing.T) {
	readings, s := compressedFiles(t, 3, 100, 100)
	for _, r := range readings {
		_, err := r.next(t.Context())
		require.NoError(t, err)
	}
	_, err := readings[2].rest()
	require.ErrorContains(t, err, "02.json: too many compressed files overlap in event time")
	readings[0].mustRest(t)
	readings[1].mustRest(t)
	require.Zero(t, s.unpacking.Load())
}

func TestShortFilesDoWithoutTheirDecompressors(t *testing.T) {
	readings, s := compressedFiles(t, maxOpenFiles+1, 100, 1000)
	counts := make([]int, len(readings))
	for i, r := range readings {
		lines, err := r.next(t.Context())
		require.NoError(t, err)
		counts[i] = len(lines)
	}
	require.Equal(t, s.unpackLimit, s.unpacking.Load())
	for i, r := range readings {
		require.Len(t, r.mustRest(t), 100-counts[i])
	}
	require.Zero(t, s.unpacking.Load())
}

func TestAFileReadInOneBlockHoldsNothing(t *testing.T) {
	readings, s := compressedFiles(t, 1, 100, 0)
	lines, err := readings[0].next(t.Context())
	require.NoError(t, err)
	require.Len(t, lines, 100)
	require.Zero(t, s.unpacking.Load())
}
