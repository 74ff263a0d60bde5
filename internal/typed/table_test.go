package typed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/format"
	"github.com/headwater/headwater/internal/option"
	"github.com/headwater/headwater/internal/usercode"
)

var numberSchema = batch.Schema{{Name: "n", Type: batch.Of(batch.Int)}}

func numberColumns() format.Columns { return format.Columns{Declared: numberSchema, Read: []int{0}} }

func tableWith(pairs ...string) connector.Table {
	var list option.List
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, option.Option{Key: pairs[i], Value: pairs[i+1]})
	}
	return connector.Table{Name: "t", Site: "lyon", Life: context.Background(), Options: option.NewReader(list, diag.Pos{}, nil)}
}

func TestOptionsAreReadIntoAStruct(t *testing.T) {
	type options struct {
		BaseURL   string
		PollEvery time.Duration `default:"5 s"`
		Depth     int8          `headwater:"queue.depth" default:"8"`
		Strict    bool          `default:"true"`
		Ratio     float64       `default:"0.5"`
		Other     []int         `headwater:"-"`
	}
	set, err := newOptionSet[options]("")
	require.NoError(t, err)
	read := func(pairs ...string) (Table[options], error) {
		table := tableWith(pairs...)
		return set.read(table, table.Options), table.Options.Err()
	}
	got, err := read("base-url", "u", "queue.depth", "-128", "strict", "false")
	require.NoError(t, err)
	require.Equal(t, Table[options]{"t", "lyon", options{BaseURL: "u", PollEvery: 5 * time.Second, Depth: -128, Ratio: 0.5}}, got)
	for want, pairs := range map[string][]string{
		"option 'base-url' is missing": nil,
		"unknown option 'other'":       {"base-url", "u", "other", "1"},
		"'queue.depth' cannot be":      {"base-url", "u", "queue.depth", "128"},
	} {
		_, err := read(pairs...)
		require.ErrorContains(t, err, want)
	}

	_, err = newOptionSet[string]("")
	require.ErrorContains(t, err, "not a struct")
	_, err = newOptionSet[struct{ Scope string }]("")
	require.ErrorContains(t, err, "cannot have the key 'scope'")
	_, err = newOptionSet[struct{ Hosts []string }]("")
	require.ErrorContains(t, err, "is []string")
	_, err = newOptionSet[struct {
		N int `default:"many"`
	}]("")
	require.ErrorContains(t, err, "the default of option 'n'")
}

type emitNumber = func(row, next int64) error

// openNumbers returns the one split of a source, and a block for it.
func openNumbers[P any](t require.TestingT, blockBytes int, read func(context.Context, P, func(int64, P) error) error) (connector.Split, connector.Block) {
	newSource, _, err := NewSource("numbers", func(context.Context, Table[struct{}]) (Source[P, int64], error) {
		return Source[P, int64]{Read: func(ctx context.Context, _ string, from P, emit func(int64, P) error) error {
			return read(ctx, from, emit)
		}}, nil
	})
	require.NoError(t, err)
	table := tableWith()
	table.BlockBytes = blockBytes
	source := newSource(table, numberColumns())
	require.NoError(t, table.Options.Err())
	splits, err := source.Open()
	require.NoError(t, err)
	return splits[0], source.NewBlock()
}

func TestSourceGivesEachRowOnceOverRestarts(t *testing.T) {
	const total, tooLarge = 30, 7
	count := func(_ context.Context, n int64, emit emitNumber) (err error) {
		for ; n < total && err == nil; n++ {
			row := n
			if n == tooLarge {
				row = 1 << 40
			}
			err = emit(row, n+1)
		}
		return err
	}
	rapid.Check(t, func(t *rapid.T) {
		var position []byte
		lines := map[int64]int{}
		for ended := false; !ended; {
			split, block := openNumbers(t, rapid.IntRange(1, 100).Draw(t, "block"), count)
			if position != nil {
				require.NoError(t, split.Resume(position))
			}
			for range rapid.IntRange(1, 3).Draw(t, "reads") {
				extent, err := split.Read(context.Background(), block)
				if ended = errors.Is(err, io.EOF); ended {
					break
				}
				require.NoError(t, err)
				rows := block.Decode()
				for i, record := range rows.Origin.Records {
					line := rows.Origin.FirstLine + int64(record.Line)
					require.Equal(t, line-1, rows.Batch.Columns[0].Ints[i])
					lines[line]++
				}
				for _, bad := range rows.Bad {
					require.EqualValues(t, tooLarge+1, rows.Origin.FirstLine+int64(bad.Record.Line))
					lines[tooLarge+1]++
				}
				position = append(position[:0], extent.Position...)
			}
			require.NoError(t, split.Close())
		}
		for line := range int64(total) {
			require.Equal(t, 1, lines[line+1])
		}
	})
}

