package sql

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
)

// outcome collects what leaves a graph, as text.
type outcome struct {
	written, discarded []string
}

func (o *outcome) Reject(_ *batch.Batch, _ batch.Schema, _ int, reason string) error {
	o.discarded = append(o.discarded, reason)
	return nil
}

func (o *outcome) Late(b *batch.Batch, schema batch.Schema, row int, reason string) error {
	return o.Reject(b, schema, row, reason)
}

// writer is the sink of one statement.
type writer struct {
	*outcome
	statement diag.Pos
}

func (w writer) Advance(progress.Time) error { return nil }

func (w writer) Rows(b *batch.Batch) error {
	for row := range b.Len {
		line := w.statement.String()
		for _, v := range b.Row(row) {
			switch {
			case v.Null:
				line += " NULL"
			case v.Type.Kind == batch.Timestamp:
				line += " " + progress.Span(v.Int)
			case v.Type.Kind.IsInteger():
				line += fmt.Sprint(" ", v.Int)
			default:
				line += " " + expr.Literal(v).String()
			}
		}
		w.written = append(w.written, line)
	}
	return nil
}

// row is a row of table t.
type row struct {
	second int64
	k      string
	v      int64 // NULL if negative.
}

// run feeds rows to the real operators of a graph that reads only table t.
func run(t require.TestingT, g *graph.Graph, rows []row) outcome {
	var out outcome
	readers := map[*graph.Node]*operator.Fanout{}
	for _, n := range g.Nodes {
		readers[n] = &operator.Fanout{}
	}
	for _, n := range g.Nodes {
		c := operator.Context{Node: n, Env: expr.Env{Zone: g.Settings.Zone}, Discards: &out, Budget: &operator.Budget{Limit: 1 << 30}, Next: readers[n]}
		var ports []operator.Operator
		switch op := n.Op.(type) {
		case *graph.Filter:
			ports = append(ports, operator.NewFilter(c, op))
		case *graph.Project:
			ports = append(ports, operator.NewProject(c, op))
		case *graph.Window:
			ports = append(ports, operator.NewWindow(c, op))
		case *graph.Aggregate:
			ports = append(ports, operator.NewAggregate(c, op, operator.Role{}))
		case *graph.Sink:
			ports = operator.Union(len(n.Inputs), writer{&out, n.Pos})
		default:
			ports = operator.Union(len(n.Inputs), c.Next)
		}
		for i, in := range n.Inputs {
			*readers[in] = append(*readers[in], ports[i])
		}
	}
	source := g.Nodes[0]
	for _, r := range rows {
		stored := []batch.Value{{Int: r.second * progress.Second}, {Text: r.k}, {Int: r.v, Null: r.v < 0}, {Float: float64(r.v) / 2}}
		b := batch.New(source.Schema)
		for i, column := range source.Op.(*graph.Scan).Read {
			b.Columns[i].Append(stored[column])
		}
		b.Len = 1
		require.NoError(t, readers[source].Rows(b))
	}
	require.NoError(t, readers[source].Advance(progress.End))
	slices.Sort(out.written)
	return out
}

func TestNullIsRejectedFromNotNullColumn(t *testing.T) {
	g, err := compile(t, tables+"CREATE TABLE o (k STRING NOT NULL, n BIGINT NOT NULL);\nINSERT INTO o SELECT k, v FROM t")
	require.Nil(t, err)
	out := run(t, g, []row{{1, "a", 7}, {2, "b", -1}})
	require.Equal(t, []string{"p.sql:3:13 'a' 7"}, out.written)
	require.Len(t, out.discarded, 1)
	require.Contains(t, out.discarded[0], `table "o" takes no NULL in k or n`)
}

func TestBranchDoesNotHideFailure(t *testing.T) {
	g, err := compile(t, tables+"SELECT CASE WHEN v > 0 THEN q > 1 END FROM (SELECT v, 10 / v AS q FROM t)")
	require.Nil(t, err)
	out := run(t, g, []row{{1, "a", 2}, {2, "a", 0}})
	require.Equal(t, []string{"p.sql:2:1 TRUE"}, out.written)
	require.Len(t, out.discarded, 1)
}

