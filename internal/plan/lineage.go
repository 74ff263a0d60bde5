package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"slices"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/residency"
)

// lineage says, in hashes, what a node's stream is made from. It takes no account of filters, nor of
// the columns that only pass by. Checkpoints and frames depend on it.
type lineage struct {
	rows    string // For a stateful node or a sink, no other node has the same.
	columns []string
	// gathered says that all of its rows come out of steps that take a whole domain's, with
	// nothing local or regional since.
	gathered bool
}

func hash(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...))
	return hex.EncodeToString(sum[:8])
}

// kindOf says what the stored values of a type mean.
func kindOf(t batch.Type) string { return fmt.Sprintf("%d%s", t.Kind, t.Layout()) }

// lineages returns that of each node. Those that are kept finish at each site, or in each region.
func lineages(g *graph.Graph, kept map[*graph.Node]residency.Reach) []lineage {
	all := make([]lineage, len(g.Nodes))
	taken := map[string]int{}
	unique := func(parts ...any) string {
		key := hash(parts...)
		taken[key]++
		return hash(key, taken[key])
	}
	for _, n := range g.Nodes {
		var in lineage
		if len(n.Inputs) > 0 {
			in = all[n.Inputs[0].ID]
		}
		l := in
		switch op := n.Op.(type) {
		case *graph.Scan:
			l = scanLineage(op, g.Settings)
		case *graph.Project:
			l.columns = in.compute(op.Exprs)
		case *graph.Union:
			for _, other := range n.Inputs[1:] {
				l = l.union(all[other.ID])
			}
		case *graph.LocalView:
			l.rows = hash(string(n.Scope()), in.rows)
		case *graph.Func:
			l.columns = slices.Concat(declared(n.Schema[:len(n.Schema)-len(op.Carry)]), in.pick(op.Carry...))
		case *graph.Order:
			l.columns = slices.Concat(in.columns, declared(graph.OrderColumns))
		case *graph.Process:
			l.rows = unique("process", in.rows, identity(n), op.Shape, in.pick(op.Time), in.pick(op.Keys...),
				declared(n.Inputs[0].Schema), op.Order, op.Reads)
			l.columns, l.gathered = declared(n.Schema), true
		case *graph.Window:
			l.rows = hash("window", in.rows, op.Windows.Identity(), in.pick(op.Time))
			l.columns = slices.Concat(in.columns, madeBy(l.rows, graph.WindowColumns))
		case *graph.Aggregate:
			l.rows = unique(in.aggregate(n, op))
			l.columns, l.gathered = madeBy(l.rows, n.Schema), true
		case *graph.Repeats:
			l.rows = unique("repeats", in.rows, in.pick(op.Keys...))
		case graph.Operator:
			parts := []any{op.Identity(), identity(n)}
			for _, input := range n.Inputs {
				parts = append(parts, all[input.ID].rows, all[input.ID].columns)
			}
			if s, ok := op.(*graph.Sessions); ok && n.Name != "" { // A Go accumulator takes whole rows, which may gain fields.
				parts = []any{"sessions", in.rows, s.Gap, in.pick(s.Time), in.pick(s.Keys...), s.Calls[0].Name, identity(n)}
			}
			l.rows = unique(parts...)
			l.columns, l.gathered = madeBy(l.rows, n.Schema), l.gathered || !n.KeepsOrigins() && !keyedBySite(n)
		case *graph.Sink:
			l.rows = unique(op.Table == nil, SinkName(op))
		}
		l.gathered = !n.Apart() && kept[n] == residency.Anywhere && (l.gathered || n.Scope() == graph.Global)
		all[n.ID] = l
	}
	return all
}

func scanLineage(op *graph.Scan, settings graph.Settings) lineage {
	var l lineage
	for _, column := range op.Read {
		field := op.Table.Columns[column]
		l.columns = append(l.columns, hash(op.Table.Name, field.Name, kindOf(field.Type)))
	}
	for _, m := range op.Table.Metadata {
		if at := slices.Index(op.Read, m.Column); at >= 0 {
			l.columns[at] = hash(l.columns[at], m.Key)
		}
	}
	l.columns = append(l.columns, l.compute(op.Computed)...)
	l.rows = hash("scan", op.Table.Name, settings.Zone, l.pick(op.Time))
	return l
}

// declared is for the columns that Go code makes. The code may change, so only names and types count.
func declared(schema batch.Schema) []string {
	columns := make([]string, len(schema))
	for i, f := range schema {
		columns[i] = hash("declared", f.Name, kindOf(f.Type), uint8(f.Type.Form))
	}
	return columns
}

// identity is what tells a stateful Go operator from others of the same types.
func identity(n *graph.Node) string {
	if n.Apart() {
		return hash(n.GivenName(), n.Scope())
	}
	return hash(n.GivenName())
}

func madeBy(rows string, schema batch.Schema) []string {
	columns := make([]string, len(schema))
	for i := range columns {
		columns[i] = hash(rows, i)
	}
	return columns
}

// pick passes over the index -1.
func (l lineage) pick(indexes ...int) (columns []string) {
	for _, i := range indexes {
		if i >= 0 {
			columns = append(columns, l.columns[i])
		}
	}
	return columns
}

func (l lineage) compute(exprs []*expr.Expr) []string {
	columns := make([]string, len(exprs))
	for i, e := range exprs {
		switch v := e.Value; e.Op {
		case expr.OpColumn:
			columns[i] = l.columns[e.Column]
		case expr.OpLiteral:
			columns[i] = hash(kindOf(e.Type), v.Null, v.Int, math.Float64bits(v.Float), v.Text)
		default:
			columns[i] = hash(kindOf(e.Type), e.Name, l.compute(e.Args))
		}
	}
	return columns
}

func (l lineage) union(other lineage) lineage {
	both := lineage{rows: hash("union", l.rows, other.rows), gathered: l.gathered && other.gathered}
	for i, column := range l.columns {
		both.columns = append(both.columns, hash(column, other.columns[i]))
	}
	return both
}

func (l lineage) aggregate(n *graph.Node, op *graph.Aggregate) string {
	parts := []any{"aggregate", l.rows, op.Windows.Identity(), l.pick(op.Time, op.End), l.pick(op.Keys...)}
	for _, call := range op.Calls {
		if n.Name != "" { // A Go accumulator takes whole rows, which may gain fields.
			parts = append(parts, call.Name, identity(n))
		} else {
			parts = append(parts, call.Name, call.Distinct, l.pick(call.Args...))
		}
	}
	return hash(parts...)
}
