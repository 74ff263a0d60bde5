package datagen

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/connector"
)

func TestSplitsShareTheSameRowsAtAnyPaceAndAfterRestarts(t *testing.T) {
	const fields = " v.values=1s,2s,3s v.kind=sequence"
	want := setup{options: everyKind + fields, read: columnNames}.all(t)
	for _, count := range []int{1, 2, 7, 60, 100} {
		for _, rate := range []string{"unlimited", "3", "100000"} {
			synctest.Test(t, func(t *testing.T) {
				table := setup{read: columnNames, blockBytes: 200, options: fmt.Sprintf("%s%s splits=%d", strings.Replace(everyKind, "unlimited", rate, 1), fields, count)}
				got := make([][]string, len(want))
				var names []string
				for i := range count {
					names = append(names, readWithRestarts(t, table, i, got))
				}
				require.Equal(t, want, got)
				require.True(t, slices.IsSorted(names))
				require.Len(t, slices.Compact(names), count)
			})
		}
	}
}

// readWithRestarts puts one split's rows in their places, with a restart after each block.
func readWithRestarts(t *testing.T, table setup, index int, rows [][]string) (name string) {
	var position []byte
	for {
		source, err := table.construct()
		require.NoError(t, err)
		splits, err := source.Open()
		require.NoError(t, err)
		split, block := splits[index], source.NewBlock()
		if position != nil {
			require.NoError(t, split.Resume(position))
		}
		extent, err := split.Read(t.Context(), block)
		if errors.Is(err, io.EOF) {
			require.Equal(t, split.Size(), extent.Done)
			return split.Name()
		}
		require.NoError(t, err)
		decoded := block.Decode()
		require.Equal(t, split.Name(), decoded.Origin.Split)
		for i, row := range texts(decoded) {
			line := decoded.Origin.FirstLine + int64(decoded.Origin.Records[i].Line)
			require.Nil(t, rows[line-1])
			rows[line-1] = row
		}
		position = extent.Position
	}
}

func TestSplitsShareTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		split, block := setup{options: "rows-per-second=8 splits=4", read: "i"}.open(t)
		require.Equal(t, "datagen:t[1/4]", split.Name())
		start := time.Now()
		var extent connector.Extent
		for extent.Done < 5 {
			var err error
			extent, err = split.Read(t.Context(), block)
			require.NoError(t, err)
		}
		require.Equal(t, 2*time.Second, time.Since(start))
	})
}
