package oracle

import "slices"

// The engine neither decodes nor aggregates what no sink depends on, and the evaluator does. They
// agree because every generated query uses each column of its input that may fail in those ways.
// The other columns are often left unused, those whose expressions fail among them.

// stream is a relation and what a query over it may use.
type stream struct {
	relation
	columns []expr
	// windows is zero if its event time is the column ts. Otherwise each row is in one of these
	// windows, and it has windowColumns.
	windows windows
	with    *view // A view that the query over it must declare.
}

func windowColumns() []expr {
	return []expr{{sql: "window_start", kind: timestamp}, {sql: "window_end", kind: timestamp}, {sql: "window_time", kind: timestamp}}
}

// shape is what a reader needs of a query.
type shape int

const (
	anyShape shape = iota
	timed          // The column ts is its event time.
	windowed       // It keeps the window's columns, so that it can be grouped.
)

func (s stream) shape() shape {
	if s.windows == (windows{}) {
		return timed
	}
	return windowed
}

// query returns a query with at most depth levels, not counting those of views that it reads again.
func (g *generator) query(want shape, depth int) stream {
	if want == anyShape {
		want = pick(g, timed, windowed)
	}
	have := want
	if g.chance(40) {
		have = windowed
	}
	first := g.selectFrom(g.from(have, depth-1), want, nil)
	if !g.chance(25) {
		return first
	}
	u := &union{[]relation{first.relation}}
	for range pick(g, 1, 1, 1, 2) {
		branch := g.selectLike(first, depth-1)
		u.branches, first.columns = append(u.branches, branch.relation), widest(first.columns, branch.columns)
	}
	first.relation = u
	return first
}

// selectLike returns a query that can be united with model.
func (g *generator) selectLike(model stream, depth int) stream {
	if model.shape() == windowed {
		return g.selectFrom(g.windowFunction(model.windows, depth-1), windowed, model.columns)
	}
	return g.selectFrom(g.from(pick(g, timed, timed, windowed), depth-1), timed, model.columns)
}

func widest(a, b []expr) []expr {
	columns := slices.Clone(a)
	for i := range columns {
		columns[i].kind, columns[i].mayFail = max(a[i].kind, b[i].kind), a[i].mayFail || b[i].mayFail
		columns[i].risky = a[i].risky || b[i].risky
	}
	return columns
}

// from returns something to follow FROM.
func (g *generator) from(want shape, depth int) stream {
	if len(g.named) > 0 && g.chance(25) {
		if s := pick(g, g.named...); s.shape() == want {
			return s
		}
	}
	switch {
	case want == windowed && (depth <= 0 || g.chance(65)):
		return g.windowFunction(g.windows(), depth)
	case depth <= 0:
		return pick(g, g.sources...)
	}
	s := g.query(want, depth)
	v := &view{name: g.name("v"), query: s.relation}
	switch {
	case g.chance(20):
		s.relation = &subquery{s.relation}
	case g.chance(25):
		s.relation, s.with = v, v
	default:
		s.relation, v.local = v, g.chance(55)
		g.views, g.named = append(g.views, v), append(g.named, s)
	}
	return s
}

// windows never have a slide above their size, which the engine refuses.
func (g *generator) windows() windows {
	w := pick(g,
		windows{size: 1000, slide: 1000}, windows{size: 2000, slide: 2000}, windows{size: 3500, slide: 3500}, windows{size: 10_000, slide: 10_000},
		windows{size: 2000, slide: 1000}, windows{size: 6000, slide: 2000}, windows{size: 5000, slide: 2000}, windows{size: 6000, slide: 4000})
	w.offset = pick[int64](g, 0, 0, 0, 0, 500, 1, -1500, 13_000)
	return w
}

func (g *generator) windowFunction(w windows, depth int) stream {
	s := g.from(timed, depth)
	s.relation = &windowFunction{windows: w, from: s.relation, short: g.chance(50)}
	s.columns, s.windows = slices.Concat(s.columns, windowColumns()), w
	return s
}

