package operator_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
)

// savedKeys returns the keys in a Save of newSum.
func savedKeys(t require.TestingT, data []byte) (keys []int64) {
	sum := batch.Field{Type: batch.Of(batch.BigInt)}
	r, partials := codec.NewReader(data), batch.New(batch.Schema{input[0], input[1], sum, sum})
	for r.Int(); r.Len() > 0; {
		r.Batch(partials)
		keys = append(keys, partials.Columns[1].Ints...)
	}
	require.NoError(t, r.Err())
	return keys
}

func TestLargePanesAreSavedBesideSmallOnes(t *testing.T) {
	const n = 70_001
	out, role := &recorder{watermark: progress.Start}, operator.Role{Checkpointed: true}
	sum := newSum(t, 10, 10, role, out, out)
	var saves [][]byte
	for round, step := range []int64{1, 1, 2} {
		values := [][3]int64{{1, 0, 1}, {21, 0, 1}}
		for k := int64(0); k < n; k += step {
			values = append(values, [3]int64{11, k, k})
		}
		require.NoError(t, sum.Rows(rows(values...)))
		saves = slices.Insert(saves, 0, save(sum, round == 0))
		require.Equal(t, len(values), len(savedKeys(t, saves[0])))
	}
	sum = newSum(t, 10, 10, role, out, out)
	require.NoError(t, sum.Load(saves))
	require.NoError(t, sum.Advance(progress.End))
	want := []string{"0-10 0=3", "20-30 0=3"}
	for k := range n {
		want = append(want, fmt.Sprintf("10-20 %d=%d", k, k*(3-k%2)))
	}
	slices.Sort(want)
	slices.Sort(out.lines)
	require.True(t, slices.Equal(want, out.lines))
}

func TestACheckpointHoldsTheChangedGroupsOrAllIfMostHaveChanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		out, role := &recorder{watermark: progress.Start}, operator.Role{Checkpointed: true}
		sum := newSum(t, 10, 10, role, out, out)
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		n := rapid.SampledFrom([]int{1, 64, 65, 4000}).Draw(t, "keys")
		totals := map[int64]int64{}
		var saves [][]byte
		for round := range 5 {
			var values [][3]int64
			changed := map[int64]bool{}
			for _, k := range rng.Perm(n)[:1+(n-1)*rapid.SampledFrom([]int{0, 3, 70, 80, 100}).Draw(t, "percent")/100] {
				values = append(values, [3]int64{1, int64(k), 1}, [3]int64{1, int64(k), 2})
				totals[int64(k)] += 3
				changed[int64(k)] = true
			}
			for some := range slices.Chunk(values, 500) {
				require.NoError(t, sum.Rows(rows(some...)))
			}
			saves = slices.Insert(saves, 0, save(sum, round == 0))
			want := len(changed)
			if 4*want >= 3*len(totals) {
				want = len(totals)
			}
			require.Equal(t, want, len(savedKeys(t, saves[0])))
			require.Empty(t, savedKeys(t, save(sum, false)))
			if round == 4 || rapid.Bool().Draw(t, "restart") {
				sum = newSum(t, 10, 10, role, out, out)
				require.NoError(t, sum.Load(saves))
			}
		}
		require.NoError(t, sum.Advance(progress.End))
		var want []string
		for k, total := range totals {
			want = append(want, fmt.Sprintf("0-10 %d=%d", k, total))
		}
		slices.Sort(want)
		slices.Sort(out.lines)
		require.Equal(t, want, out.lines)
	})
}
