package sql

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/sql/syntax"
)

// query returns a relation that is the caller's own.
func (b *binder) query(query syntax.Query, tables *catalog) (*relation, error) {
	switch q := query.(type) {
	case *syntax.With:
		tables = &catalog{outer: tables}
		for _, named := range q.Named {
			if taken, err := tables.taken(named.Name, false); taken {
				return nil, err
			}
			r, err := b.namedQuery(named, tables)
			if err != nil {
				return nil, err
			}
			tables.add(&entry{name: named.Name, view: r})
		}
		return b.query(q.Body, tables)
	case *syntax.Union:
		return b.union(q, tables)
	default:
		return b.selectQuery(query.(*syntax.Select), tables)
	}
}

func (b *binder) namedQuery(q syntax.NamedQuery, tables *catalog) (*relation, error) {
	r, err := b.query(q.Query, tables)
	if err != nil {
		return nil, err
	}
	if len(q.Columns) > 0 {
		if r, err = r.renamed(q.Columns); err != nil {
			return nil, err
		}
		// The nodes take the new names too, so that plans show them.
		if r, err = b.selectItems(q.Name.Pos, r, r.star(q.Name.Pos)); err != nil {
			return nil, err
		}
	}
	r.label, r.alias = fmt.Sprintf("query %q", q.Name.Text), q.Name.Text
	return r, nil
}

// from returns a relation that is the caller's own.
func (b *binder) from(f syntax.From, tables *catalog) (r *relation, err error) {
	switch {
	case f.Window != nil:
		r, err = b.window(f.Window, tables)
	case f.Query != nil:
		r, err = b.query(f.Query, tables)
	default:
		var e *entry
		if e, err = tables.find(f.Table); err != nil {
			return nil, err
		}
		if r = e.view; e.table != nil {
			r = e.table.rows
		}
	}
	if err != nil {
		return nil, err
	}
	if r, err = r.renamed(f.Columns); err == nil && f.Alias.Text != "" {
		r.alias = f.Alias.Text
	}
	return r, err
}

// item is an entry of a select list once * is written out.
type item struct {
	pos   diag.Pos
	name  string
	value *expr.Expr
}

// star returns the items that * stands for.
func (r *relation) star(pos diag.Pos) (items []item) {
	for i, value := range r.values() {
		if !r.columns[i].hidden {
			items = append(items, item{pos, r.names.list[i], value})
		}
	}
	return items
}

func (b *binder) selectQuery(q *syntax.Select, tables *catalog) (*relation, error) {
	r, err := b.from(q.From, tables)
	if err != nil {
		return nil, err
	}
	aliases := selectAliases(q)
	if q.Where != nil {
		condition, err := b.rowScope(r, "WHERE", aliases).condition(q.Where)
		if err != nil {
			return nil, err
		}
		if err := b.filter(r, q.Where.Position(), condition); err != nil {
			return nil, err
		}
	}
	if q.GroupBy != nil {
		if q.Distinct != nil {
			return nil, unsupported(*q.Distinct, "SELECT DISTINCT with GROUP BY", "remove DISTINCT, or put the GROUP BY in a subquery")
		}
		return b.groupedSelect(q, r, aliases)
	}
	s := b.rowScope(r, "", aliases)
	s.aggregate = func(call *syntax.Call) (*expr.Expr, error) {
		return nil, needsWindow(call.Position(), call.Name+" without a window", r)
	}
	items, err := s.items(q.Items, r)
	if err != nil {
		return nil, err
	}
	if q.Having != nil {
		return nil, diag.Errorf(q.Having.Position(), "HAVING needs a GROUP BY").WithHint("to filter rows, use WHERE")
	}
	if q.Distinct != nil {
		return b.distinctSelect(q, r, items)
	}
	return b.selectItems(q.Pos, r, items)
}

// selectAliases has an entry for each of q.Items, which is empty if the item has no alias.
func selectAliases(q *syntax.Select) *names {
	aliases := &names{}
	for _, it := range q.Items {
		aliases.add(it.Alias.Text)
	}
	return aliases
}

func (b *binder) filter(r *relation, pos diag.Pos, condition *expr.Expr) (err error) {
	r.node, err = b.add(pos, &graph.Filter{Condition: condition}, r.node.Schema, r.node)
	return err
}

