package headwater_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater"
)

type noOptions = headwater.TableInfo[struct{}]

// oneRow declares a live source that emits a row, calls then, and waits to be stopped.
func oneRow(p *headwater.Pipeline, opened func(context.Context), then func()) headwater.Stream[int] {
	headwater.RegisterSource(p, "one", func(ctx context.Context, _ noOptions) (headwater.Source[int, int], error) {
		opened(ctx)
		return headwater.Source[int, int]{Live: true, Read: func(ctx context.Context, _ string, _ int, emit func(int, int) error) error {
			err := emit(7, 1)
			then()
			<-ctx.Done()
			return err
		}}, nil
	})
	return headwater.From[int](p, "in", headwater.With{"connector": "one"})
}

func stuck(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestContextsOutlastACleanStopAndEndWithTheTask(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	contexts := make(chan context.Context, 16)
	opened := func(ctx context.Context) { contexts <- ctx }
	p := headwater.New()
	s := headwater.Transform(oneRow(p, opened, stop), func(ctx context.Context, _ headwater.Instance) (func(int, func(int)) error, error) {
		opened(ctx)
		return func(n int, emit func(int)) error { emit(n); return ctx.Err() }, nil
	})
	var got []int
	headwater.RegisterSink(p, "list", func(ctx context.Context, _ noOptions) (headwater.Sink[int], error) {
		opened(ctx)
		return headwater.Sink[int]{Close: ctx.Err, Commit: func(ctx context.Context, _ string, rows []int) error {
			got = append(got, rows...)
			return ctx.Err()
		}}, nil
	})
	headwater.RegisterFormat(p, "dots", func(ctx context.Context, _ noOptions) (headwater.Format[int], error) {
		opened(ctx)
		return headwater.Format[int]{Append: func(dst []byte, _ int) ([]byte, error) { return append(dst, '.'), ctx.Err() }}, nil
	})
	s.To("list", headwater.With{"connector": "list"})
	s.To("file", headwater.File(t.TempDir()+"/out.dots"))
	require.NoError(t, p.Run(ctx, "--data-dir", t.TempDir()))
	require.Equal(t, []int{7}, got)
	close(contexts)
	require.GreaterOrEqual(t, len(contexts), 4)
	for ctx := range contexts {
		require.Error(t, ctx.Err())
	}
}

func TestCodeThatOverstaysAStopIsCancelled(t *testing.T) {
	ended := map[string]chan error{}
	for _, where := range []string{"Write", "Commit", "open"} {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		p, sink := headwater.New(), headwater.Sink[int]{}
		if where == "Commit" {
			sink.Commit = func(ctx context.Context, _ string, _ []int) error { return stuck(ctx) }
		} else {
			sink.Write = func(ctx context.Context, _ []int) error { return stuck(ctx) }
		}
		headwater.RegisterSink(p, "stuck", func(ctx context.Context, _ noOptions) (headwater.Sink[int], error) {
			if where == "open" {
				stop()
				return sink, stuck(ctx)
			}
			return sink, nil
		})
		oneRow(p, func(context.Context) {}, stop).To("out", headwater.With{"connector": "stuck"})
		done, dir := make(chan error, 1), t.TempDir()
		ended[where] = done
		go func() { done <- p.Run(ctx, "--data-dir", dir) }()
	}
	const failure = `sink 'stuck' of table "out": context canceled`
	require.ErrorContains(t, <-ended["open"], failure)
	require.ErrorContains(t, <-ended["Write"], failure+" (it was cancelled 5s after the stop began)")
	require.ErrorContains(t, <-ended["Commit"], failure+" (it was cancelled 5s after the stop began)")
}

func TestAFailureCancelsASinkThatWaits(t *testing.T) {
	p, waiting := headwater.New(), make(chan struct{})
	headwater.RegisterSource(p, "broken", func(context.Context, noOptions) (headwater.Source[int, int], error) {
		return headwater.Source[int, int]{Live: true, Read: func(_ context.Context, _ string, _ int, emit func(int, int) error) error {
			err := emit(7, 1)
			<-waiting
			return errors.Join(err, errors.New("unplugged"))
		}}, nil
	})
	headwater.RegisterSink(p, "stuck", func(context.Context, noOptions) (headwater.Sink[int], error) {
		return headwater.Sink[int]{Commit: func(ctx context.Context, _ string, _ []int) error {
			close(waiting)
			return stuck(ctx)
		}}, nil
	})
	headwater.From[int](p, "in", headwater.With{"connector": "broken"}).To("out", headwater.With{"connector": "stuck"})
	require.ErrorContains(t, p.Run(t.Context(), "--data-dir", t.TempDir()), "unplugged")
}
