package operator_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/typed"
	"github.com/headwater/headwater/internal/usercode"
)

// Values that make a greedyList fail.
const failsAdd, failsResult, failsMerge = 13, 14, 100

// greedyList keeps and spoils what it merges, as an accumulator may.
type greedyList struct{ values []int64 }

func (l *greedyList) Add(value int64) {
	if l.values = append(l.values, value); value == failsAdd {
		panic("unlucky")
	}
}

func (l *greedyList) Merge(other *greedyList) {
	if slices.Contains(other.values, failsMerge) {
		panic("cannot merge")
	}
	if l.values == nil {
		l.values = other.values
		return
	}
	l.values = append(l.values, other.values...)
	clear(other.values)
}

func listWindows(t require.TestingT, size, slide int) (usercode.NewProcessor, error) {
	code, _, err := typed.Count(typeOf[string](t), typeOf[int64](t), typeOf[string](t), size, slide, func(key string, first, last time.Time, l *greedyList) string {
		defer clear(l.values)
		if slices.Contains(l.values, failsResult) {
			panic("no result")
		}
		return fmt.Sprint(key, first.UnixMicro(), last.UnixMicro(), l.values)
	})
	return code, err
}

func TestCountWindowsHoldTheLastRowsOfEachKey(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size, slide := rapid.IntRange(1, 6).Draw(t, "size"), rapid.IntRange(1, 6).Draw(t, "slide")
		code, err := listWindows(t, size, slide)
		require.NoError(t, err)
		rig := newProcessRig(t, code, withOneInput)
		var (
			want     []string
			rejected int
			now      int64
		)
		seen := map[string][]keyedRow{}
		window := func(rows []keyedRow) {
			var values []int64
			for _, row := range rows {
				values = append(values, row.value)
			}
			if slices.Contains(values, failsResult) {
				rejected++
				return
			}
			want = append(want, fmt.Sprint(now, " ", fmt.Sprint(rows[0].key, rows[0].time, rows[len(rows)-1].time, values)))
		}
		for line := range rapid.Int64Range(0, 60).Draw(t, "rows") {
			now += rapid.Int64Range(0, 2).Draw(t, "gap")
			row := keyedRow{time: now, key: rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "key"), value: rapid.Int64Range(0, 14).Draw(t, "value"), line: line, split: "x"}
			rig.give(row)
			if rig.reach(now); rapid.IntRange(0, 5).Draw(t, "restart") == 5 {
				rig.save(false)
				rig.op.Instances = rapid.IntRange(1, 3).Draw(t, "instances")
				rig.restart()
			}
			if between := len(seen[row.key])%slide < slide-size; row.value == failsAdd && !between {
				rejected++
				continue
			}
			seen[row.key] = append(seen[row.key], row)
			if rows := seen[row.key]; len(rows)%slide == 0 {
				window(rows[max(len(rows)-size, 0):])
			}
		}
		rig.reach(progress.End)
		for _, key := range slices.Sorted(maps.Keys(seen)) {
			if rows := seen[key]; size == slide && len(rows)%size > 0 {
				window(rows[len(rows)-len(rows)%size:])
			}
		}
		require.Equal(t, want, rig.made)
		require.Len(t, rig.left, rejected)
	})
}

func TestAPanicInMergeFailsACountWindow(t *testing.T) {
	code, err := listWindows(t, 2, 1)
	require.NoError(t, err)
	var cause *usercode.Panic
	require.ErrorAs(t, newProcessRig(t, code, withOneInput, inArrivalOrder).Rows(keyedBatch(keyedRow{value: failsMerge})), &cause)
	require.Equal(t, "cannot merge", cause.Value)
}

func TestCountWindowsHaveLimits(t *testing.T) {
	_, err := listWindows(t, 0, 1)
	require.ErrorContains(t, err, "at least 1")
	_, err = listWindows(t, 20_002, 4)
	require.ErrorContains(t, err, "is made of 10001 panes")
}
