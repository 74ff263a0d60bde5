package frame

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/codec/codectest"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/testing/seed"
)

func TestMain(m *testing.M) {
	seed.Fix()
	os.Exit(m.Run())
}

var header = Header{
	Fingerprint: 0x1122334455667788, Task: 3, Incarnation: 2, Sequence: 300, Previous: 0xaabbccdd,
	Arrived: 1_767_225_600_000_000, From: progress.Start, Until: progress.End,
}

// transcript lists each stream's rows and then its watermark.
type transcript map[int][]string

func (tr transcript) rows(stream int, b *batch.Batch) error {
	for row, text := range codectest.Rows(b) {
		if o := b.Origin; o != nil {
			record := b.Records[row]
			text += fmt.Sprintf("from %s%s:%d", o.Site, o.Split, o.FirstLine+int64(o.Records[record].Line))
			if len(o.Marks) > 0 && o.Marks[record] != progress.Start {
				text += fmt.Sprint(" behind ", o.Marks[record])
			}
		}
		tr[stream] = append(tr[stream], text)
	}
	return nil
}

func (tr transcript) advance(stream int, to progress.Time) error {
	tr[stream] = append(tr[stream], fmt.Sprint("watermark ", to))
	return nil
}

func build(t require.TestingT, b *Builder) []byte {
	data, err := b.Build(header)
	require.NoError(t, err)
	return data
}

func decode(streams []Stream, data []byte) (transcript, error) {
	got := transcript{}
	_, err := NewDecoder(streams, header.Fingerprint).Decode(data, got.rows, got.advance)
	return got, err
}

// seal makes a frame with a good checksum of any body.
func seal(p packing, body []byte) []byte {
	data := append(appendHeader(nil, header, p), body...)
	return binary.LittleEndian.AppendUint32(data, checksum(data))
}

func drawRows(t *rapid.T, schema batch.Schema) *batch.Batch {
	b := codectest.DrawBatch(t, schema, rapid.SampledFrom([]int{3, 1, 0, 60}).Draw(t, "len"))
	if rapid.Bool().Draw(t, "deletions") {
		b.Deleted = rapid.SliceOfN(rapid.Bool(), b.Len, b.Len).Draw(t, "deleted")
	}
	split := rapid.SampledFrom([]string{"a.csv", "b.csv", "", "none"}).Draw(t, "split")
	if split == "none" {
		return b
	}
	const records = 4
	b.Origin = &batch.Origin{Split: split, FirstLine: rapid.SampledFrom([]int64{1, 100, 1 << 32, 1 << 40}).Draw(t, "first")}
	b.Origin.Site = rapid.SampledFrom([]string{"", "", "lyon", "pune"}).Draw(t, "site")
	for range records {
		b.Origin.Records = append(b.Origin.Records, batch.Record{Line: rapid.Uint32().Draw(t, "line")})
	}
	if rapid.Bool().Draw(t, "late") {
		b.Origin.Marks = rapid.SliceOfN(rapid.SampledFrom([]int64{progress.Start, 0, -5, 1e15}), records, records).Draw(t, "marks")
	}
	b.Records = rapid.SliceOfN(rapid.Uint32Range(0, records-1), b.Len, b.Len).Draw(t, "records")
	return b
}

func TestRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		streams := make([]Stream, rapid.IntRange(1, 3).Draw(t, "streams"))
		for i := range streams {
			streams[i] = Stream{codectest.DrawSchema(t, 0, 3), rapid.Bool().Draw(t, "origins")}
		}
		h := Header{
			rapid.Uint64().Draw(t, "fingerprint"), rapid.Uint32().Draw(t, "task"), math.MaxUint64, 0, rapid.Uint32().Draw(t, "previous"),
			rapid.Int64().Draw(t, "arrived"), rapid.Int64().Draw(t, "from"), rapid.Int64().Draw(t, "until"),
		}
		b, d := NewBuilder(streams), NewDecoder(streams, h.Fingerprint)
		watermarks := slices.Repeat([]progress.Time{progress.Start}, len(streams))
		for range 3 {
			want, got, sent := transcript{}, transcript{}, slices.Clone(watermarks)
			for _, stream := range rapid.SliceOfN(rapid.IntRange(0, len(streams)-1), 0, 8).Draw(t, "steps") {
				if rapid.IntRange(0, 3).Draw(t, "step") == 3 {
					to := rapid.SampledFrom([]progress.Time{-1, 5, 9, progress.Start, progress.End}).Draw(t, "to")
					b.Advance(stream, to)
					watermarks[stream] = max(watermarks[stream], to)
					continue
				}
				rows := drawRows(t, streams[stream].Schema)
				if b.Add(stream, rows); !streams[stream].Origins {
					rows.Origin = nil
				}
				require.NoError(t, want.rows(stream, rows))
			}
			for stream, to := range watermarks {
				if to > sent[stream] {
					require.NoError(t, want.advance(stream, to))
				}
			}
			require.Equal(t, len(want) == 0, b.Empty())
			data, err := b.Build(h)
			require.NoError(t, err)
			require.True(t, b.Empty() && b.Size() == 0)

			peeked, err := ReadHeader(data)
			require.NoError(t, err)
			decoded, err := d.Decode(data, got.rows, got.advance)
			require.NoError(t, err)
			require.Equal(t, []Header{h, h}, []Header{peeked, decoded})
			require.Equal(t, want, got)
		}
	})
}