// items binds a select list over r.
func (s *scope) items(list []syntax.Item, r *relation) (items []item, err error) {
	for _, it := range list {
		if it.Expr == nil {
			if err := r.checkQualifier(it.Table); err != nil {
				return nil, err
			}
			items = append(items, r.star(it.Pos)...)
		} else {
			value, err := s.bind(it.Expr)
			if err != nil {
				return nil, err
			}
			items = append(items, item{it.Pos, itemName(it, len(items), r), value})
		}
		if err := checkWidth(it.Pos, len(items)); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// itemName names a column of a result. One that is only selected keeps its declared spelling.
func itemName(it syntax.Item, position int, r *relation) string {
	if it.Alias.Text != "" {
		return it.Alias.Text
	}
	if ref, ok := it.Expr.(*syntax.Column); ok {
		return r.names.list[r.names.matches(ref.Name.Text)[0]]
	}
	return "EXPR$" + strconv.Itoa(position)
}

// selectItems projects r onto items. A column that passes unchanged keeps its traits.
func (b *binder) selectItems(pos diag.Pos, r *relation, items []item) (*relation, error) {
	out := &relation{names: &names{}, label: "the subquery", untimed: r.untimed}
	traits := r.traits()
	var exprs []*expr.Expr
	for i, it := range items {
		var c column
		if it.value.Op == expr.OpColumn {
			c = traits[it.value.Column]
		}
		c.index, c.hidden = i, false
		exprs, out.columns = append(exprs, it.value), append(out.columns, c)
		out.names.add(it.name)
	}
	list := slices.Clone(out.names.list)
	if r.window != nil {
		// carry returns where the result has a column of the input, adding it if need be.
		carry := func(index int) int {
			at := slices.IndexFunc(exprs, func(e *expr.Expr) bool { return e.Op == expr.OpColumn && e.Column == index })
			if at < 0 {
				at, exprs, list = len(exprs), append(exprs, r.ref(index)), append(list, r.node.Schema[index].Name)
			}
			return at
		}
		out.window = &windowing{r.window.windows, carry(r.window.time), carry(r.window.end)}
	}
	if time := r.time(); b.keepsTime && time >= 0 && out.time() < 0 {
		out.kept = new(len(exprs))
		exprs, list = append(exprs, r.ref(time)), append(list, keptTimeName)
	}
	var err error
	out.node, err = b.project(pos, r.node, exprs, list)
	return out, err
}

func (b *binder) union(q *syntax.Union, tables *catalog) (*relation, error) {
	var branches []*relation
	var schema batch.Schema
	out := &relation{label: "the subquery"}
	for _, query := range q.Branches {
		r, err := b.query(query, tables)
		if err != nil {
			return nil, err
		}
		if branches = append(branches, r); len(branches) == 1 {
			out.names, out.columns, out.window = r.names, slices.Clone(r.columns), r.window
			schema = make(batch.Schema, len(r.columns))
		}
		if err := out.unite(r, schema, query); err != nil {
			return nil, err
		}
	}
	if out.window != nil {
		out.window = &windowing{out.window.windows, len(schema), len(schema) + 1}
		for _, e := range branches[0].carried() {
			schema = append(schema, batch.Field{Name: e.Name, Type: e.Type})
		}
	}
	if b.keepsTime && out.time() < 0 && !slices.ContainsFunc(branches, func(r *relation) bool { return r.time() < 0 }) {
		out.kept = new(len(schema))
		schema = append(schema, batch.Field{Name: keptTimeName, Type: batch.Type{Kind: batch.Timestamp, Precision: 6}})
	}
	schema = graph.DistinctNames(schema)
	inputs := make([]*graph.Node, len(branches))
	for i, r := range branches {
		pos, exprs := q.Branches[i].Position(), r.values()
		var err error
		for j, e := range exprs {
			if exprs[j], err = expr.Assign(e, schema[j].Type); err != nil {
				return nil, locate(err, itemPos(q.Branches[i], j))
			}
		}
		if out.window != nil {
			exprs = append(exprs, r.carried()...)
		}
		if out.kept != nil {
			exprs = append(exprs, r.ref(r.time()))
		}
		if inputs[i], err = b.project(pos, r.node, exprs, schema.Names()); err != nil {
			return nil, err
		}
	}
	var err error
	out.node, err = b.add(q.Position(), &graph.Union{}, schema, inputs...)
	return out, err
}

// unite widens schema to hold the rows of a branch of r, and leaves r the traits that both have.
func (r *relation) unite(branch *relation, schema batch.Schema, query syntax.Query) error {
	if len(branch.columns) != len(schema) {
		return diag.Errorf(query.Position(), "this branch of UNION ALL has %s, but the first has %d", countColumns(len(branch.columns)), len(schema)).
			WithHint("select one value for each of %s", brief(r.names.list))
	}
	if r.window != nil && (branch.window == nil || branch.window.windows != r.window.windows) {
		r.window = nil
	}
	if r.untimed == nil {
		r.untimed = branch.untimed
	}
	for i, c := range branch.columns {
		typ, ok := expr.Common(schema[i].Type, branch.field(i).Type)
		if !ok {
			return diag.Errorf(itemPos(query, i), "column %q of UNION ALL is %s here, but %s before", r.names.list[i], branch.field(i).Type, schema[i].Type).
				WithHint("columns match by position; reorder them, or CAST one to the other's type")
		}
		schema[i] = batch.Field{Name: r.names.list[i], Type: typ}
		if r.window == nil || r.columns[i].bound != c.bound {
			c.bound = noBound
		}
		r.columns[i] = column{index: i, eventTime: r.columns[i].eventTime && c.eventTime, bound: c.bound}
	}
	return nil
}

// itemPos returns where a query's column is written, or the * that may stand for it.
func itemPos(query syntax.Query, index int) diag.Pos {
	switch q := query.(type) {
	case *syntax.With:
		return itemPos(q.Body, index)
	case *syntax.Union:
		return itemPos(q.Branches[0], index)
	case *syntax.Select:
		for i, it := range q.Items {
			if i == index || it.Expr == nil {
				return it.Pos
			}
		}
	}
	return query.Position()
}
