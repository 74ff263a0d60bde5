package operator_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/rowtype"
	"github.com/headwater/headwater/internal/typed"
	"github.com/headwater/headwater/internal/usercode"
)

func rowOf[T any]() *rowtype.Type[T] {
	t, err := rowtype.Row[T]()
	if err != nil {
		panic(err)
	}
	return t
}

// tray keeps all that leaves an operator.
type tray struct {
	rows            []string // As in "a b @record", with a minus before a deleted one.
	batches         []int
	discarded, whys []string
}

func cellsOf(b *batch.Batch, row int) string {
	var cells []string
	for _, v := range b.Row(row) {
		switch {
		case v.Null:
			cells = append(cells, "NULL")
		case v.Type.Kind == batch.String:
			cells = append(cells, v.Text)
		case v.Type.Kind == batch.Double:
			cells = append(cells, fmt.Sprint(v.Float))
		default:
			cells = append(cells, fmt.Sprint(v.Int))
		}
	}
	if b.Origin != nil {
		cells = append(cells, fmt.Sprint("@", b.Records[row]))
	}
	if len(b.Deleted) > 0 && b.Deleted[row] {
		cells = slices.Insert(cells, 0, "-")
	}
	return strings.Join(cells, " ")
}

func (tr *tray) Rows(b *batch.Batch) error {
	if b.Len == 0 || slices.ContainsFunc(b.Columns, func(c *batch.Column) bool { return c.Len() != b.Len }) {
		return errors.New("a batch is empty or ragged")
	}
	for row := range b.Len {
		tr.rows = append(tr.rows, cellsOf(b, row))
	}
	tr.batches = append(tr.batches, b.Len)
	return nil
}

func (*tray) Advance(progress.Time) error { return nil }

func (tr *tray) Reject(b *batch.Batch, _ batch.Schema, row int, reason string) error {
	tr.discarded, tr.whys = append(tr.discarded, cellsOf(b, row)), append(tr.whys, reason)
	return nil
}

func (tr *tray) Late(b *batch.Batch, schema batch.Schema, row int, reason string) error {
	return tr.Reject(b, schema, row, "late: "+reason)
}

func (tr *tray) context(name string, in, out batch.Schema, next operator.Operator) operator.Context {
	return operator.Context{
		Node: &graph.Node{Name: name, Inputs: []*graph.Node{{Schema: in}}, Schema: out},
		Env:  expr.Env{Zone: time.UTC, Site: "lyon", Region: "eu"}, Discards: tr, Budget: &operator.Budget{Limit: 1 << 30}, Next: next,
	}
}

// numbered is the columns of the rows that these tests give to code: a number, and a text to carry.
var numbered = batch.Schema{{Name: "value", Type: batch.Of(batch.BigInt)}, {Name: "note", Type: batch.Of(batch.String)}}

// newFunc returns an operator that reads the number and carries both columns, or only the note.
func (tr *tray) newFunc(made batch.Schema, code usercode.NewMapper, spread graph.Spread, next operator.Operator) operator.Operator {
	op := &graph.Func{Reads: []int{0}, Carry: []int{1}, Spread: spread, New: code}
	out := slices.Concat(made, numbered[1:])
	if made == nil {
		op.Carry, out = []int{0, 1}, numbered
	}
	return operator.NewFunc(tr.context("f", numbered, out, next), op)
}

// numbers has NULL for a negative value.
func numbers(values ...int) *batch.Batch {
	b := batch.New(numbered)
	for _, v := range values {
		b.AppendRow(batch.Value{Int: int64(v), Null: v < 0}, batch.Value{Text: fmt.Sprint("n", v)})
	}
	return b
}

type copyOf struct {
	Text  string
	Index uint32
	At    *time.Time
}

// copies makes v%5 rows of v, or a great many, and fails on some values once it has made them.
func copies(v int, emit func(copyOf)) error {
	for i := range copiesOf(v) {
		c := copyOf{Text: fmt.Sprint("c", v), Index: uint32(i)}
		if v%17 == 3 && i == 0 {
			c.At = new(time.Date(20000, 1, 1, 0, 0, 0, 0, time.UTC))
		}
		emit(c)
	}
	if v%13 == 4 {
		panic("thirteen")
	}
	if v%11 == 2 {
		return errors.New("eleven")
	}
	return nil
}

func copiesOf(v int) int {
	if v == 100 {
		return 9000
	}
	return v % 5
}

