package oracle

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
)

// grouping is SELECT with GROUP BY, over rows that are each in one window.
type grouping struct {
	selection
	keys   []expr // The window's columns come first.
	calls  []call
	having []expr // One or none.
}

func (g *grouping) sql() string {
	return g.selection.sql() + clause("GROUP BY", g.keys) + clause("HAVING", g.having)
}

// group is the keys of a group and, for each call, the arguments that its rows have given.
type group struct {
	keys      []value
	arguments [][]value
}

func (g *grouping) rows(w *world, in scope) []row {
	operands := slices.Clone(g.keys)
	for _, c := range g.calls {
		operands = append(operands, c.operand())
	}
	var ids []string
	groups := map[string]group{}
	for _, r := range filter(g.from.rows(w, in), g.where) {
		values := make([]value, len(operands))
		for i, operand := range operands {
			values[i] = operand.outcome(r)
		}
		if !w.admit(r, values) {
			continue
		}
		if r.paneEnd <= r.watermark {
			w.late[r.id] = true
			continue
		}
		keys, arguments := values[:len(g.keys)], values[len(g.keys):]
		id := join(keys, ",", show)
		if _, known := groups[id]; !known {
			ids, groups[id] = append(ids, id), group{keys, make([][]value, len(g.calls))}
		}
		for i, argument := range arguments {
			groups[id].arguments[i] = append(groups[id].arguments[i], argument)
		}
	}

	var results []row
	for _, id := range ids {
		r := row{values: map[string]value{}, site: in.site(w.hub), result: true, watermark: never}
		r.id = fmt.Sprintf("%p %s %s", g, r.site, id)
		for i, key := range g.keys {
			r.values[key.sql] = groups[id].keys[i]
		}
		ok := true
		for i, c := range g.calls {
			v := c.over(groups[id].arguments[i])
			r.values[c.column().sql], ok = v, ok && !failed(v)
		}
		if ok {
			results = append(results, r)
		} else {
			w.reject(r)
		}
	}
	return project(filter(results, g.having), g.items)
}

// call is a call of an aggregate function.
type call struct {
	name     string
	argument expr // Its text is * for COUNT(*).
	distinct bool
	filter   []expr // One or none.
}

// operand is what a row gives the call: NULL if it does not pass the filter.
func (c call) operand() expr {
	if len(c.filter) == 0 {
		return c.argument
	}
	return choice(c.filter[0], c.argument, literal(c.argument.kind, nil))
}

// column returns what stands for the call in the select list and in HAVING.
func (c call) column() expr {
	inside := c.argument.sql
	if c.distinct {
		inside = "DISTINCT " + inside
	}
	column := c.operand().named(c.name + "(" + inside + ")")
	column.risky, column.mayFail = false, column.mayFail || column.risky
	if len(c.filter) > 0 {
		column.sql += " FILTER (WHERE " + c.filter[0].sql + ")"
	}
	switch {
	case c.name == "COUNT":
		column.kind = bigint
	case c.name == "MIN", c.name == "MAX":
	case c.name == "SUM" && (column.kind == integer || column.kind == bigint):
		column.mayFail = true
	default:
		column.kind = rough
	}
	return column
}

// over computes the call exactly, and rounds only its result.
func (c call) over(arguments []value) value {
	var values []value
	for _, v := range arguments {
		if v != nil && (!c.distinct || !slices.Contains(values, v)) {
			values = append(values, v)
		}
	}
	switch {
	case c.name == "COUNT":
		return int64(len(values))
	case len(values) == 0:
		return nil
	case c.name == "MIN":
		return slices.MinFunc(values, compare)
	case c.name == "MAX":
		return slices.MaxFunc(values, compare)
	}
	sum, n := new(big.Rat), int64(len(values))
	for _, v := range values {
		sum.Add(sum, exact(v))
	}
	mean := new(big.Rat).Quo(sum, big.NewRat(n, 1))
	switch {
	case c.name == "AVG":
		return rounded(mean)
	case c.name == "SUM" && c.column().kind == rough:
		return rounded(sum)
	case c.name == "SUM":
		return c.argument.kind.fit(sum.Num())
	}
	squares := new(big.Rat)
	for _, v := range values {
		distance := new(big.Rat).Sub(exact(v), mean)
		squares.Add(squares, distance.Mul(distance, distance))
	}
	if !strings.HasSuffix(c.name, "_POP") {
		n--
	}
	if n == 0 {
		return nil
	}
	variance := rounded(squares.Quo(squares, big.NewRat(n, 1)))
	if strings.HasPrefix(c.name, "STDDEV") {
		return math.Sqrt(variance)
	}
	return variance
}

func exact(number value) *big.Rat {
	if n, ok := number.(int64); ok {
		return big.NewRat(n, 1)
	}
	return new(big.Rat).SetFloat64(number.(float64))
}

func rounded(r *big.Rat) float64 {
	f, _ := r.Float64()
	return f
}
