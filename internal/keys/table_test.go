package keys

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec/codectest"
	"github.com/headwater/headwater/internal/testing/seed"
)

func TestMain(m *testing.M) {
	seed.Fix()
	os.Exit(m.Run())
}

func TestAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		schema := codectest.DrawSchema(t, 0, 3)
		table, numbers, inOrder := NewTable(codectest.Types(schema)), map[string]uint32{}, []string{}
		for range rapid.IntRange(1, 6).Draw(t, "batches") {
			if rapid.IntRange(0, 3).Draw(t, "reset") == 3 {
				table.Reset()
				numbers, inOrder = map[string]uint32{}, []string{}
			}
			if rapid.Bool().Draw(t, "trim") {
				table.Trim()
			}
			b := codectest.DrawBatch(t, schema, rapid.SampledFrom([]int{300, 1, 70}).Draw(t, "len"))
			rows := rapid.SliceOf(rapid.Uint32Range(0, uint32(b.Len-1))).Draw(t, "rows")
			if rapid.Bool().Draw(t, "all") {
				rows = append(rows, batch.Sequence(nil, b.Len)...)
			}
			want := []uint32{99}
			for _, row := range rows {
				text := ""
				for _, v := range b.Row(int(row)) {
					text += codectest.Cell(codectest.Normal(v))
				}
				if _, ok := numbers[text]; !ok {
					numbers[text], inOrder = uint32(len(inOrder)), append(inOrder, text)
				}
				want = append(want, numbers[text])
			}
			require.Equal(t, want, table.Assign([]uint32{99}, b.Columns, rows))
			require.Equal(t, len(inOrder), table.Len())
			for _, col := range b.Columns {
				clear(col.Bytes) // The table must have its own copy.
			}
			out := batch.New(schema)
			out.Len = table.Len()
			table.AppendKeys(out.Columns, batch.Sequence(nil, out.Len))
			require.Equal(t, inOrder, codectest.Rows(out))
		}
	})
}

func TestEqualKeys(t *testing.T) {
	for _, c := range []struct {
		kind   batch.Kind
		values []batch.Value
		want   []uint32
	}{
		{batch.String, []batch.Value{{}, {Null: true}, {Text: "\x00"}, {}, {Null: true}}, []uint32{0, 1, 2, 0, 1}},
		{batch.BigInt, []batch.Value{{Null: true}, {}, {Int: -1}, {}}, []uint32{0, 1, 2, 1}},
		{batch.Double, []batch.Value{{Float: math.Copysign(0, -1)}, {}, {Float: math.NaN()}, {Float: -math.NaN()}, {Null: true}}, []uint32{0, 0, 1, 1, 2}},
	} {
		col := batch.NewColumn(batch.Of(c.kind))
		for _, v := range c.values {
			col.Append(v)
		}
		for columns := 1; columns <= 2; columns++ {
			table := NewTable(slices.Repeat([]batch.Type{col.Type}, columns))
			got := table.Assign(nil, slices.Repeat([]*batch.Column{col}, columns), batch.Sequence(nil, col.Len()))
			require.Equal(t, c.want, got, "%d of %s", columns, c.kind)
		}
	}
}

type shape struct {
	name   string
	kinds  []batch.Kind
	format string
}

var shapes = []shape{
	{"text", []batch.Kind{batch.String}, "dev-%08d"},
	{"long text", []batch.Kind{batch.String}, "123e4567-e89b-12d3-a456-%012d"},
	{"integer", []batch.Kind{batch.BigInt}, "%d"},
	{"pair", []batch.Kind{batch.String, batch.Int}, "d%07d"},
}

// batch returns the keys of this shape that have the given numbers.
func (s shape) batch(ids []uint32) (*batch.Batch, *Table) {
	schema := codectest.Schema(s.kinds...)
	b := batch.New(schema)
	for _, id := range ids {
		b.AppendRow(batch.Value{Int: int64(id), Text: fmt.Sprintf(s.format, id)}, batch.Value{Int: int64(id % 100)})
	}
	return b, NewTable(codectest.Types(schema))
}

// A large table uses touch, and has keys whose hashes agree in all 32 bits.
func TestManyKeys(t *testing.T) {
	rows := batch.Sequence(nil, 150_000)
	for _, s := range shapes {
		b, table := s.batch(rows)
		for range 2 {
			require.True(t, slices.Equal(rows, table.Assign(nil, b.Columns, rows)), s.name)
		}
		size := table.Size()
		require.Less(t, size, 40*len(rows)+b.Size()*5/4, s.name)
		require.Greater(t, size, b.Size(), s.name)

		for _, n := range []int{3, len(rows), 3} {
			table.Reset()
			require.True(t, slices.Equal(rows[:n], table.Assign(nil, b.Columns, rows[len(rows)-n:])), s.name)
			require.Equal(t, size, table.Size(), "the memory is kept and used again")
		}
		table.Trim()
		require.Less(t, table.Size(), 1000, s.name)
	}
}

func TestSmallTablesAreCheap(t *testing.T) {
	rows := batch.Sequence(nil, 2)
	for _, s := range shapes {
		b, table := s.batch(rows)
		groups := table.Assign(nil, b.Columns, rows)
		require.Less(t, table.Size(), 400, s.name)
		require.Zero(t, testing.AllocsPerRun(10, func() { table.Assign(groups[:0], b.Columns, rows) }), s.name)
	}
}

func BenchmarkAssign(b *testing.B) {
	const batchRows = 4096
	for _, s := range shapes {
		for _, distinct := range []int{10_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/%d", s.name, distinct), func(b *testing.B) {
				rng, ids := rand.New(rand.NewPCG(1, 2)), make([]uint32, max(2*distinct, 64*batchRows))
				for i := range ids {
					ids[i] = uint32(rng.IntN(distinct))
				}
				in, table := s.batch(ids)
				rows := batch.Sequence(nil, in.Len)
				groups, from := table.Assign(nil, in.Columns, rows), 0
				b.ReportAllocs()
				for b.Loop() {
					table.Assign(groups[:0], in.Columns, rows[from:from+batchRows])
					from = (from + batchRows) % (in.Len - batchRows)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*batchRows), "ns/row")
				b.ReportMetric(float64(table.Size())/float64(table.Len()), "B/key")
			})
		}
	}
}

func BenchmarkFill(b *testing.B) {
	for _, n := range []int{1, 10_000, 1_000_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			rows := batch.Sequence(nil, n)
			in, table := shapes[0].batch(rows)
			groups := make([]uint32, n)
			b.ReportAllocs()
			for b.Loop() {
				NewTable(table.types).Assign(groups[:0], in.Columns, rows)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(n), "ns/key")
		})
	}
}