func drawSpread(t *rapid.T) graph.Spread {
	return graph.Spread{
		Instances: rapid.IntRange(0, 4).Draw(t, "instances"), Fields: []int{0},
		Grouping: rapid.SampledFrom([]graph.Grouping{graph.Shuffle, graph.Fields, graph.Custom}).Draw(t, "grouping"),
		Route:    typed.Route(rowOf[int](), func(v, n int) int { return v / 7 % n }),
	}
}

func TestAFilterAndAFlatMapMatchPlainLoops(t *testing.T) {
	flatMap := typed.Transform(rowOf[int](), rowOf[copyOf](), func(usercode.Instance) (func(int, func(copyOf)) error, error) { return copies, nil })
	filter := typed.Filter(rowOf[int](), func(v int) bool { return 100/(v-9) != 0 && v%3 != 0 })
	rapid.Check(t, func(t *rapid.T) {
		got, want := &tray{}, &tray{}
		first := got.newFunc(nil, filter, drawSpread(t), got.newFunc(rowOf[copyOf]().Schema(), flatMap, drawSpread(t), got))
		for range rapid.IntRange(1, 3).Draw(t, "batches") {
			values := rapid.SliceOfN(rapid.IntRange(-1, 99), 1, 40).Draw(t, "values")
			if rapid.IntRange(0, 40).Draw(t, "bursts") == 20 {
				values = slices.Concat([]int{100, 1, 100}, values, []int{100, 100, 100, 1})
			}
			b, marked := numbers(values...), rapid.Bool().Draw(t, "marked")
			for row := range values {
				if marked {
					b.Origin, b.Records, b.Deleted = &batch.Origin{}, append(b.Records, uint32(2*row)), append(b.Deleted, row%3 == 0)
				}
			}
			require.NoError(t, first.Rows(b))
			for row, v := range values {
				whole := cellsOf(b, row)
				switch {
				case v >= 0 && v != 9 && v%3 == 0:
				case v < 0 || v == 9 || v%13 == 4 || v%11 == 2 || v%17 == 3 && copiesOf(v) > 0:
					want.discarded = append(want.discarded, whole)
				default:
					for i := range copiesOf(v) {
						want.rows = append(want.rows, strings.Replace(whole, fmt.Sprint(v, " "), fmt.Sprintf("c%d %d NULL ", v, i), 1))
					}
				}
			}
		}
		require.Equal(t, want.rows, got.rows)
		require.ElementsMatch(t, want.discarded, got.discarded)
	})
}

func transformTo[U any](f func(int, func(U)) error) usercode.NewMapper {
	return typed.Transform(rowOf[int](), rowOf[U](), func(usercode.Instance) (func(int, func(U)) error, error) { return f, nil })
}

func TestEachFailureOfARowSaysWhy(t *testing.T) {
	out := &tray{}
	route := typed.Route(rowOf[int](), func(v, _ int) int { return []int{0, 1, 0, 1, 0, 2}[v] })
	f := out.newFunc(rowOf[copyOf]().Schema(), transformTo(copies), graph.Spread{Instances: 2, Grouping: graph.Custom, Route: route}, out)
	require.NoError(t, f.Rows(numbers(-1, 1, 2, 3, 4, 5, 6)))
	require.Equal(t, []string{"c1 0 NULL n1"}, out.rows)
	require.Len(t, out.whys, 6)
	for i, want := range []string{
		`^column "value" is NULL`,
		`^operator "f": eleven$`,
		`^operator "f" made a row that does not fit: column "at"`,
		`^operator "f" panicked: thirteen\n\S+operator_test.copies\n\t.+func_test.go:\d+$`,
		`^the grouping of operator "f" chose instance 2; it must return 0 to 1$`,
		`^the grouping of operator "f" panicked: runtime error: index out of range`,
	} {
		require.Regexp(t, want, out.whys[i])
	}
}

func TestAMapGoesOnAfterAPanic(t *testing.T) {
	out := &tray{}
	f := out.newFunc(numbered[:1], typed.Map(rowOf[int](), rowOf[int](), func(v int) int { return 12 / v }), graph.Spread{}, out)
	require.NoError(t, f.Rows(numbers(1, 2, 3)))
	require.NoError(t, f.Rows(numbers(0, 4, 0, 0, 6, 0)))
	require.Equal(t, []string{"12 n1", "6 n2", "4 n3", "3 n4", "2 n6"}, out.rows)
	require.Equal(t, slices.Repeat([]string{"0 n0"}, 4), out.discarded)
}

func TestCodeMayReuseWhatItHasEmitted(t *testing.T) {
	out, buffer := &tray{}, []int{0}
	f := out.newFunc(rowOf[[]int]().Schema(), transformTo(func(v int, emit func([]int)) error {
		for buffer[0] = 0; buffer[0] < v; buffer[0]++ {
			emit(buffer)
		}
		return nil
	}), graph.Spread{}, out)
	require.NoError(t, f.Rows(numbers(3)))
	require.Equal(t, []string{"[0] n3", "[1] n3", "[2] n3"}, out.rows)
}

