package codec_test

import (
	"encoding/hex"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/codec/codectest"
	"github.com/headwater/headwater/internal/testing/seed"
)

func TestMain(m *testing.M) {
	seed.Fix()
	os.Exit(m.Run())
}

func encode(b *batch.Batch) []byte {
	var w codec.Writer
	w.Batch(b)
	return w.Buf
}

func column(kind batch.Kind, values ...batch.Value) *batch.Batch {
	b := batch.New(codectest.Schema(kind))
	for _, v := range values {
		b.AppendRow(v)
	}
	return b
}

func TestScalars(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		u, i, flag, text := rapid.Uint64().Draw(t, "u"), rapid.Int64().Draw(t, "i"), rapid.Bool().Draw(t, "flag"), rapid.String().Draw(t, "text")
		var w codec.Writer
		w.Uint(u)
		w.Int(i)
		w.Bool(flag)
		w.String(text)
		w.Bytes([]byte(text))
		read := func(r *codec.Reader) []any { return []any{r.Uint(), r.Int(), r.Bool(), string(r.Bytes()), r.String()} }

		r := codec.NewReader(w.Buf)
		require.Equal(t, []any{u, i, flag, text, text}, read(r))
		require.NoError(t, r.Err())
		require.Zero(t, r.Len())

		r = codec.NewReader(w.Buf[:rapid.IntRange(0, len(w.Buf)-1).Draw(t, "cut")])
		read(r)
		first := r.Err()
		require.ErrorIs(t, first, codec.ErrMalformed)
		require.Equal(t, []any{uint64(0), int64(0), false, "", ""}, read(r))
		require.Same(t, first, r.Err())
	})
}

func TestSectionsAreReadAsBytes(t *testing.T) {
	var w codec.Writer
	sizes := []int{0, 1, 127, 128, 1 << 14, 1<<21 + 1}
	for _, size := range sizes {
		w.Section(func() { w.Buf = append(w.Buf, make([]byte, size)...) })
	}
	r := codec.NewReader(w.Buf)
	for _, size := range sizes {
		require.Equal(t, size, len(r.Bytes()))
	}
	require.NoError(t, r.Err())
	require.Zero(t, r.Len())
}

func TestNumbersOfEveryWidth(t *testing.T) {
	for width := range 64 {
		ints, floats := column(batch.BigInt), column(batch.Double)
		for shift := range width + 1 {
			for _, v := range []int64{0, 1<<shift - 1, 0, 1 << shift} {
				ints.AppendRow(batch.Value{Int: v})
			}
			floats.AppendRow(batch.Value{Float: math.Float64frombits(1 << (63 - shift))})
		}
		for _, b := range []*batch.Batch{ints, floats} {
			got := emptied(b)
			codec.NewReader(encode(b)).Batch(got)
			require.Equal(t, codectest.Rows(b), codectest.Rows(got))
		}
	}
}

func TestRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		schema := codectest.DrawSchema(t, 0, 4)
		got := batch.New(schema)
		for range 2 { // The second batch finds the first one's memory.
			b := codectest.DrawBatch(t, schema, rapid.SampledFrom([]int{100, 1025, 1, 2, 5, 0, 1024, 2100}).Draw(t, "len"))
			if b.Len > 0 && rapid.Bool().Draw(t, "deletions") {
				b.Deleted = make([]bool, b.Len)
				b.Deleted[rapid.IntRange(0, b.Len-1).Draw(t, "deleted")] = true
			}
			data := encode(b)
			r := codec.NewReader(data[:rapid.IntRange(0, len(data)-1).Draw(t, "cut")])
			r.Batch(got)
			require.ErrorIs(t, r.Err(), codec.ErrMalformed)
			require.Zero(t, got.Len+got.Size())

			r = codec.NewReader(data)
			r.Limit(b.Size() + b.Len)
			r.Batch(got)
			require.NoError(t, r.Err())
			require.Zero(t, r.Len())
			require.Equal(t, codectest.Rows(b), codectest.Rows(got))
			requireSound(t, got)
		}
	})
}

