package operator_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/rowtype"
	"github.com/headwater/headwater/internal/typed"
	"github.com/headwater/headwater/internal/usercode"
)

// keyedRow is a row of the input of a Process. Its time is in microseconds.
type keyedRow struct {
	time        int64
	key         string
	side, value int64 // A negative value is NULL.
	split       string
	line        int64
}

var keyedSchema = slices.Concat(batch.Schema{
	{Name: "$time", Type: batch.Of(batch.Timestamp)}, {Name: "key", Type: batch.Of(batch.String)},
	{Name: "side", Type: batch.Of(batch.BigInt)},
	{Name: "a", Type: batch.Of(batch.BigInt)}, {Name: "b", Type: batch.Of(batch.BigInt)},
}, graph.OrderColumns)

func keyedBatch(rows ...keyedRow) *batch.Batch {
	b := batch.New(keyedSchema)
	for _, r := range rows {
		values := [2]batch.Value{{Null: true}, {Null: true}}
		values[r.side] = batch.Value{Int: r.value, Null: r.value < 0}
		b.AppendRow(batch.Value{Int: r.time}, batch.Value{Text: r.key}, batch.Value{Int: r.side}, values[0], values[1],
			batch.Value{Text: r.split + "\x00lyon\x00"}, batch.Value{Int: r.line}, batch.Value{})
	}
	return b
}

// processRig runs code that emits texts, and writes down what becomes of its rows.
type processRig struct {
	*operator.Process
	t      require.TestingT
	op     graph.Process
	result batch.Type // A STRING, or a TIMESTAMP, which is written down as its year.
	budget operator.Budget
	saves  [][]byte // Newest first.

	made, left []string // As "time text", and as "late split:line" or "rejected split:line" or "rejected key@time".
	reasons    []string
	mark       progress.Time
	largest    int // Batch.
}

func typeOf[T any](t require.TestingT) *rowtype.Type[T] {
	typ, err := rowtype.Row[T]()
	require.NoError(t, err)
	return typ
}

func newProcessRig(t require.TestingT, code usercode.NewProcessor, changes ...func(*graph.Process)) *processRig {
	r := &processRig{t: t, result: batch.Of(batch.String), budget: operator.Budget{Limit: 1 << 30}}
	r.op = graph.Process{Keys: []int{1}, Side: 2, Reads: [][]int{{3}, {4}}, Order: []int{5, 6, 7}, New: code}
	for _, change := range changes {
		change(&r.op)
	}
	r.restart()
	return r
}

func inArrivalOrder(op *graph.Process) { op.Order = nil }
func withoutTime(op *graph.Process)    { op.Time = -1 }
func withOneInput(op *graph.Process)   { op.Reads = op.Reads[:1] }

// handling returns code that takes the rows of both inputs alike.
func handling[S any](t require.TestingT, onRow func(*typed.Call[string, S, string], int64) error, onTimer func(*typed.Call[string, S, string]) error) usercode.NewProcessor {
	code, _, err := typed.Process(typeOf[string](t), typeOf[int64](t), typeOf[int64](t), typeOf[string](t), onRow, onRow, onTimer)
	require.NoError(t, err)
	return code
}

func (r *processRig) replace() {
	op, schema := r.op, batch.Schema{{Name: "value", Type: r.result}}
	if op.Time >= 0 {
		schema = slices.Concat(schema, keyedSchema[:1], graph.OrderColumns)
	}
	r.budget, r.mark = operator.Budget{Limit: r.budget.Limit}, progress.Start
	node := &graph.Node{Op: &op, Name: "watch", Inputs: []*graph.Node{{Schema: keyedSchema}}, Schema: schema}
	r.Process = operator.NewProcess(operator.Context{
		Node: node, Env: expr.Env{Zone: time.UTC, Site: "hub"}, Discards: processTap{r}, Budget: &r.budget, Next: processTap{r},
	}, &op)
}

// restart goes on from the saves.
func (r *processRig) restart() {
	r.replace()
	require.NoError(r.t, r.Load(r.saves))
}

// save returns the size of what it wrote.
func (r *processRig) save(all bool) int {
	var w codec.Writer
	if r.Save(&w, all || r.saves == nil); all {
		r.saves = nil
	}
	r.saves = slices.Insert(r.saves, 0, w.Buf)
	return len(w.Buf)
}

func (r *processRig) give(rows ...keyedRow) { require.NoError(r.t, r.Rows(keyedBatch(rows...))) }

func (r *processRig) reach(mark progress.Time) { require.NoError(r.t, r.Advance(mark)) }

type processTap struct{ *processRig }

func (p processTap) Rows(b *batch.Batch) error {
	p.largest = max(p.largest, b.Len)
	for row := range b.Len {
		value := b.Columns[0].Value(row)
		text := value.Text
		if value.Type.Kind == batch.Timestamp {
			text = fmt.Sprint(time.UnixMicro(value.Int).UTC().Year())
		}
		if len(b.Columns) > 1 {
			at, split, position := b.Columns[1].Ints[row], b.Columns[2].Text(row), b.Columns[3].Ints[row]
			if at < p.mark || string(split) != "\x00watch\x00hub" || position != int64(len(p.made)) {
				return fmt.Errorf("row %d came at the watermark %d as %v", len(p.made), p.mark, b.Row(row))
			}
			text = fmt.Sprint(at, " ", text)
		}
		p.made = append(p.made, text)
	}
	return nil
}

func (p processTap) Advance(to progress.Time) error {
	p.mark = to
	return nil
}

func (p processTap) Reject(b *batch.Batch, _ batch.Schema, row int, reason string) error {
	what := "row"
	if key := b.Columns[0]; key.Type.Kind == batch.String {
		what = string(key.Text(row))
		for _, times := range b.Columns[1:] {
			what += fmt.Sprint("@", times.Ints[row])
		}
	}
	return p.leave(false, what, reason)
}

func (p processTap) Late(_ *batch.Batch, _ batch.Schema, _ int, reason string) error {
	return p.leave(true, "row", reason)
}

func (p processTap) Recall(from operator.Source, late bool, _ *batch.Batch, _ batch.Schema, _ int, reason string) error {
	return p.leave(late, strings.TrimPrefix(fmt.Sprintf("%s/%s:%d", from.Site, from.Split, from.Line), "lyon/"), reason)
}

func (p processTap) leave(late bool, what, reason string) error {
	p.left = append(p.left, map[bool]string{true: "late ", false: "rejected "}[late]+what)
	p.reasons = append(p.reasons, reason)
	return nil
}
