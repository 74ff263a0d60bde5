package progress_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/progress"
)

func TestFrontierIsTheLeastOfItsStreams(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		marks := slices.Repeat([]progress.Time{progress.Start}, rapid.IntRange(1, 13).Draw(t, "streams"))
		f := progress.NewFrontier(len(marks))
		for step := range int64(80) {
			stream, to := rapid.IntRange(0, len(marks)-1).Draw(t, "stream"), step/4+rapid.Int64Range(0, 9).Draw(t, "lead")
			before := slices.Min(marks)
			marks[stream] = max(marks[stream], to)
			require.Equal(t, slices.Min(marks) > before, f.Advance(stream, to))
			require.Equal(t, slices.Min(marks), f.Low())
		}
	})
}

func BenchmarkFrontierOfManyStreams(b *testing.B) {
	const streams = 50_000
	f, now := progress.NewFrontier(streams), 0
	for b.Loop() {
		f.Advance(now%streams, progress.Time(now))
		now++
	}
}