// requireSound checks the invariants of a batch, on which every operator relies.
func requireSound(t require.TestingT, b *batch.Batch) {
	require.Contains(t, []int{0, b.Len}, len(b.Deleted))
	for _, col := range b.Columns {
		require.Equal(t, b.Len, col.Len())
		require.LessOrEqual(t, len(col.Nulls), b.Len)
		require.True(t, slices.IsSorted(col.Ends))
		if least, greatest := col.Type.Kind.Range(); len(col.Ints) > 0 {
			require.True(t, least <= slices.Min(col.Ints) && slices.Max(col.Ints) <= greatest)
		}
		for row, null := range col.Nulls {
			if v := col.Value(row); null && v != (batch.Value{Type: col.Type, Null: true}) {
				require.Fail(t, "a NULL holds a value", "row %d: %v", row, v)
			}
		}
	}
}

// golden has a case for each encoding. Changing one of them means a new codec.Version, and new
// versions of the frame and the checkpoint.
var golden = []struct {
	name string
	rows *batch.Batch
	hex  string
}{
	{"constant", column(batch.Int, []batch.Value{{Int: 7}, {Int: 7}, {Int: 7}}...), "0301000400000e"},
	{"stride", column(batch.BigInt, []batch.Value{{Int: 5}, {Int: 3}, {Int: 1}}...), "0301000500010a03"},
	{"offsets", column(batch.SmallInt, []batch.Value{{Int: 35}, {Int: 5}, {Int: 15}}...), "0301000300020a0a030001"},
	{"deltas", column(batch.Timestamp, []batch.Value{{Int: 30}, {Int: 20}, {Int: 20}, {Int: 0}}...), "0401000800033c0a010003"},
	{"nulls", column(batch.Bool, []batch.Value{{Int: 1}, {Null: true}, {Int: 1}}...), "0301000102020002"},
	{"only nulls", column(batch.String, []batch.Value{{Null: true}, {Null: true}}...), "0201000701"},
	{"decimals", column(batch.Double, []batch.Value{{Float: 0.1}, {Float: 0.30000000000000004}, {Float: 0.5}}...), "030100060001010204010102"},
	{"transposed", column(batch.Double, []batch.Value{{Float: math.Pi}, {Float: math.Inf(1)}}...), "02010006001318002d0044005400fb00210009f0407f"},
	{"strings", column(batch.String, []batch.Value{{Text: "ab"}, {Text: "cd"}}...), "020100070000000461626364"},
	{"dictionary", column(batch.String, []batch.Value{{Text: "a"}, {Text: "b"}, {Text: "a"}, {Text: "a"}}...), "0401000700020002616202000100010000"},
	{"deletions", &batch.Batch{Len: 2, Deleted: []bool{false, true}}, "02000202"},
}

func emptied(b *batch.Batch) *batch.Batch {
	empty := &batch.Batch{}
	for _, col := range b.Columns {
		empty.Columns = append(empty.Columns, batch.NewColumn(col.Type))
	}
	return empty
}

func TestVersion1(t *testing.T) {
	require.Equal(t, 1, codec.Version)
	for _, c := range golden {
		t.Run(c.name, func(t *testing.T) {
			data := encode(c.rows)
			require.Equal(t, c.hex, hex.EncodeToString(data))
			got := emptied(c.rows)
			codec.NewReader(data).Batch(got)
			require.Equal(t, codectest.Rows(c.rows), codectest.Rows(got))
		})
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		kind      batch.Kind
		hex, want string
	}{
		{batch.Int, "0102", "a batch has 2 columns where 1 are expected"},
		{batch.Double, "0101000400000e", "at byte 4: column 1 is INT where DOUBLE is expected"},
		{batch.Int, "ffffffff07010004", "2 bytes cannot hold 2147483647 rows"},
		{batch.TinyInt, "0101000200008002", "128 is outside the range -128 to 127"},
		{batch.Int, "010100040009", "the form of a block of integers is 9"},
		{batch.String, "01010007000000feffffff0f", "2147483647 bytes should follow, but only 0 do"},
		{batch.String, "0101000700010002610002", "1 is outside the range 0 to 0"},
		{batch.Double, "0101000600000000010102", "a patch lies beyond its block"},
		{batch.Int, "80080100040000000e", "the rows would take 8192 bytes more, and their limit leaves 976"},
	} {
		data, err := hex.DecodeString(c.hex)
		require.NoError(t, err)
		r := codec.NewReader(data)
		r.Limit(2000)
		r.Batch(column(c.kind))
		require.ErrorContains(t, r.Err(), c.want)
	}
}

