package backlog

import (
	"math"

	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/operator/family"
	"github.com/headwater/headwater/internal/plan"
)

// Merger returns the Stream.Merger for what a step receives, or nil if its rows can only be packed.
// So it is with windows, as a pane gives each key one partial.
func Merger(receive *plan.Step, env expr.Env) func(next operator.Operator) operator.Operator {
	send := receive.Inputs[0]
	node, partials := send.Node, send.Inputs[0].Kind == plan.Partial
	switch {
	case receive.Timed || receive.Peaks:
	case partials && remerges(node.Op):
		return func(next operator.Operator) operator.Operator {
			budget := &operator.Budget{Limit: math.MaxInt} // The backlog's own limit bounds what it takes.
			return family.New(operator.Context{Node: node, Env: env, Budget: budget, Next: next}, operator.Role{TakesPartials: true, MakesPartials: true})
		}
	case !partials && node.Updates:
		return func(next operator.Operator) operator.Operator { return newChanges(send.Schema, keyOf(node), next) }
	}
	return nil
}

// remerges reports whether the half of an operator that runs at a site can take its own output.
func remerges(op graph.Op) bool {
	switch op := op.(type) {
	case *graph.Group, *graph.Upsert:
		return true
	case *graph.Rank:
		return op.Release == graph.AsChanges
	}
	return false
}