func TestSourceFailureFollowsItsRowsAndIsNoEnd(t *testing.T) {
	for want, fail := range map[string]func() error{
		`source 'numbers' of table "t": EOF`: func() error { return io.EOF },
		"panicked: lost":                     func() error { panic("lost") },
	} {
		split, block := openNumbers(t, 0, func(_ context.Context, _ int64, emit emitNumber) error { return errors.Join(emit(1, 1), fail()) })
		_, err := split.Read(t.Context(), block)
		require.NoError(t, err)
		require.Equal(t, 1, block.Decode().Batch.Len)
		_, err = split.Read(t.Context(), block)
		require.ErrorContains(t, err, want)
		require.NotErrorIs(t, err, io.EOF)
		require.NoError(t, split.Close())
	}
}

func TestSourceWaitsForRoomAndHandsAllOverAtAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		emitted := 0
		split, block := openNumbers(t, 0, func(_ context.Context, n int64, emit emitNumber) error {
			for emit(n, n) == nil {
				emitted++
			}
			return nil
		})
		ctx, stop := context.WithCancelCause(t.Context())
		_, err := split.Read(ctx, block)
		require.NoError(t, err)
		read := block.Decode().Batch.Len
		synctest.Wait()
		require.Equal(t, read+maxSplitRows, emitted)
		stop(connector.ErrStopped)
		_, err = split.Read(ctx, block)
		require.NoError(t, err)
		read += block.Decode().Batch.Len
		_, err = split.Read(ctx, block)
		require.ErrorIs(t, err, connector.ErrStopped, "an end would close the open windows")
		require.NoError(t, split.Close())
		require.Equal(t, emitted, read)
	})
}

func TestSourceThatIgnoresItsContextCannotHangItsTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		split, block := openNumbers(t, 0, func(context.Context, int64, emitNumber) error { <-release; return nil })
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := split.Read(ctx, block)
		require.ErrorIs(t, err, ctx.Err())
		require.ErrorContains(t, split.Close(), "still reads 5s after")
	})
}

func TestSourcePositions(t *testing.T) {
	split, block := openNumbers(t, 0, func(_ context.Context, _ string, emit func(int64, string) error) error {
		return errors.Join(emit(1, "a"), emit(2, strings.Repeat("a", maxPositionBytes)))
	})
	extent, err := split.Read(t.Context(), block)
	require.NoError(t, err)
	other, _ := openNumbers[int64](t, 0, nil)
	require.ErrorContains(t, other.Resume(extent.Position), "the type of its position has changed")
	_, err = split.Read(t.Context(), block)
	require.ErrorContains(t, err, "cannot save a position")
	require.NoError(t, split.Close())
}

func newNumberSink(t require.TestingT, code Sink[int8], rejected *[]string) connector.Sink {
	newSink, _, err := NewSink("numbers", func(context.Context, Table[struct{}]) (Sink[int8], error) { return code, nil })
	require.NoError(t, err)
	table := tableWith()
	table.Reject = func(b *batch.Batch, row int, _ string) error {
		*rejected = append(*rejected, strconv.FormatInt(b.Columns[0].Ints[row], 10))
		return nil
	}
	return newSink(table, numberSchema)
}

func numberBatch(values ...any) *batch.Batch {
	b := batch.New(numberSchema)
	for _, v := range values {
		b.AppendRow(sqlValue(v))
	}
	return b
}

