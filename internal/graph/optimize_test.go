package graph

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/aggregate"
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/progress"
)

// Package sql tests the passes on compiled queries. This graph is built as another front end might.
func TestOptimizeStartsFromTheSinks(t *testing.T) {
	columns := batch.Schema{{Name: "note", Type: batch.Of(batch.String)}, {Name: "ts", Type: batch.Of(batch.Timestamp)}}
	table := &Table{Name: "t", Columns: columns, NotNull: []bool{false, false}}
	windows := progress.Windows{Size: 2 * progress.Second, Slide: progress.Second}
	count, err := aggregate.Bind("COUNT", false, nil)
	require.NoError(t, err)
	total := batch.Field{Name: "n", Type: count.Result()}
	after := func(input *Node, op Op, schema ...batch.Field) *Node {
		return &Node{Op: op, Inputs: []*Node{input}, Schema: schema}
	}

	scan := &Node{Op: &Scan{Table: table, Read: []int{0, 1}, Time: 1}, Schema: columns}
	unread := after(scan, &Project{Columns(columns)}, columns...)
	window := after(scan, &Window{Windows: windows, Time: 1}, append(columns[:2:2], WindowColumns...)...)
	counts := after(window, &Aggregate{Windows: windows, Time: 1, End: 3, Calls: []Call{{Function: count, Text: "COUNT(*)"}}},
		append(WindowColumns[:3:3], total)...)
	result := after(counts, &Project{[]*expr.Expr{expr.Column(3, total)}}, total)
	g := &Graph{Nodes: []*Node{unread, after(result, &Sink{Scope: Global}, total)}}

	const want = `zone UTC
#0: scan t [ts] time ts
    table (note STRING, ts TIMESTAMP(3))
    (ts TIMESTAMP(3))
#1 <- #0: aggregate hop 2 s every 1 s on ts: COUNT(*)
    arguments []
    (window_start TIMESTAMP(3), window_end TIMESTAMP(3), window_time TIMESTAMP(3), n BIGINT)
#2 <- #1: project n
    (n BIGINT)
#3 <- #2: write to standard output
    (n BIGINT)
`
	for range 2 {
		require.NoError(t, g.Optimize())
		require.Equal(t, want, g.String())
	}
}

func TestDescribeCannotSteerATerminal(t *testing.T) {
	require.Equal(t, "local view `a\uFFFD[2J\uFFFDb`", Describe(&Node{Op: &LocalView{Name: "a\x1b[2J\nb"}}))
}