var exampleStreams = []Stream{{Schema: codectest.Schema(batch.Int), Origins: true}, {Schema: codectest.Schema(batch.String)}}

func reading(split string, line int64, marks ...int64) *batch.Batch {
	b := batch.New(exampleStreams[0].Schema)
	b.AppendRow(batch.Value{Int: 7})
	b.Origin, b.Records = &batch.Origin{Split: split, FirstLine: line, Records: []batch.Record{{}}, Marks: marks}, []uint32{0}
	return b
}

func note(text string) *batch.Batch {
	b := batch.New(exampleStreams[1].Schema)
	b.AppendRow(batch.Value{Text: text})
	return b
}

func example(t require.TestingT, text string) []byte {
	b := NewBuilder(exampleStreams)
	b.Add(0, reading("a", 10))
	b.Add(1, note(text))
	b.Add(0, reading("a", 12, 4))
	b.Advance(1, 5)
	return build(t, b)
}

// A change to these bytes needs a new Version. Only the reading of zstd is pinned, as a new release
// of the library may write other bytes.
func TestVersion1(t *testing.T) {
	require.Equal(t, []int{1, 1}, []int{Version, codec.Version})
	const stored = "01008877665544332211ddccbbaa0302ac02808082e288d2a30600000200010161020200050001140405020100080201000400000e010101000700000004686901010a4b3ce111"
	const packed = "01018877665544332211ddccbbaa0302ac02808082e288d2a306000028b52ffd000065010082820811c011007f8cc3fcffb2be74d3f33e75ce03e585400ceaf0374a3ee22b3a5b6ec0bb015416022b1d167e7c4f5e"
	require.Equal(t, stored, hex.EncodeToString(example(t, "hi")))
	for pinned, text := range map[string]string{stored: "hi", packed: strings.Repeat("hi", 100)} {
		data, err := hex.DecodeString(pinned)
		require.NoError(t, err)
		got, err := decode(exampleStreams, data)
		require.NoError(t, err)
		seven := codectest.Cell(batch.Value{Int: 7})
		require.Equal(t, transcript{
			0: {seven + "from a:10", seven + "from a:12 behind 4"},
			1: {codectest.Cell(batch.Value{Text: text}), "watermark 5"},
		}, got)
	}
}

