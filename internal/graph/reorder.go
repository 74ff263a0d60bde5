package graph

import (
	"slices"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/expr"
)

// schedule rebuilds a chain of projections, filters and windows so that each value is computed
// once, and only when something needs it. In its expressions, a column is an index in values.
type schedule struct {
	*postponer
	node     *Node // The last so far. It has every value that has been computed.
	names    nameSet
	values   []value
	fallible columnSet // For each of values.
}

type value struct {
	name   string
	expr   *expr.Expr
	pos    diag.Pos
	column int // In the schedule's node, or -1 until it is computed.
	level  int // How many projections it takes to compute it, once that is planned.
}

// test is some of the conjuncts of one Filter.
type test struct {
	filter    *Node
	conjuncts []*expr.Expr
}

// reorder applies chain, from its last node to its first, to input. First come the conjuncts that
// cannot fail, then the others in their own order, so that each keeps its guards, and last the
// used columns.
func (p *postponer) reorder(input *Node, chain []*Node, used columnSet) *Node {
	s := &schedule{postponer: p, node: input, names: namesOf(input.Schema)}
	row := s.adopt(0)
	inline := func(e *expr.Expr) *expr.Expr {
		return substitute(e, func(column int) *expr.Expr { return row[column] })
	}
	var risky []test
	for _, n := range slices.Backward(chain) {
		if !p.spend(n.Pos, size(n.Op)) {
			return input
		}
		switch op := n.Op.(type) {
		case *Project:
			next := make([]*expr.Expr, len(op.Exprs))
			for i, e := range op.Exprs {
				if next[i] = inline(e); e.Op != expr.OpColumn {
					next[i] = s.define(value{name: n.Schema[i].Name, expr: next[i], pos: n.Pos, column: -1})
				}
			}
			row = next
		case *Filter:
			now, later := test{filter: n}, test{filter: n}
			for _, e := range conjuncts(inline(op.Condition)) {
				if s.canFail(e) {
					later.conjuncts = append(later.conjuncts, e)
				} else {
					now.conjuncts = append(now.conjuncts, e)
				}
			}
			s.filter(now)
			risky = append(risky, later)
		case *Window:
			row = append(row, s.window(n, op, row[op.Time])...)
		}
	}
	for _, t := range risky {
		s.filterInTurn(t)
	}
	exprs := s.compute(onlyUsed(row, used)...)
	return p.add(&Project{exprs}, chain[0].Schema, chain[0].Pos, s.node)
}

func conjuncts(e *expr.Expr) (all []*expr.Expr) {
	if e.Op != expr.OpCall || e.Name != "AND" {
		return []*expr.Expr{e}
	}
	for _, arg := range e.Args {
		all = append(all, conjuncts(arg)...)
	}
	return all
}

func (s *schedule) canFail(e *expr.Expr) bool { return e.CanFail() || s.fallible.readBy(e) }

// define returns a reference to a new value.
func (s *schedule) define(v value) *expr.Expr {
	s.values, s.fallible = append(s.values, v), append(s.fallible, v.column < 0 && s.canFail(v.expr))
	return expr.Column(len(s.values)-1, batch.Field{Name: v.name, Type: v.expr.Type})
}

// adopt makes a value of each of the node's columns from first on.
func (s *schedule) adopt(first int) (refs []*expr.Expr) {
	for _, e := range Columns(s.node.Schema)[first:] {
		refs = append(refs, s.define(value{name: e.Name, expr: e, column: e.Column}))
	}
	return refs
}

func (s *schedule) window(n *Node, op *Window, time *expr.Expr) []*expr.Expr {
	column := s.compute(time)[0].Column
	width, schema := len(s.node.Schema), s.extended(WindowColumns)
	renamed := s.add(&Project{Columns(s.node.Schema)}, schema[:width], n.Pos, s.node)
	s.node = s.add(&Window{Windows: op.Windows, Time: column}, schema, n.Pos, renamed)
	return s.adopt(width)
}

// extended returns the node's schema with more columns. A newer column takes its name from an
// older one, as it does in a query, so that plans and messages show the names that were written.
func (s *schedule) extended(fields batch.Schema) batch.Schema {
	schema := slices.Concat(s.node.Schema, fields)
	for _, f := range fields {
		if _, taken := s.names[f.Name]; !taken {
			s.names[f.Name] = 0
		}
	}
	seen := map[string]bool{}
	for i, f := range slices.Backward(schema) {
		if seen[f.Name] {
			schema[i].Name = s.names.fresh(f.Name)
		}
		seen[f.Name] = true
	}
	return schema
}

// filterInTurn starts a new Filter at each conjunct that needs another value.
func (s *schedule) filterInTurn(t test) {
	for len(t.conjuncts) > 0 && s.err == nil {
		s.compute(t.conjuncts[0])
		count := 1
		for count < len(t.conjuncts) && s.isComputed(t.conjuncts[count]) {
			count++
		}
		s.filter(test{t.filter, t.conjuncts[:count]})
		t.conjuncts = t.conjuncts[count:]
	}
}

func (s *schedule) isComputed(e *expr.Expr) bool {
	computed := true
	eachColumn(e, func(id int) { computed = computed && s.values[id].column >= 0 })
	return computed
}

func (s *schedule) filter(t test) {
	if len(t.conjuncts) == 0 {
		return
	}
	args := s.compute(t.conjuncts...)
	condition := args[0]
	if len(args) > 1 {
		and := *t.filter.Op.(*Filter).Condition
		and.Args, condition = args, &and
	}
	s.node = s.add(&Filter{Condition: condition}, s.node.Schema, t.filter.Pos, s.node)
}

// compute adds the values that exprs need, and returns exprs over the node's columns.
func (s *schedule) compute(exprs ...*expr.Expr) []*expr.Expr {
	var levels [][]int // The values of one level need only those of the levels before.
	var plan func(*expr.Expr) int
	plan = func(e *expr.Expr) (level int) {
		eachColumn(e, func(id int) {
			v := &s.values[id]
			if v.column >= 0 {
				return
			}
			if v.level == 0 {
				if v.level = plan(v.expr) + 1; v.level > len(levels) {
					levels = append(levels, nil)
				}
				levels[v.level-1] = append(levels[v.level-1], id)
			}
			level = max(level, v.level)
		})
		return level
	}
	for i := 0; i < len(exprs) && s.err == nil; i++ {
		plan(exprs[i])
	}
	for i := 0; i < len(levels) && s.err == nil; i++ {
		s.project(levels[i])
	}
	if s.err != nil {
		return exprs
	}
	placed := make([]*expr.Expr, len(exprs))
	for i, e := range exprs {
		placed[i] = s.place(e)
	}
	return placed
}

func (s *schedule) project(ids []int) {
	var fields batch.Schema
	exprs := Columns(s.node.Schema)
	for _, id := range ids {
		v := &s.values[id]
		v.column = len(exprs)
		fields, exprs = append(fields, batch.Field{Name: v.name, Type: v.expr.Type}), append(exprs, s.place(v.expr))
	}
	s.node = s.add(&Project{exprs}, s.extended(fields), s.values[ids[0]].pos, s.node)
}

func (s *schedule) place(e *expr.Expr) *expr.Expr {
	return substitute(e, func(id int) *expr.Expr {
		column := s.values[id].column
		return expr.Column(column, s.node.Schema[column])
	})
}
