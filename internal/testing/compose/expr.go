package compose

import (
	"fmt"
	"slices"
	"strings"
)

// role is what a timestamp means to the operators that read it.
type role int

const (
	plain role = iota
	eventTime
	windowStart
	windowEnd
)

type expr struct {
	sql  string
	kind kind
	role role
	eval func(row) value
}

type condition struct {
	sql   string
	holds func(row) bool
}

var always = condition{"TRUE", func(row) bool { return true }}

func (c condition) and(other condition) condition {
	if c.sql == always.sql {
		return other
	}
	return condition{c.sql + " AND " + other.sql, func(r row) bool { return c.holds(r) && other.holds(r) }}
}

// at is the expression sql, which the evaluator has put in column i.
func at(i int, sql string, k kind, ro role) expr {
	return expr{sql, k, ro, func(r row) value { return r.values[i] }}
}

func evalAll(list []expr, r row) []value { return each(list, func(e expr) value { return e.eval(r) }) }

func commas(list []expr) string {
	return strings.Join(each(list, func(e expr) string { return e.sql }), ", ")
}

// clause returns nothing for an empty list.
func clause(keyword string, list []expr) string {
	if len(list) == 0 {
		return ""
	}
	return keyword + commas(list)
}

func ofKind(list []expr, kinds ...kind) []expr {
	return keep(list, func(e expr) bool { return slices.Contains(kinds, e.kind) })
}

func timeless(list []expr) []expr { return ofKind(list, integer, text, decimal, date) }

func withRole(list []expr, ro role) []expr {
	return keep(list, func(e expr) bool { return e.role == ro })
}

// demoted returns the list with the roles taken away, or with all of them if none is named.
func demoted(list []expr, roles ...role) []expr {
	return each(list, func(e expr) expr {
		if len(roles) == 0 || slices.Contains(roles, e.role) {
			e.role = plain
		}
		return e
	})
}

// strict applies f to two values, unless one is NULL.
func strict(format string, k kind, x, y expr, f func(x, y value) value) expr {
	return expr{sql: fmt.Sprintf(format, x.sql, y.sql), kind: k, eval: func(r row) value {
		if a, b := x.eval(r), y.eval(r); a != null && b != null {
			return f(a, b)
		}
		return null
	}}
}

func constant(k kind, v value) expr {
	return expr{sql: k.literal(v), kind: k, eval: func(row) value { return v }}
}

func plus(x, y value) value { return x + y }

// quotient fails where x is zero. Its users must leave those rows out.
func quotient(x expr) expr {
	return strict("(%s / %s)", integer, constant(integer, 6), x, func(x, y value) value {
		if y == 0 {
			return null
		}
		return x / y
	})
}

func nonzero(x expr) condition { return compare(x, "<>", constant(integer, 0)) }

func compare(x expr, op string, y expr) condition {
	return condition{x.sql + " " + op + " " + y.sql, func(r row) bool {
		a, b := x.eval(r), y.eval(r)
		if op == "IS NOT DISTINCT FROM" {
			return a == b
		}
		return a != null && b != null &&
			(a < b && strings.Contains(op, "<") || a == b && strings.Contains(op, "=") || a > b && strings.Contains(op, ">"))
	}}
}

func notNull(x expr) condition {
	return condition{x.sql + " IS NOT NULL", func(r row) bool { return x.eval(r) != null }}
}

func (g *generator) integer(columns []expr) expr { return pick(g, ofKind(columns, integer)...) }

// computed returns an expression that never fails.
func (g *generator) computed(columns []expr) expr {
	x, n := pick(g, timeless(columns)...), g.integer(columns)
	switch {
	case g.oneIn(4):
		other := constant(x.kind, g.value(x.kind))
		return expr{sql: fmt.Sprintf("COALESCE(%s, %s)", x.sql, other.sql), kind: x.kind, eval: func(r row) value {
			if v := x.eval(r); v != null {
				return v
			}
			return other.eval(r)
		}}
	case g.oneIn(6):
		q := quotient(n)
		q.sql = fmt.Sprintf("CASE WHEN %s THEN %s END", nonzero(n).sql, q.sql)
		return q
	case x.kind == decimal:
		return strict("(%s + %s)", decimal, x, n, func(x, n value) value { return x + 100*n })
	case x.kind == date:
		return strict("(%s + INTERVAL '%s' DAY)", date, x, constant(integer, 1), plus)
	case x.kind == integer && g.oneIn(2):
		return strict("(%s + %s)", integer, x, n, plus)
	}
	return strict("MOD(%s, %s)", integer, n, constant(integer, pick[value](g, 2, 3)), func(x, y value) value { return x % y })
}

// condition returns one that never fails, and that most rows pass.
func (g *generator) condition(columns []expr) condition {
	x := pick(g, columns...)
	if g.oneIn(5) {
		x = g.computed(columns)
	}
	switch g.IntN(6) {
	case 0:
		return notNull(x)
	case 1:
		other := g.condition(columns)
		return condition{fmt.Sprintf("(%s IS NULL OR %s)", x.sql, other.sql), func(r row) bool { return x.eval(r) == null || other.holds(r) }}
	}
	return compare(x, pick(g, "<>", "<>", "<=", ">=", ">"), constant(x.kind, g.value(x.kind)))
}

// keys returns from least to most values to group or partition by.
func (g *generator) keys(columns []expr, least, most int) []expr {
	all := shuffled(g, timeless(columns))
	return slices.Clip(all[:min(len(all), least+g.IntN(most-least+1))])
}