// lengths keeps only the length of each batch.
type lengths struct{ tray }

func (l *lengths) Rows(b *batch.Batch) error {
	l.batches = append(l.batches, b.Len)
	return nil
}

func TestWhatCodeMakesLeavesInBoundedBatches(t *testing.T) {
	for _, instances := range []int{1, 3} {
		out := &lengths{}
		f := out.newFunc(numbered[:1], transformTo(func(v int, emit func(int)) error {
			for i := range v {
				emit(i)
			}
			return nil
		}), graph.Spread{Instances: instances}, out)
		require.NoError(t, f.Rows(numbers(slices.Repeat([]int{1000, 10, 300}, 400)...)))
		total := 0
		for _, n := range out.batches {
			require.Less(t, n, (instances+1)*18_000)
			total += n
		}
		require.Equal(t, 400*1310, total)
	}
	out, large := &lengths{}, strings.Repeat("x", 1<<20)
	f := out.newFunc(numbered[1:], typed.Map(rowOf[int](), rowOf[string](), func(int) string { return large }), graph.Spread{}, out)
	require.NoError(t, f.Rows(numbers(make([]int, 40)...)))
	require.Equal(t, slices.Repeat([]int{4}, 10), out.batches)
}

func TestARowOfWhichTooMuchIsMadeIsRejected(t *testing.T) {
	out, texts := &tray{}, []string{"", strings.Repeat("x", 64<<10)}
	f := out.newFunc(numbered[1:], transformTo(func(v int, emit func(string)) error {
		for v < len(texts) {
			emit(texts[v])
		}
		emit("once")
		return nil
	}), graph.Spread{}, out)
	require.NoError(t, f.Rows(numbers(2, 0, 3, 1, 4)))
	require.Equal(t, []string{"once n2", "once n3", "once n4"}, out.rows)
	require.Len(t, out.whys, 2)
	require.Contains(t, out.whys[0], "more than 1048576 rows")
	require.Contains(t, out.whys[1], "more than 64 MiB")
}

func TestGroupingsChooseTheInstance(t *testing.T) {
	takers := func(spread graph.Spread, batches ...*batch.Batch) string {
		out := &tray{}
		spread.Instances = 3
		f := out.newFunc(numbered[1:], typed.Transform(rowOf[int](), rowOf[string](), func(i usercode.Instance) (func(int, func(string)) error, error) {
			require.Equal(t, usercode.Instance{Operator: "f", Site: "lyon", Region: "eu", Index: i.Index, Count: 3}, i)
			return func(_ int, emit func(string)) error {
				emit(fmt.Sprint(i.Index))
				return nil
			}, nil
		}), spread, out)
		for _, b := range batches {
			require.NoError(t, f.Rows(b))
		}
		var indexes []byte
		for _, row := range out.rows {
			indexes = append(indexes, row[0])
		}
		return string(indexes)
	}
	require.Equal(t, "0120120", takers(graph.Spread{}, numbers(5), numbers(5), numbers(5, 5, 5, 5, 5)))
	require.Equal(t, "11011101", takers(graph.Spread{Grouping: graph.Fields, Fields: []int{0}}, numbers(1, 2, 3, 4), numbers(1, 2, 3, 4)))
	route := typed.Route(rowOf[int](), func(v, n int) int { return v % n })
	require.Equal(t, "2201", takers(graph.Spread{Grouping: graph.Custom, Route: route}, numbers(2, 5, 3, 7)))
}

func TestASetUpThatFailsFailsTheTask(t *testing.T) {
	start := func(open func() error) error {
		out := &tray{}
		f := out.newFunc(numbered[:1], typed.Transform(rowOf[int](), rowOf[int](), func(usercode.Instance) (func(int, func(int)) error, error) {
			return nil, open()
		}), graph.Spread{}, out)
		require.NoError(t, f.Advance(1), "no set-up before the first row")
		return f.Rows(numbers(1))
	}
	require.EqualError(t, start(func() error { return errors.New("no model") }), `operator "f" cannot start: no model`)
	require.ErrorContains(t, start(func() error { return nil }), "neither a function nor an error")
	require.ErrorAs(t, start(func() error { panic("no") }), new(*usercode.Panic))
	require.ErrorContains(t, new(tray).newFunc(nil, nil, graph.Spread{}, nil).Rows(numbers(1)), "only its own program can run")
}
