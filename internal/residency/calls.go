package residency

import (
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/aggregate"
	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/graph"
)

// kind says what an aggregate keeps of its arguments. The zero kind keeps all.
type kind struct {
	// holds says how its partial holds values, or is empty if it has only counts and sums.
	holds  string
	result outcome
}

type outcome uint8

const (
	aValue outcome = iota
	aSum           // Or a mean, or a variance.
	aCount
)

// kinds has every built-in aggregate.
var kinds = map[string]kind{
	"COUNT": {result: aCount},

	"SUM": {result: aSum}, "AVG": {result: aSum},
	"VAR_POP": {result: aSum}, "VAR_SAMP": {result: aSum}, "VARIANCE": {result: aSum},
	"STDDEV_POP": {result: aSum}, "STDDEV_SAMP": {result: aSum}, "STDDEV": {result: aSum},

	"MIN": {holds: "as the least value of"}, "MAX": {holds: "as the greatest value of"},
	"FIRST_VALUE": {holds: "in the row behind"}, "LAST_VALUE": {holds: "in the row behind"},
	"LISTAGG": {holds: "in the list behind"}, "ARRAY_AGG": {holds: "in the list behind"}, "COLLECT": {holds: "in the list behind"},
	"PERCENTILE": {holds: "in the list behind"}, "APPROX_PERCENTILE": {holds: "in the sketch behind"},
	"APPROX_TOP_K": {holds: "in the sketch behind"},
	// It holds hashes, against which a guess can be tested.
	"APPROX_COUNT_DISTINCT": {holds: "in the sketch behind", result: aCount},
}

// kindOf returns that of a call of n, and the name of its Go code if it has some.
func kindOf(n *graph.Node, call graph.Call) (k kind, code string) {
	// Constants follow a built-in's name, and the shape of its state follows that of a Go function, which may hide one.
	name, _, more := strings.Cut(call.Name, " ")
	k, known := kinds[name]
	switch {
	case n.Name != "":
		return kind{holds: "in the accumulator of"}, n.Name
	case more && !aggregate.TakesConstants(name):
		return kind{holds: "in the accumulator of"}, name
	case !known:
		return kind{holds: "in the state of"}, ""
	case call.Distinct && k.holds == "":
		k.holds = "in the set behind"
	}
	return k, ""
}

// arguments returns the label of all that a call of n takes in.
func (s Stream) arguments(n *graph.Node, call graph.Call) (Label, kind) {
	k, code := kindOf(n, call)
	if code != "" {
		return s.any(call.Args...).through(code), k
	}
	return s.any(call.Args...), k
}

// summarise returns the labels of the keys and calls of an aggregate, in its results and in its partials.
func (s Stream) summarise(n *graph.Node, keys []int, calls []graph.Call) (results []Label, partial Stream) {
	results = s.pick(keys...)
	partial = Stream{Columns: s.pick(keys...), parts: slices.Repeat([]Part{{Way: "as a key", Key: true}}, len(keys))}
	for _, call := range calls {
		args, k := s.arguments(n, call)
		result, held := args, args
		switch k.result {
		case aCount:
			result = nil
		case aSum: // The mean of x in the groups of x is x, so a sum is no freer than its group.
			if group := s.any(keys...); group.Reach() < args.Reach() {
				result, partial.Summed = group, Join(partial.Summed, args)
			}
		}
		if k.holds == "" {
			held = result
		}
		results = append(results, result)
		for range call.Function.Partial() {
			partial.Columns = append(partial.Columns, held)
			partial.parts = append(partial.parts, Part{Way: k.holds + " " + call.Text, Counted: k.result != aValue})
		}
	}
	return results, partial
}

// compute returns the labels of expressions over its columns. Whatever a function makes of a value is
// as bound as the value, be it a hash or a comparison.
func (s Stream) compute(exprs ...*expr.Expr) []Label {
	labels := make([]Label, len(exprs))
	for i, e := range exprs {
		switch {
		case e.Op == expr.OpColumn:
			labels[i] = s.Columns[e.Column]
		case e.InGo():
			labels[i] = Join(s.compute(e.Args...)...).through(e.Name)
		default:
			labels[i] = Join(s.compute(e.Args...)...)
		}
	}
	return labels
}

// Centre returns g, or a copy that means the same, in which no partial of a variance holds a value.
// The labels of partials are right only for such a graph.
func Centre(g *graph.Graph) *graph.Graph {
	changed := false
	centre := func(calls []graph.Call) []graph.Call {
		calls = slices.Clone(calls)
		for i := range calls {
			f, ok := aggregate.Centred(calls[i].Function)
			calls[i].Function, changed = f, changed || ok
		}
		return calls
	}
	out := *g
	out.Nodes = make([]*graph.Node, len(g.Nodes))
	for i, original := range g.Nodes {
		n := *original
		out.Nodes[i], n.Inputs = &n, nil
		for _, in := range original.Inputs {
			n.Inputs = append(n.Inputs, out.Nodes[in.ID])
		}
		switch op := n.Op.(type) {
		case *graph.Aggregate:
			own := *op
			n.Op, own.Calls = &own, centre(op.Calls)
		case *graph.Sessions:
			own := *op
			n.Op, own.Calls = &own, centre(op.Calls)
		case *graph.Group:
			n.Op = &graph.Group{Keys: op.Keys, Calls: centre(op.Calls)}
		}
	}
	if !changed {
		return g
	}
	return &out
}