// selectFrom returns one SELECT. If like is not nil, it has columns like those.
func (g *generator) selectFrom(from stream, want shape, like []expr) stream {
	s := selection{from: from.relation, where: g.maybe(35, from.columns)}
	out := stream{relation: &s}
	if from.shape() == timed || g.chance(20) {
		s.items, s.where = g.items(from.columns, from.shape(), want, like, s.where)
	} else {
		grouped, columns := g.grouping(s, from.columns)
		grouped.items, grouped.having = g.items(columns, windowed, want, like, g.maybe(20, columns))
		s, out.relation = grouped.selection, grouped
	}
	for _, i := range s.items {
		out.columns = append(out.columns, i.named(i.name))
	}
	if want == windowed {
		out.windows = from.windows
	}
	if from.with != nil {
		out.relation = &with{out.relation, from.with}
	}
	return out
}

// grouping adds keys and calls to s, and returns the columns that they make.
func (g *generator) grouping(s selection, columns []expr) (_ *grouping, results []expr) {
	grouped := &grouping{selection: s, keys: windowColumns()}
	operands := columns
	if g.chance(65) { // Then the engine can work by panes.
		operands = slices.DeleteFunc(slices.Clone(columns), isWindowColumn)
	}
	if len(operands) == 0 {
		operands = columns
	}
	for range pick(g, 0, 1, 1, 2) {
		key := g.expr(operands, g.exactKind(), pick(g, 0, 0, 2))
		if key.compute == nil || len(key.args) > 0 || key.sql == site().sql { // A literal is not a key.
			grouped.keys = append(grouped.keys, key)
		}
	}
	used := slices.Concat(s.where, grouped.keys)
	for range pick(g, 0, 1, 2, 3, 4) {
		c := g.call(operands)
		grouped.calls, used = append(grouped.calls, c), append(used, c.operand())
	}
	for _, c := range owed(columns, used) {
		grouped.calls = append(grouped.calls, call{name: pick(g, "COUNT", "MAX"), argument: c})
	}
	for _, key := range grouped.keys {
		results = append(results, expr{sql: key.sql, kind: key.kind})
	}
	for _, c := range grouped.calls {
		results = append(results, c.column())
	}
	return grouped, results
}

func isWindowColumn(c expr) bool {
	return slices.ContainsFunc(windowColumns(), func(w expr) bool { return w.sql == c.sql })
}

// owed returns the columns that may fail and that none of used reads.
func owed(columns, used []expr) []expr {
	return slices.DeleteFunc(slices.Clone(columns), func(c expr) bool {
		return !c.mayFail || expr{args: used}.anywhere(func(e expr) bool { return e.sql == c.sql })
	})
}

// items returns a select list over columns, and the filter before it with any that it must add.
func (g *generator) items(columns []expr, have, want shape, like, filter []expr) (items []item, _ []expr) {
	switch {
	case want == windowed:
		for _, c := range windowColumns() {
			items = append(items, item{c, c.sql})
		}
	case have == windowed:
		items = []item{{expr{sql: "window_time", kind: timestamp}, "ts"}}
	default:
		items = []item{{expr{sql: "ts", kind: timestamp}, "ts"}}
	}
	if like != nil {
		for _, c := range like[len(items):] {
			items = append(items, item{g.expr(columns, c.kind, 1), c.sql})
		}
	} else {
		for _, c := range columns {
			if !isWindowColumn(c) && g.chance(75) {
				items = append(items, item{c, g.name("c")})
			}
		}
		for range pick(g, 0, 1, 1, 2) {
			items = append(items, item{g.expr(columns, g.exactKind(), 2), g.name("c")})
		}
	}
	used := slices.Clone(filter)
	for _, i := range items {
		used = append(used, i.expr)
	}
	for _, c := range owed(columns, used) {
		always := connective("OR", isNull(c), not(isNull(c)))
		switch {
		case like == nil:
			items = append(items, item{c, g.name("c")})
		case len(filter) == 0:
			filter = []expr{always}
		default:
			filter = []expr{connective("AND", filter[0], always)}
		}
	}
	return items, filter
}
