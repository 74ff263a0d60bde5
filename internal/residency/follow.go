package residency

import (
	"slices"

	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/progress"
)

// finestPane is the shortest pane whose bounds do not count as the times of its rows.
const finestPane = progress.Second

// Follow returns the labels of what n, which is no scan, makes of a stream. An operator with two sides
// takes two, and a lookup takes its table as the second.
func Follow(n *graph.Node, inputs ...Stream) Stream {
	in := inputs[0]
	out := Stream{Columns: in.Columns, Time: in.Time}
	for _, input := range inputs {
		if out.Record = Join(out.Record, input.Record); n.TwoSided() {
			out.Time = Join(out.Time, input.Time)
		}
	}
	if n.KeepsOrigins() {
		out.Origin = in.Origin
	}
	switch op := n.Op.(type) {
	case *graph.Filter, *graph.Union, *graph.LocalView, *graph.Sink, *graph.OnTime, *graph.Repeats:
	case *graph.Project:
		out.Columns = in.compute(op.Exprs...)
	case *graph.Clock:
		out.Columns, out.Time = slices.Clone(in.Columns), nil
		out.Columns[op.Time] = nil
	case *graph.Window:
		out.Columns = slices.Concat(in.Columns, bounds(coarsened(in.any(op.Time), op.Windows)))
	case *graph.Aggregate: // Its watermark moves only from pane to pane.
		results, _ := in.summarise(n, op.Keys, op.Calls)
		out.Columns = slices.Concat(bounds(coarsened(in.any(op.Time, op.End), op.Windows)), results)
		out.Time = coarsened(in.Time, op.Windows)
	case *graph.Sessions:
		results, _ := in.summarise(n, op.Keys, op.Calls)
		out.Columns = slices.Concat(bounds(in.any(op.Time)), results)
	case *graph.Group:
		out.Columns, _ = in.summarise(n, op.Keys, op.Calls)
	case *graph.RowWindows:
		out.Columns = slices.Concat(bounds(in.any(op.Time)), []Label{nil}, in.rowWindows(n, op))
	case *graph.Over:
		out.Columns = in.pick(op.Carry...)
		for _, call := range op.Calls {
			out.Columns = append(out.Columns, in.running(n, call.Call))
		}
	case *graph.Rank:
		if out.Columns = in.pick(op.Carry...); op.Numbered {
			out.Columns = append(out.Columns, nil)
		}
	case *graph.Upsert:
		out.Columns = in.Columns[:op.Width]
	case *graph.Unnest:
		out.Columns = slices.Concat(in.pick(op.Carry...), slices.Repeat(in.pick(op.Value), len(op.Made)))
	case *graph.Join:
		if op.Within != nil {
			out.Columns = paired(op.Matching, in, inputs[1], op.Within.Times)
		} else {
			out.Columns = paired(op.Matching, in, inputs[1])
		}
	case *graph.TemporalJoin:
		out.Columns = paired(op.Matching, in, inputs[1], op.Times)
	case *graph.Lookup:
		out.Columns = paired(op.Matching, in, inputs[1])
	case *graph.Order:
		out.Columns = slices.Concat(in.Columns, []Label{in.Origin, Join(in.Origin, in.any(op.By...)), nil})
	case *graph.Func:
		out.Columns = slices.Concat(made(n, len(n.Schema)-len(op.Carry), in.any(op.Reads...)), in.pick(op.Carry...))
	case *graph.Process:
		out.Columns = in.process(n, op)
	default: // All that it gives may hold all that it takes.
		all := Join(out.Time, in.Origin)
		for _, input := range inputs {
			all = Join(all, Join(input.Columns...))
		}
		out.Columns, out.Time = slices.Repeat([]Label{all}, len(n.Schema)), all
	}
	return out
}

// Partial returns the labels of the partials that the first half of n makes of a stream.
func Partial(n *graph.Node, in Stream) Stream {
	var lead, rest Stream
	switch op := n.Op.(type) {
	case *graph.Aggregate:
		lead = Stream{Columns: []Label{coarsened(in.any(op.Time, op.End), op.Windows)}, parts: []Part{{Way: "as the end of a pane under a second long"}}}
		_, rest = in.summarise(n, op.Keys, op.Calls)
	case *graph.Sessions:
		lead = Stream{Columns: in.pick(op.Time, op.Time), parts: slices.Repeat([]Part{{Way: "as the start and end of a session"}}, 2)}
		_, rest = in.summarise(n, op.Keys, op.Calls)
	case *graph.Group:
		if rest = in; !n.Inputs[0].Updates {
			_, rest = in.summarise(n, op.Keys, op.Calls)
		}
	case *graph.Rank, *graph.Upsert:
		rest = in
	default:
		rest.Columns = slices.Repeat([]Label{Join(in.Columns...)}, len(n.Traits().Partial))
	}
	out := Follow(n, in)
	out.Summed = rest.Summed
	out.results, out.Columns, out.parts = out.Columns, slices.Concat(lead.Columns, rest.Columns), slices.Concat(lead.parts, rest.parts)
	return out
}