func TestSinkCommitsWhatACheckpointHoldsAndRepeatsItAlike(t *testing.T) {
	var calls, rejected []string
	code := Sink[int8]{Commit: func(_ context.Context, id string, rows []int8) error {
		calls = append(calls, fmt.Sprint(id, rows))
		return nil
	}}
	sink := newNumberSink(t, code, &rejected)
	holder := sink.(connector.Holder)
	require.NoError(t, errors.Join(sink.Open(nil), sink.Write(numberBatch(1, 300, nil, 2)), sink.Write(numberBatch(3)), sink.Flush()))
	require.Equal(t, []string{"300", "0"}, rejected)
	state, err := sink.Checkpoint()
	require.NoError(t, err)
	require.Empty(t, calls)
	require.NoError(t, errors.Join(sink.Write(numberBatch(4)), holder.Commit(), newNumberSink(t, code, nil).Open(state)))
	require.Equal(t, []string{calls[0], calls[0]}, calls)
	id, rows, _ := strings.Cut(calls[0], "[")
	require.Equal(t, "1 2 3]", rows)

	for holder.Holding() > 0 {
		state, err = sink.Checkpoint()
		require.NoError(t, errors.Join(err, holder.Commit()))
	}
	require.NoError(t, newNumberSink(t, code, nil).Open(state))
	require.Len(t, calls, 3, "a settled sink repeats nothing")
	require.NotContains(t, calls[2], id)
}

func TestSinkFailures(t *testing.T) {
	closed := false
	require.ErrorContains(t, newNumberSink(t, Sink[int8]{Close: func() error { closed = true; return nil }}, nil).Open(nil), "either a Write or a Commit")
	require.True(t, closed)
	sink := newNumberSink(t, Sink[int8]{Write: func(context.Context, []int8) error { panic("full") }}, nil)
	require.NoError(t, sink.Open(nil))
	_, isPanic := errors.AsType[*usercode.Panic](sink.Write(numberBatch(1)))
	require.True(t, isPanic)
}

func FuzzSavedTable(f *testing.F) {
	code := Sink[int8]{Commit: func(context.Context, string, []int8) error { return nil }}
	sink := newNumberSink(f, code, nil)
	require.NoError(f, errors.Join(sink.Open(nil), sink.Write(numberBatch(1, 2))))
	state, err := sink.Checkpoint()
	require.NoError(f, err)
	split, block := openNumbers(f, 0, func(_ context.Context, _ int64, emit emitNumber) error { return emit(1, 1) })
	extent, err := split.Read(f.Context(), block)
	require.NoError(f, err)
	f.Add(state)
	f.Add(extent.Position)
	f.Fuzz(func(t *testing.T, saved []byte) {
		split, _ := openNumbers[int64](t, 0, nil)
		if err := split.Resume(saved); err != nil {
			require.ErrorContains(t, err, "cannot resume")
		}
		if err := newNumberSink(t, code, nil).Open(saved); err != nil {
			require.ErrorContains(t, err, "checkpoint")
		}
	})
}

// FuzzFormatLines checks that each line is one row, one bad record or skipped, as it is by itself.
func FuzzFormatLines(f *testing.F) {
	f.Add("1\r\n#\n\npanic\n99999999999\nx\n-2")
	newFormat, _, err := NewFormat("number", func(context.Context, Table[struct{}]) (Format[int64], error) {
		return Format[int64]{Parse: func(line string) (int64, error) {
			switch line {
			case "#":
				return 0, ErrSkipLine
			case "panic":
				panic(line)
			}
			return strconv.ParseInt(line, 10, 64)
		}}, nil
	})
	require.NoError(f, err)
	table := tableWith("format", "number")
	layout, _, err := newFormat(table).NewInput(numberColumns(), table.Options).Begin("f", nil)
	require.NoError(f, errors.Join(err, table.Options.Err()))
	rows := format.NewRows(numberSchema)
	f.Fuzz(func(t *testing.T, data string) {
		want, got := map[uint32]string{}, map[uint32]string{}
		var number uint32
		for line := range strings.Lines(data) {
			line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
			if n, err := strconv.ParseInt(line, 10, 32); err == nil {
				want[number] = fmt.Sprint(n)
			} else if line != "#" {
				want[number] = "!" + line
			}
			number++
		}
		layout.Decode(rows, []byte(data))
		for i, record := range rows.Origin.Records {
			got[record.Line] = fmt.Sprint(rows.Batch.Columns[0].Ints[i])
		}
		for _, bad := range rows.Bad {
			got[bad.Record.Line] += "!" + data[bad.Record.Start:bad.Record.End]
		}
		require.Equal(t, want, got)
	})
}
