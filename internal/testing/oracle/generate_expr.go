package oracle

import "slices"

func (g *generator) exactKind() kind {
	return pick(g, boolean, bigint, bigint, double, text, text, timestamp)
}

// suits reports whether a column of kind k can stand where one of kind wanted is asked for.
func (k kind) suits(wanted kind) bool {
	return k == wanted || k == integer && wanted == bigint || k == bigint && wanted == integer || k == double && wanted == rough
}

// expr returns an expression over some columns, whose kind suits k.
func (g *generator) expr(columns []expr, k kind, depth int) expr {
	if depth == 0 || g.chance(30) {
		return g.leaf(columns, k)
	}
	sub := func(k kind) expr { return g.expr(columns, k, depth-1) }
	switch {
	case g.chance(12):
		return choice(g.condition(columns, depth-1), sub(k), sub(k))
	case g.chance(8):
		return coalesce(sub(k), sub(k))
	}
	var forms []func() expr
	switch k {
	case boolean:
		return g.condition(columns, depth-1)
	case integer, bigint:
		forms = []func() expr{
			func() expr { return arithmetic(pick(g, "+", "-", "*", "/", "%"), sub(k), sub(k)) },
			func() expr { return arithmetic(pick(g, "+", "-", "*", "/", "%"), sub(k), g.constant(k)) },
			func() expr {
				return toInteger(pick(g, integer, bigint), sub(pick(g, bigint, bigint, double, double, text)))
			},
			func() expr { return second(sub(timestamp)) },
		}
	case double:
		// Factors are positive, so there is no negative zero, infinity or NaN.
		forms = []func() expr{
			func() expr { return floatArithmetic(pick(g, "+", "-"), sub(k), sub(k)) },
			func() expr { return floatArithmetic(pick(g, "*", "/"), sub(k), literal(k, pick(g, 0.5, 1.1, 3))) },
			func() expr { return toDouble(arithmetic("%", sub(bigint), literal(integer, int64(100)))) },
		}
	case text:
		forms = []func() expr{site, func() expr { return concat(sub(k), sub(k)) }, func() expr { return toText(sub(bigint)) }}
	case timestamp:
		forms = []func() expr{func() expr { return shift(sub(k), pick[int64](g, 500, 1000, -2000)) }}
	default:
		return g.leaf(columns, k)
	}
	return pick(g, forms...)()
}

func (g *generator) leaf(columns []expr, k kind) expr {
	suitable := slices.DeleteFunc(slices.Clone(columns), func(c expr) bool { return !c.kind.suits(k) })
	switch {
	case k == text && g.chance(15):
		return site()
	case len(suitable) == 0 || g.chance(8):
		return g.constant(k)
	default:
		return pick(g, suitable...)
	}
}

func (g *generator) constant(k kind) expr {
	if k == rough {
		k = double
	}
	if g.chance(4) {
		return literal(k, nil)
	}
	return literal(k, g.value(k))
}

// condition returns a test of one of the columns. Its forms lean towards being true, so that rows
// get through several of them.
func (g *generator) condition(columns []expr, depth int) expr {
	if depth > 0 && g.chance(35) {
		return connective(pick(g, "AND", "OR", "OR"), g.condition(columns, depth-1), g.condition(columns, depth-1))
	}
	a := pick(g, columns...)
	k := a.kind
	if k == rough || g.chance(10) {
		return not(isNull(a))
	}
	if g.chance(30) {
		a = g.expr(columns, k, depth)
	}
	var test expr
	switch {
	case k == boolean:
		test = a
	case k == text && g.chance(40):
		test = like(a, pick(g, "a%", "%b%", "_%", "__", "%é", "", "%r%"))
	case g.chance(15):
		test = between(a, g.constant(k), g.expr(columns, k, depth))
	case g.chance(18):
		list := make([]expr, pick(g, 1, 3, 10))
		for i := range list {
			list[i] = g.constant(k)
		}
		test = in(a, list)
	default:
		other := g.expr(columns, k, depth)
		if other.sql == a.sql || g.chance(30) {
			other = g.constant(k)
		}
		return comparison(pick(g, "=", "<>", "<>", "<", "<=", ">", ">=", ">="), a, other)
	}
	if g.chance(50) {
		return not(test)
	}
	return test
}

// maybe returns a clause with one condition, or with none.
func (g *generator) maybe(percent int, columns []expr) []expr {
	if g.chance(percent) {
		return []expr{g.condition(columns, 2)}
	}
	return nil
}

func (g *generator) call(columns []expr) call {
	c := call{distinct: g.chance(25), filter: g.maybe(25, columns)}
	c.name = pick(g, "COUNT", "COUNT", "COUNT", "SUM", "SUM", "SUM", "AVG", "AVG", "MIN", "MIN", "MAX", "MAX",
		"VAR_POP", "VAR_SAMP", "VARIANCE", "STDDEV_POP", "STDDEV_SAMP", "STDDEV")
	switch c.name {
	case "COUNT", "MIN", "MAX":
		c.argument = g.expr(columns, pick(g, columns...).kind, 1)
	case "SUM", "AVG":
		c.argument = g.expr(columns, pick(g, bigint, bigint, double, rough), 1)
	default:
		c.argument = g.expr(columns, pick(g, bigint, double), 1)
	}
	switch {
	case c.name == "COUNT" && g.chance(40):
		c.argument, c.distinct = literal(boolean, true), false
		c.argument.sql = "*"
	case c.argument.kind == rough: // It may be large, so its terms must not cancel.
		c.argument, c.distinct = magnitude(c.argument), false
	}
	return c
}