// Merge returns the labels of the results that the second half of n makes of partials.
func Merge(n *graph.Node, partials Stream) Stream {
	out := Stream{Columns: make([]Label, len(n.Schema)), Time: partials.Time, Record: partials.Record}
	copy(out.Columns, partials.results)
	return out
}

// coarsened returns the label of the bounds of the panes in which some times fall.
func coarsened(times Label, w progress.Windows) Label {
	if w.Pane() < finestPane {
		return times
	}
	return nil
}

func bounds(l Label) []Label { return slices.Repeat([]Label{l}, len(graph.WindowColumns)) }

// running returns the label of a call that has a result for each row. Two sums that differ by one row give it away.
func (s Stream) running(n *graph.Node, call graph.Call) Label {
	if args, k := s.arguments(n, call); k.result != aCount {
		return args
	}
	return nil
}

func (s Stream) rowWindows(n *graph.Node, op *graph.RowWindows) []Label {
	if !op.Grouped {
		return s.pick(op.Carry...)
	}
	results, _ := s.summarise(n, op.Keys, op.Calls)
	for i, call := range op.Calls {
		if op.Slide == 1 {
			results[len(op.Keys)+i] = s.running(n, call)
		}
	}
	return results
}

// paired returns the labels of what a join gives. A row that is found by a bound value is a function of
// that value, unless what it is found by is as bound itself. times are compared as keys are.
func paired(m graph.Matching, left, right Stream, times ...[2]int) []Label {
	var found [2]Label
	compare := func(a, b Label) {
		if a.Reach() > b.Reach() {
			found[1] = Join(found[1], a)
		} else if b.Reach() > a.Reach() {
			found[0] = Join(found[0], b)
		}
	}
	for i, key := range m.Keys[0] {
		compare(left.Columns[key], right.Columns[m.Keys[1][i]])
	}
	for _, pair := range times {
		compare(left.Columns[pair[0]], right.Columns[pair[1]])
	}
	both := slices.Concat(left.Columns, right.Columns)
	side := func(column int) int {
		if column < len(left.Columns) {
			return 0
		}
		return 1
	}
	for _, term := range terms(m.Rest) {
		var read [2]Label
		var reads [2]bool
		term.Walk(func(e *expr.Expr) {
			if e.Op == expr.OpColumn {
				read[side(e.Column)], reads[side(e.Column)] = Join(read[side(e.Column)], both[e.Column]), true
			}
		})
		if reads[0] && reads[1] { // A term of one side is a filter.
			compare(read[0], read[1])
		}
	}
	labels := make([]Label, len(m.Give))
	for i, column := range m.Give {
		labels[i] = Join(both[column], found[side(column)])
	}
	return labels
}

// terms returns the parts of a condition that must all be true.
func terms(e *expr.Expr) (all []*expr.Expr) {
	if e == nil {
		return nil
	}
	if e.Op != expr.OpCall || e.Name != "AND" {
		return []*expr.Expr{e}
	}
	for _, arg := range e.Args {
		all = append(all, terms(arg)...)
	}
	return all
}

// made returns the labels of n's first columns, which Go code makes of what it reads.
func made(n *graph.Node, count int, read Label) []Label {
	labels := make([]Label, count)
	for i := range labels {
		if labels[i] = read.unless(n.Name + "." + n.Schema[i].Name); !finishes(n) {
			labels[i] = labels[i].through(n.Name)
		}
	}
	return labels
}

// finishes reports whether n makes the results of a Go aggregate. To vouch for the aggregate is to vouch
// for its accumulator, and not for its keys, which n is given too.
func finishes(n *graph.Node) bool {
	in := n.Inputs[0]
	for in.Name == "" && len(in.Inputs) == 1 {
		in = in.Inputs[0]
	}
	switch in.Op.(type) {
	case *graph.Aggregate, *graph.Sessions:
		return in.Name == n.Name
	}
	return false
}

func (s Stream) process(n *graph.Node, op *graph.Process) []Label {
	read := s.any(slices.Concat(slices.Concat(op.Reads...), op.Keys, []int{op.Time})...)
	if op.Time < 0 {
		return made(n, len(n.Schema), read)
	}
	// The code sets the times of its timers, and its rows are numbered as they come.
	time := Join(s.any(op.Time), read.through(n.Name))
	return slices.Concat(made(n, len(n.Schema)-1-len(graph.OrderColumns), read), []Label{time}, make([]Label, len(graph.OrderColumns)))
}