func FuzzReader(f *testing.F) {
	for _, c := range golden {
		f.Add(encode(c.rows))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for kind := batch.Null; kind.Valid(); kind++ {
			first, second := column(kind), column(kind)
			r := codec.NewReader(data)
			r.Limit(1 << 16)
			r.Batch(first)
			requireSound(t, first)
			codec.NewReader(encode(first)).Batch(second)
			require.Equal(t, codectest.Rows(first), codectest.Rows(second))
		}
	})
}

type sample struct {
	name  string
	kind  batch.Kind
	bytes float64 // The most that a value may take, on average.
	value func(rng *rand.Rand, row int64) batch.Value
}

var samples = []sample{
	{"pane ends", batch.Timestamp, 0.02, func(_ *rand.Rand, row int64) batch.Value { return batch.Value{Int: 1e15 + row*60e6} }},
	{"event times", batch.Timestamp, 1.02, func(rng *rand.Rand, row int64) batch.Value {
		return batch.Value{Int: 1e15 + 1000*(20*row+rng.Int64N(30))}
	}},
	{"counts", batch.BigInt, 1.01, func(rng *rand.Rand, _ int64) batch.Value { return batch.Value{Int: rng.Int64N(100)} }},
	{"zeros", batch.Double, 0.01, func(*rand.Rand, int64) batch.Value { return batch.Value{} }},
	{"decimals", batch.Double, 2, func(rng *rand.Rand, _ int64) batch.Value { return batch.Value{Float: float64(rng.IntN(9000)) / 100} }},
	{"decimals with gaps", batch.Double, 2.3, func(rng *rand.Rand, row int64) batch.Value {
		if row%100 == 0 {
			return batch.Value{Float: math.NaN()}
		}
		return batch.Value{Float: float64(rng.IntN(9000)) / 100, Null: row%37 == 0}
	}},
	{"sums of decimals", batch.Double, 2.6, func(rng *rand.Rand, _ int64) batch.Value {
		return batch.Value{Float: float64(rng.IntN(900))/10 + float64(rng.IntN(900))/10}
	}},
	{"rounding errors", batch.Double, 3.01, func(rng *rand.Rand, _ int64) batch.Value {
		return batch.Value{Float: math.Ldexp(float64(rng.IntN(512)-256), -80)}
	}},
	{"noise", batch.Double, 8.01, func(rng *rand.Rand, _ int64) batch.Value { return batch.Value{Float: rng.NormFloat64()} }},
	{"few strings", batch.String, 1.1, func(rng *rand.Rand, _ int64) batch.Value {
		return batch.Value{Text: "kind-" + strconv.Itoa(rng.IntN(8))}
	}},
	{"many strings", batch.String, 12.01, func(rng *rand.Rand, _ int64) batch.Value {
		return batch.Value{Text: "device-" + strconv.Itoa(10000+rng.IntN(10000))}
	}},
}

func (s sample) batch() *batch.Batch {
	rng, b := rand.New(rand.NewPCG(1, 2)), column(s.kind)
	for row := range int64(1 << 14) {
		b.AppendRow(s.value(rng, row))
	}
	return b
}

func TestSizes(t *testing.T) {
	for _, s := range samples {
		b := s.batch()
		require.LessOrEqual(t, float64(len(encode(b)))/float64(b.Len), s.bytes, s.name)
	}
}

func BenchmarkBatch(b *testing.B) {
	for _, s := range samples {
		in, out := s.batch(), column(s.kind)
		w := codec.Writer{Buf: encode(in)}
		run := func(name string, step func()) {
			b.Run(s.name+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					step()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(in.Len), "ns/value")
			})
		}
		run("write", func() { w.Buf = w.Buf[:0]; w.Batch(in) })
		run("read", func() { codec.NewReader(w.Buf).Batch(out) })
	}
}
