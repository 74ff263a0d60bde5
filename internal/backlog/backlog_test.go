package backlog

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/frame"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
)

var pairs = batch.Schema{{Name: "k", Type: batch.Of(batch.BigInt)}, {Name: "v", Type: batch.Of(batch.BigInt)}}

// event is a row of a stream or, if mark is not 0, a watermark.
type event struct {
	stream  int
	k, v    int64
	deleted bool
	mark    progress.Time
}

type rig struct {
	*testing.T
	*Backlog
	streams []frame.Stream
	builder *frame.Builder
}

func newRig(t *testing.T, maxBytes int, streams ...Stream) *rig {
	r := &rig{T: t}
	for i := range streams {
		streams[i].Schema = pairs
		r.streams = append(r.streams, streams[i].Stream)
	}
	r.Backlog, r.builder = New(Config{Streams: streams, FrameBytes: 4 << 10, MaxBytes: maxBytes}), frame.NewBuilder(r.streams)
	return r
}

func netted(key ...int) Stream {
	return Stream{Merger: func(next operator.Operator) operator.Operator { return newChanges(pairs, key, next) }}
}

// add makes one piece.
func (r *rig) add(events ...event) {
	for _, e := range events {
		if e.mark != 0 {
			r.builder.Advance(e.stream, e.mark)
			continue
		}
		b := batch.New(pairs)
		b.Columns[0].Ints, b.Columns[1].Ints = []int64{e.k}, []int64{e.v}
		b.EndRow(e.deleted)
		r.builder.Add(e.stream, b)
	}
	require.NoError(r, r.Add(r.builder, 0))
}

func (r *rig) drain() (events []event, frames int) {
	decoder := frame.NewDecoder(r.streams, 0)
	require.NoError(r, r.Drain(func(from *frame.Builder, _ int64) error {
		data, err := from.Build(frame.Header{})
		require.NoError(r, err)
		frames++
		_, err = decoder.Decode(data, func(stream int, b *batch.Batch) error {
			for row := range b.Len {
				events = append(events, event{stream: stream, k: b.Columns[0].Ints[row], v: b.Columns[1].Ints[row], deleted: b.IsDeleted(row)})
			}
			return nil
		}, func(stream int, to progress.Time) error {
			events = append(events, event{stream: stream, mark: to})
			return nil
		})
		return err
	}))
	require.True(r, r.Empty())
	return events, frames
}

func TestRowsKeepTheirOrderAndNoWatermarkOvertakesThem(t *testing.T) {
	r, random := newRig(t, 1<<20, Stream{}, Stream{}, netted()), rand.New(rand.NewPCG(1, 1))
	var sent [2][]int64
	for at := int64(1); at <= 3000; at++ {
		stream := random.IntN(2)
		sent[stream] = append(sent[stream], at)
		r.add(event{stream: stream, k: at}, event{stream: random.IntN(2), mark: at})
	}
	events, frames := r.drain()
	require.Less(t, frames, 30)
	mark := int64(0)
	for _, e := range events {
		if mark = max(mark, e.mark); e.mark == 0 {
			require.Greater(t, e.k, mark, "not even that of another stream")
			require.Equal(t, sent[e.stream][0], e.k)
			sent[e.stream] = sent[e.stream][1:]
		}
	}
	require.Empty(t, slices.Concat(sent[:]...))
	require.EqualValues(t, 3000, mark)
}

func TestOnlyThePeakIsKeptOfTheWatermarksBeforeTheEnd(t *testing.T) {
	for peaks, want := range map[bool][]event{false: {{mark: progress.End}}, true: {{mark: 3}, {mark: progress.End}}} {
		r := newRig(t, 0, Stream{Peaks: peaks})
		for _, mark := range []progress.Time{1, 2, 3, progress.End} {
			r.add(event{mark: mark})
		}
		events, _ := r.drain()
		require.Equal(t, want, events)
	}
}

// update changes the rows of some keys, which all start at 0.
func (r *rig) update(table []int64, keys ...int) {
	var events []event
	for _, k := range keys {
		table[k]++
		events = append(events, event{k: int64(k), v: table[k] - 1, deleted: true}, event{k: int64(k), v: table[k]})
	}
	r.add(events...)
}

func TestADeletionComesBeforeTheRowThatReplacesIt(t *testing.T) {
	for _, key := range [][]int{nil, {0}} {
		r, table, random := newRig(t, 64<<10, netted(key...)), make([]int64, 20), rand.New(rand.NewPCG(2, 2))
		for range 2000 {
			r.update(table, random.IntN(20), random.IntN(20))
			require.False(t, r.Full(), "what merges does not fill it")
		}
		events, _ := r.drain()
		require.Len(t, events, 2*len(table), "and the end of the stream is not among them")
		for k, v := range table {
			gone, came := slices.Index(events, event{k: int64(k), deleted: true}), slices.Index(events, event{k: int64(k), v: v})
			require.True(t, 0 <= gone && gone < came && (key == nil || came == gone+1), "key %d: %d, %d", k, gone, came)
		}
	}
}

func TestWhatDoesNotMergeFillsIt(t *testing.T) {
	for name, stream := range map[string]Stream{"rows": {}, "changes": netted()} {
		r, rows := newRig(t, 32<<10, stream), int64(0)
		for ; !r.Full(); rows++ {
			r.add(event{k: rows})
			require.Less(t, rows, int64(32<<10/16), name)
		}
		events, _ := r.drain()
		require.Len(t, events, int(rows))
	}
}

func TestSavesCostWhatWasAddedAndRestoreIt(t *testing.T) {
	r, random := newRig(t, 1<<20, netted(0)), rand.New(rand.NewPCG(3, 3))
	table, written := make([]int64, 500), 0
	var saved [][]byte
	for i := range 2000 {
		r.update(table, random.IntN(len(table)))
		var w codec.Writer
		all := i%700 == 0
		if r.Save(&w, all); all {
			saved = nil
		}
		saved, written = slices.Insert(saved, 0, w.Buf), written+len(w.Buf)
		if i%333 == 332 {
			twin, restored := newRig(t, 1<<20, netted(0)), newRig(t, 1<<20, netted(0))
			twin.pieces = r.pieces
			require.NoError(t, restored.Load(saved))
			require.Equal(t, r.Bytes(), restored.Bytes())
			want, _ := twin.drain()
			got, _ := restored.drain()
			require.Equal(t, want, got, fmt.Sprint("after ", i))
		}
	}
	require.Less(t, written/2000, 200, "bytes for each save, of a backlog of %d", r.Bytes())

	r.drain()
	var w codec.Writer
	r.Save(&w, false)
	restored := newRig(t, 1<<20, netted(0))
	require.NoError(t, restored.Load(slices.Insert(saved, 0, w.Buf)))
	require.True(t, restored.Empty())
	require.ErrorIs(t, restored.Load([][]byte{{1, 2, 9}}), codec.ErrMalformed)
}
