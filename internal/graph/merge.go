package graph

import (
	"slices"

	"github.com/headwater/headwater/internal/expr"
)

// maxMergedDepth keeps a long chain of projections from becoming one very deep expression.
const maxMergedDepth = 32

// mergeProjections folds each Project into the next where that is free, and drops those that
// change nothing.
func mergeProjections(nodes []*Node) {
	readers := make([]int, len(nodes))
	for _, n := range nodes {
		for _, in := range n.Inputs {
			readers[in.ID]++
		}
	}
	dropped := make([]bool, len(nodes))
	for _, n := range nodes {
		for i, in := range n.Inputs {
			if dropped[in.ID] {
				n.Inputs[i] = in.Inputs[0]
			}
		}
		if _, ok := n.Op.(*Project); !ok {
			continue
		}
		for readers[n.Inputs[0].ID] == 1 && canAbsorb(n, n.Inputs[0]) {
			absorb(n, n.Inputs[0])
		}
		if isIdentity(n) && !n.fixed() {
			dropped[n.ID] = true
			readers[n.Inputs[0].ID] += readers[n.ID] - 1
		}
	}
}

// canAbsorb reports whether a Project can compute its input's expressions itself: each only once,
// and for every row if it may fail, as a branch of CASE or COALESCE would hide the failure.
func canAbsorb(n, input *Node) bool {
	lower, ok := input.Op.(*Project)
	if !ok || input.fixed() || n.fixed() {
		return false
	}
	uses := make([]int, len(lower.Exprs))
	for _, e := range n.Op.(*Project).Exprs {
		nested := e.Op == expr.OpCall
		roomy := depth(e) < maxMergedDepth
		eachColumn(e, func(column int) {
			inner := lower.Exprs[column]
			uses[column]++
			switch {
			case !ok:
			case inner.Type != input.Schema[column].Type:
				ok = false
			case inner.Op == expr.OpLiteral:
				// A function may check a constant argument when it is bound, which is past.
				ok = !nested
			case inner.Op == expr.OpCall:
				ok = uses[column] == 1 && (!nested || roomy && depth(inner) < maxMergedDepth && !inner.CanFail())
			}
		})
	}
	return ok
}

func absorb(n, input *Node) {
	lower := input.Op.(*Project).Exprs
	exprs := slices.Clone(n.Op.(*Project).Exprs)
	for i, e := range exprs {
		exprs[i] = substitute(e, func(column int) *expr.Expr { return lower[column] })
	}
	n.Op, n.Inputs[0] = &Project{exprs}, input.Inputs[0]
}

func depth(e *expr.Expr) int {
	below := 0
	for _, arg := range e.Args {
		below = max(below, depth(arg))
	}
	return below + 1
}

func isIdentity(n *Node) bool {
	for i, e := range n.Op.(*Project).Exprs {
		if e.Op != expr.OpColumn || e.Column != i {
			return false
		}
	}
	return slices.Equal(n.Schema, n.Inputs[0].Schema)
}
