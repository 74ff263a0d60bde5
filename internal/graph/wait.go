package graph

import (
	"slices"

	"github.com/headwater/headwater/internal/expr"
)

// MarkCorrections sets Corrections on each global sink that has rows of a global aggregate, and
// returns those sinks.
func (g *Graph) MarkCorrections() (sinks []*Node) {
	waits := make([]bool, len(g.Nodes))
	for _, n := range g.Nodes {
		waits[n.ID] = slices.ContainsFunc(n.Inputs, func(in *Node) bool { return waits[in.ID] })
		switch op := n.Op.(type) {
		case *Aggregate:
			waits[n.ID] = true
		case *Sink:
			if op.Corrections = waits[n.ID] && op.Scope == Global; op.Corrections {
				sinks = append(sinks, n)
			}
		}
		waits[n.ID] = waits[n.ID] && !n.Apart()
	}
	return sinks
}

// NamesMissingSites reports whether any query calls MISSING_SITES.
func (g *Graph) NamesMissingSites() bool {
	return slices.ContainsFunc(g.Nodes, func(n *Node) bool {
		return slices.ContainsFunc(Expressions(n.Op), func(e *expr.Expr) bool { return e.MissingSites() != nil })
	})
}