func TestGroupsOfGroupsKeepTheirHoppingWindow(t *testing.T) {
	g, err := compile(t, tables+`SELECT e, MAX(n) FROM (
		SELECT window_end AS e, COUNT(*) AS n FROM HOP(t, ts, INTERVAL '10' SECOND, INTERVAL '20' SECOND) GROUP BY window_end, k
	) GROUP BY e`)
	require.Nil(t, err)
	out := run(t, g, []row{{1, "a", 0}, {11, "a", 0}, {12, "b", 0}})
	require.Empty(t, out.discarded)
	require.Equal(t, []string{"p.sql:2:1 10 s 1", "p.sql:2:1 20 s 2", "p.sql:2:1 30 s 1"}, out.written)
}

// randomPipeline stacks views that all have the columns ts, k, v and x, in any order.
// Those that know their rows' window also have w, its start.
func randomPipeline(t *rapid.T) string {
	type view struct{ name, window string }
	views := []view{{name: "t"}}
	one := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }
	text := tables
	for i := range rapid.IntRange(1, 6).Draw(t, "views") {
		from := views[len(views)-1-rapid.IntRange(0, len(views)-1).Draw(t, "from")]
		source, time, start := from.name, "ts", "w"
		if rapid.Bool().Draw(t, "windows") {
			from.window = one("TUMBLE(%s, ts, INTERVAL '10' SECOND)", "HOP(%s, ts, INTERVAL '10' SECOND, INTERVAL '20' SECOND)")
			source, time, start = fmt.Sprintf(from.window, source), "window_time", "window_start"
		}
		where := one("", " WHERE v > 1", " WHERE k <> 'a' OR x < 2")
		items := []string{one("k", "k", "COALESCE(NULLIF(k, 'a'), 'b')"), one("v", "v + 1", "v * v % 5"), one("x", "x + v", "2.5")}
		group := ""
		if from.window != "" {
			where = one(where, where, " WHERE "+start+" > TIMESTAMP '1970-01-01 00:00:00'")
			items[1] = one(items[1], items[1], "CASE WHEN "+start+" < ts THEN v END")
			if rapid.Bool().Draw(t, "groups") {
				group = " GROUP BY " + start + ", " + time + ", " + items[0] + one("", " HAVING COUNT(*) > 1")
				items[1] = one("SUM("+items[1]+")", "COUNT(*)", "COUNT(DISTINCT v) FILTER (WHERE x > 0)")
				items[2] = one("MAX(x)", "MIN(x) + COUNT(v)")
			}
			items = append(items, start+" AS w")
		}
		items[0], items[1], items[2] = items[0]+" AS k", items[1]+" AS v", items[2]+" AS x"
		items = rapid.Permutation(append(items, time+" AS ts")).Draw(t, "order")
		query := "SELECT " + strings.Join(items, ", ") + " FROM " + source + where + group
		views = append(views, view{fmt.Sprint("v", i), from.window})
		text += fmt.Sprintf("CREATE %s v%d AS %s%s;\n", one("VIEW", "LOCAL VIEW"), i, query, one("", "", " UNION ALL "+query))
	}
	for range rapid.IntRange(1, 3).Draw(t, "outputs") {
		from := views[len(views)-1-rapid.IntRange(0, len(views)-1).Draw(t, "from")]
		text += "SELECT " + one("*", "k", "v, x", "1", "x, ts") + " FROM " + from.name + ";\n"
	}
	return text
}

func TestPassesKeepTheAnswer(t *testing.T) {
	rows := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) row {
		return row{rapid.Int64Range(0, 40).Draw(t, "second"), rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "k"), rapid.Int64Range(-1, 4).Draw(t, "v")}
	}), 4, 12)
	rapid.Check(t, func(t *rapid.T) {
		text, rows := randomPipeline(t), rows.Draw(t, "rows")
		t.Log(text)
		optimised, mistake := compile(t, text)
		require.Nil(t, mistake, "%v", mistake)
		b, err := bind(&diag.Source{Name: "p.sql", Text: text})
		require.NoError(t, err)
		require.Equal(t, run(t, b.Graph(), rows), run(t, optimised, rows))
	})
}
