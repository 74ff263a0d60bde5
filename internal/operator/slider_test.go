package operator_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
)

// naiveTotals returns the windows in order, each with its keys in order of first appearance.
func naiveTotals(size, slide int64, sorted []visit) (totals []total) {
	for start := -size / slide * slide; start <= sorted[len(sorted)-1].second; start += slide {
		first, seen := len(totals), map[visit]bool{}
		for _, v := range sorted {
			if v.second < start || v.second >= start+size {
				continue
			}
			i := slices.IndexFunc(totals[first:], func(t total) bool { return t.key == v.key })
			if i < 0 {
				i, totals = len(totals)-first, append(totals, total{end: start + size, key: v.key})
			}
			totals[first+i].rows++
			if v.second = 0; !seen[v] {
				seen[v] = true
				totals[first+i].users++
			}
		}
	}
	return totals
}

func TestLongHoppingWindowsMatchANaiveCountThroughRestarts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		slide := rapid.Int64Range(1, 3).Draw(t, "slide")
		c := newCounter(rapid.Int64Range(14*slide, 60).Draw(t, "size"), slide, 64*mib)
		a := c.whole(t)
		pane := progress.Windows{Size: c.size, Slide: slide}.Pane() // Load keeps the order only within one Save.
		var (
			all   []visit
			saves [][]byte
			now   int64
		)
		for range rapid.SampledFrom([]int{40, 3, 80, 20}).Draw(t, "steps") {
			require.NoError(t, a.Rows(visitRows(2, func(int64) visit {
				all = append(all, visit{now, rapid.Int64Range(0, 3).Draw(t, "key"), fmt.Sprint(rapid.IntRange(0, 9).Draw(t, "user"))})
				return all[len(all)-1]
			})))
			now += pane * rapid.SampledFrom([]int64{1, 1, 1, 1, 1, 1, 1, 1, 2, 3, 50}).Draw(t, "advance")
			require.NoError(t, a.Advance(now*progress.Second))
			require.Equal(t, c.budget.Used(), a.Size())
			saves = slices.Insert(saves, 0, save(a, saves == nil))
			if rapid.IntRange(0, 60).Draw(t, "restart") == 30 {
				c.budget = &operator.Budget{Limit: c.budget.Limit}
				a = c.whole(t)
				require.NoError(t, a.Load(saves))
			}
		}
		require.NoError(t, a.Advance(progress.End))
		require.Equal(t, naiveTotals(c.size, slide, all), c.totals)
		require.Zero(t, c.budget.Used())
	})
}

// feed gives a counter a batch and a watermark for each second, and returns its greatest size.
func feed(t require.TestingT, c *counter, seconds int64, at func(second int64) *batch.Batch) (peak int) {
	a := c.whole(t)
	for second := range seconds {
		require.NoError(t, a.Rows(at(second)))
		require.NoError(t, a.Advance((second+1)*progress.Second))
		peak, c.totals = max(peak, a.Size()), c.totals[:0]
	}
	return peak
}

func sameKeys(n int) func(int64) *batch.Batch {
	return func(second int64) *batch.Batch {
		return visitRows(n, func(i int64) visit { return visit{second, i, "u"} })
	}
}

func TestAWindowCostsAFewMergesHoweverLong(t *testing.T) {
	for _, size := range []int64{20, 1000} {
		c := newCounter(size, 1, 64*mib)
		feed(t, c, 3*size, sameKeys(1))
		require.Less(t, c.merged, int(3*size*8))
	}
}

func TestKeptMergesStaySmallWhenKeysNeverRepeat(t *testing.T) {
	const size, keys = 32, 100
	unmerged := newCounter(size, 1, 64*mib).whole(t)
	for second := range int64(size) {
		require.NoError(t, unmerged.Rows(keysAt(second, keys)))
	}
	peak := feed(t, newCounter(size, 1, 64*mib), 2*size, func(second int64) *batch.Batch { return keysAt(second, keys) })
	require.Greater(t, peak, unmerged.Size(), "they count as state")
	require.Less(t, peak, unmerged.Size()*5/2)
}

func BenchmarkHop(b *testing.B) {
	for _, size := range []int64{4, 16, 3600} {
		b.Run(fmt.Sprint(size, " panes"), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				feed(b, newCounter(size, 1, 1024*mib), 7200, sameKeys(10))
			}
		})
	}
}
