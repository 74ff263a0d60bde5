package plan

import (
	"slices"

	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/graph"
)

// keyedBySite reports whether one of an operator's keys is the name of the site that read the row,
// so that it needs no row from any other.
func keyedBySite(n *graph.Node) bool {
	return slices.ContainsFunc(n.Traits().Keys, func(key int) bool { return namesSite(n.Inputs[0], key) }) && staysPut(n.Inputs[0])
}

// namesSite reports whether a column of n is SITE().
func namesSite(n *graph.Node, column int) bool { return isCall(n, column, "SITE") }

// isCall reports whether a column of n is a call of a function.
func isCall(n *graph.Node, column int, function string) bool {
	calls := func(e *expr.Expr) bool { return e.Op == expr.OpCall && e.Name == function }
	switch op := n.Op.(type) {
	case *graph.Scan:
		return column >= len(op.Read) && calls(op.Computed[column-len(op.Read)])
	case *graph.Project:
		e := op.Exprs[column]
		return calls(e) || e.Op == expr.OpColumn && isCall(n.Inputs[0], e.Column, function)
	case *graph.Lookup:
		return op.Give[column] < len(n.Inputs[0].Schema) && isCall(n.Inputs[0], op.Give[column], function)
	case *graph.Filter, *graph.Union, *graph.Window, *graph.Order, *graph.OnTime:
		return !slices.ContainsFunc(n.Inputs, func(in *graph.Node) bool { return column >= len(in.Schema) || !isCall(in, column, function) })
	}
	return false
}

// staysPut reports whether all of n's rows are still at the site that read them.
func staysPut(n *graph.Node) bool {
	return n.KeepsOrigins() && n.Scope() == "" && !slices.ContainsFunc(n.Inputs, func(in *graph.Node) bool { return !staysPut(in) })
}

// eachSite returns a domain for each of d's sites that has any of n's sources.
func (s *splitter) eachSite(n *graph.Node, d domain) (parts []domain) {
	for _, site := range d.sites {
		if s.feeds(site, n) {
			parts = append(parts, s.alongside(site))
		}
	}
	return parts
}