func TestBatchesAreJoinedAndWatermarksComeLast(t *testing.T) {
	b := NewBuilder(exampleStreams)
	b.Advance(0, 5)
	for line, split := range []string{"a", "a", "b", "b", "b", "a"} {
		b.Add(0, reading(split, int64(line+1)))
		b.Add(1, note("x"))
	}
	var got []string
	_, err := NewDecoder(exampleStreams, header.Fingerprint).Decode(build(t, b), func(stream int, rows *batch.Batch) error {
		got = append(got, fmt.Sprint(rows.Len, " rows of ", stream))
		require.True(t, rows.Origin == nil || len(rows.Origin.Marks) == 0)
		return nil
	}, func(int, progress.Time) error {
		got = append(got, "watermark")
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, []string{"2 rows of 0", "6 rows of 1", "3 rows of 0", "1 rows of 0", "watermark"}, got)
}

func TestWatermarkAloneIsSmall(t *testing.T) {
	b := NewBuilder(exampleStreams)
	b.Advance(0, header.Arrived)
	require.LessOrEqual(t, len(build(t, b)), 46)
}

func TestDamageDeliversNothing(t *testing.T) {
	data := example(t, "hi")
	for i := range data {
		flipped := bytes.Clone(data)
		flipped[i] ^= 0x10
		for _, damaged := range [][]byte{flipped, data[:i]} {
			got, err := decode(exampleStreams, damaged)
			require.Empty(t, got)
			if len(damaged) > 0 && damaged[0] != Version {
				require.ErrorIs(t, err, ErrVersion)
			} else {
				require.ErrorIs(t, err, ErrChecksum)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	h, err := NewDecoder(exampleStreams, 9).Decode(example(t, "hi"), nil, nil)
	require.ErrorIs(t, err, ErrFingerprint)
	require.ErrorContains(t, err, "task 3 sent fingerprint 1122334455667788 where 0000000000000009 is expected")
	require.Equal(t, header, h)

	// A zstd frame that declares a gibibyte.
	bomb := []byte{0x28, 0xb5, 0x2f, 0xfd, 0xa0, 0, 0, 0, 0x40, 1, 0, 0}
	// Few bytes that stand for more empty strings than fit in MaxBytes.
	const blocks = 1 << 16
	flood := slices.Concat([]byte{1, 1}, binary.AppendUvarint(nil, blocks<<10+1), []byte{1}, make([]byte, 2*blocks))
	for want, data := range map[string][]byte{
		"its packing 7 is unknown":                  seal(7, nil),
		"decompressing it":                          seal(compressed, bomb),
		"their limit leaves 67108864":               seal(plain, flood),
		"it names stream 2, and there are only 2":   seal(plain, []byte{0, 1, 2, 0}),
		"the watermark of stream 0 is out of order": seal(plain, []byte{0, 2, 1, 0, 0, 0}),
		"1 bytes follow its end":                    seal(plain, []byte{0, 1, 0, 0, 0}),
		"a batch has no rows":                       seal(plain, []byte{1, 1, 0, 1, 7, 0}),
		"a batch has 2 rows and 1 origins":          seal(plain, []byte{1, 0, 1, 0, 1, 2, 0, 5, 1, 5, 1, 2, 1, 0, 4, 1, 0}),
	} {
		got, err := decode(exampleStreams, data)
		require.ErrorIs(t, err, ErrMalformed)
		require.ErrorContains(t, err, want)
		require.Empty(t, got)
	}
}

func TestCallbackErrorsStopDecoding(t *testing.T) {
	full, d := errors.New("full"), NewDecoder(exampleStreams, header.Fingerprint)
	_, err := d.Decode(example(t, "hi"), func(int, *batch.Batch) error { return full }, nil)
	require.Same(t, full, err)
	_, err = d.Decode(example(t, "hi"), transcript{}.rows, func(int, progress.Time) error { return full })
	require.Same(t, full, err)
}

func TestLargeRows(t *testing.T) {
	text := make([]byte, 17<<20)
	_, err := rand.NewChaCha8([32]byte{}).Read(text[:1<<18])
	require.NoError(t, err)
	b, rows := NewBuilder(exampleStreams), note(string(text))
	b.Add(1, rows)
	delivered := false
	_, err = NewDecoder(exampleStreams, header.Fingerprint).Decode(build(t, b), func(_ int, got *batch.Batch) error {
		delivered = bytes.Equal(text, got.Columns[0].Text(0))
		return nil
	}, nil)
	require.NoError(t, err)
	require.True(t, delivered)

	for b.Size() <= MaxBytes {
		b.Add(1, rows)
	}
	_, err = b.Build(header)
	require.ErrorIs(t, err, ErrTooLarge)
	require.ErrorContains(t, err, "the limit is 64 MiB")
	require.False(t, b.Empty())
}

// The checksum would stop nearly every mutation, so each body gets a good one.
func FuzzDecode(f *testing.F) {
	for _, text := range []string{"hi", strings.Repeat("hi", 100)} {
		_, p, body, err := open(example(f, text))
		require.NoError(f, err)
		f.Add(byte(p), body)
	}
	f.Fuzz(func(t *testing.T, p byte, body []byte) {
		_, err := ReadHeader(body)
		require.True(t, err == nil || errors.Is(err, ErrVersion) || errors.Is(err, ErrChecksum) || errors.Is(err, ErrMalformed))
		if _, err := decode(exampleStreams, seal(packing(p), body)); err != nil {
			require.ErrorIs(t, err, ErrMalformed)
		}
	})
}
