package oracle

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// expr is an expression and its text.
type expr struct {
	sql     string
	kind    kind
	args    []expr
	compute func(row) value // Nil for a column.
	// risky says that the engine may take it for one that can fail. A column has it if its maker does.
	risky bool
	// mayFail marks a column that rejects a row for all queries if any of them uses it, as a stored
	// column or an aggregate does, and the columns that are made from one.
	mayFail bool
}

// eval first looks the expression up by its text. That finds columns and, in the result of a
// GROUP BY, the keys and the aggregate calls.
func (e expr) eval(r row) value {
	if v, found := r.values[e.sql]; found {
		return v
	}
	return e.compute(r)
}

func (e expr) text() string { return e.sql }

// named returns the column that holds e's value.
func (e expr) named(name string) expr {
	return expr{sql: name, kind: e.kind, risky: e.isRisky(), mayFail: e.anywhere(func(part expr) bool { return part.mayFail })}
}

// isRisky counts any text that is computed, as it may be too long.
func (e expr) isRisky() bool {
	return e.anywhere(func(part expr) bool { return part.risky || part.kind == text && len(part.args) > 0 })
}

func (e expr) readsSite() bool {
	return e.anywhere(func(part expr) bool { return part.sql == site().sql })
}

// readsFailure reports whether e names a column that has failed, even in a branch that r skips.
func (e expr) readsFailure(r row) bool {
	if v, found := r.values[e.sql]; found {
		return failed(v)
	}
	return slices.ContainsFunc(e.args, func(arg expr) bool { return arg.readsFailure(r) })
}

// outcome is eval for a whole expression.
func (e expr) outcome(r row) value {
	if e.readsFailure(r) {
		return failure{}
	}
	return e.eval(r)
}

// conjuncts returns the conditions that AND joins.
func (e expr) conjuncts() []expr {
	if len(e.args) == 2 && e.sql == connective("AND", e.args[0], e.args[1]).sql {
		return slices.Concat(e.args[0].conjuncts(), e.args[1].conjuncts())
	}
	return []expr{e}
}

func (e expr) anywhere(test func(expr) bool) bool {
	return test(e) || slices.ContainsFunc(e.args, func(arg expr) bool { return arg.anywhere(test) })
}

func (e expr) failing() expr {
	e.risky = true
	return e
}

// form makes an expression whose text is a format with a verb for each argument.
func form(k kind, format string, args []expr, compute func(row) value) expr {
	texts := make([]any, len(args))
	for i, arg := range args {
		texts[i] = arg.sql
	}
	return expr{sql: fmt.Sprintf(format, texts...), kind: k, args: args, compute: compute}
}

// eager makes an expression that evaluates all of its arguments, and fails if one does.
func eager(k kind, format string, args []expr, f func([]value) value) expr {
	return form(k, format, args, func(r row) value {
		values, ok := evalAll(args, r)
		if !ok {
			return failure{}
		}
		return f(values)
	})
}

// strict is like eager, but NULL if any argument is.
func strict(k kind, format string, args []expr, f func([]value) value) expr {
	return eager(k, format, args, func(values []value) value {
		if slices.Contains(values, nil) {
			return nil
		}
		return f(values)
	})
}

func evalAll(exprs []expr, r row) (values []value, ok bool) {
	for _, e := range exprs {
		values = append(values, e.eval(r))
	}
	return values, !slices.ContainsFunc(values, failed)
}

func literal(k kind, v value) expr {
	e := expr{sql: show(v), kind: k, compute: func(row) value { return v }}
	if v == nil {
		e.sql = "CAST(NULL AS " + k.sql() + ")"
	} else if n, ok := v.(int64); ok {
		if e.kind = integer; failed(integer.fit(big.NewInt(n))) {
			e.kind = bigint
		}
	}
	return e
}

func site() expr { return form(text, "SITE()", nil, func(r row) value { return r.site }) }

// arithmetic is + - * / or % of integers. As in Flink, a remainder has the type of its divisor.
func arithmetic(op string, a, b expr) expr {
	k := max(a.kind, b.kind)
	if op == "%" {
		k = b.kind
	}
	return strict(k, "(%s "+strings.ReplaceAll(op, "%", "%%")+" %s)", []expr{a, b}, func(v []value) value {
		x, y := big.NewInt(v[0].(int64)), big.NewInt(v[1].(int64))
		if y.Sign() == 0 && (op == "/" || op == "%") {
			return failure{}
		}
		apply := map[string]func(x, y *big.Int) *big.Int{"+": x.Add, "-": x.Sub, "*": x.Mul, "/": x.Quo, "%": x.Rem}
		return k.fit(apply[op](x, y))
	}).failing()
}

func floatArithmetic(op string, a, b expr) expr {
	return strict(double, "(%s "+op+" %s)", []expr{a, b}, func(v []value) value {
		x, y := v[0].(float64), v[1].(float64)
		return map[string]float64{"+": x + y, "-": x - y, "*": x * y, "/": x / y}[op]
	})
}

func magnitude(a expr) expr {
	return strict(a.kind, "ABS(%s)", []expr{a}, func(v []value) value { return math.Abs(v[0].(float64)) })
}

// toInteger casts an integer, a double or a string.
func toInteger(k kind, a expr) expr {
	return strict(k, "CAST(%s AS "+k.sql()+")", []expr{a}, func(v []value) value {
		if f, ok := v[0].(float64); ok {
			v[0] = int64(f)
		}
		n, ok := new(big.Int).SetString(fmt.Sprint(v[0]), 10)
		if !ok {
			return failure{}
		}
		return k.fit(n)
	}).failing()
}

func toDouble(a expr) expr {
	return strict(double, "CAST(%s AS DOUBLE)", []expr{a}, func(v []value) value { return float64(v[0].(int64)) })
}

func toText(a expr) expr {
	return strict(text, "CAST(%s AS STRING)", []expr{a}, func(v []value) value { return strconv.FormatInt(v[0].(int64), 10) })
}

func concat(a, b expr) expr {
	return strict(text, "(%s || %s)", []expr{a, b}, func(v []value) value { return v[0].(string) + v[1].(string) })
}

func fromEpochMillis(a expr) expr {
	return strict(timestamp, "TO_TIMESTAMP_LTZ(%s, 3)", []expr{a}, func(v []value) value { return instant(v[0].(int64)) })
}

func shift(a expr, millis int64) expr {
	return strict(timestamp, "(%s + "+interval(millis)+")", []expr{a}, func(v []value) value { return v[0].(instant) + instant(millis) }).failing()
}

func second(a expr) expr {
	return strict(bigint, "EXTRACT(SECOND FROM %s)", []expr{a}, func(v []value) value {
		return int64(time.UnixMilli(int64(v[0].(instant))).UTC().Second())
	})
}

// holds compares two values, either of which may be NULL.
func holds(op string, a, b value) value {
	if a == nil || b == nil {
		return nil
	}
	order := compare(a, b)
	return map[string]bool{"=": order == 0, "<>": order != 0, "<": order < 0, "<=": order <= 0, ">": order > 0, ">=": order >= 0}[op]
}

// settle is OR of truth values if decisive is true, and AND if it is false.
func settle(decisive bool, values ...value) value {
	switch {
	case slices.Contains(values, value(decisive)):
		return decisive
	case slices.Contains(values, nil):
		return nil
	default:
		return !decisive
	}
}

func comparison(op string, a, b expr) expr {
	return eager(boolean, "(%s "+op+" %s)", []expr{a, b}, func(v []value) value { return holds(op, v[0], v[1]) })
}

func between(a, low, high expr) expr {
	return eager(boolean, "(%s BETWEEN %s AND %s)", []expr{a, low, high}, func(v []value) value {
		return settle(false, holds(">=", v[0], v[1]), holds("<=", v[0], v[2]))
	})
}

func in(a expr, list []expr) expr {
	format := "(%s IN (%s" + strings.Repeat(", %s", len(list)-1) + "))"
	return eager(boolean, format, append([]expr{a}, list...), func(v []value) value {
		var matches []value
		for _, item := range v[1:] {
			matches = append(matches, holds("=", v[0], item))
		}
		return settle(true, matches...)
	})
}

func like(a expr, pattern string) expr {
	re := regexp.MustCompile("(?s)^" + strings.NewReplacer("%", ".*", "_", ".").Replace(regexp.QuoteMeta(pattern)) + "$")
	return strict(boolean, "(%s LIKE %s)", []expr{a, literal(text, pattern)}, func(v []value) value { return re.MatchString(v[0].(string)) })
}

func not(a expr) expr {
	return strict(boolean, "(NOT %s)", []expr{a}, func(v []value) value { return !v[0].(bool) })
}

func isNull(a expr) expr {
	return eager(boolean, "(%s IS NULL)", []expr{a}, func(v []value) value { return v[0] == nil })
}

// connective is AND or OR. It leaves b alone if a settles the matter.
func connective(op string, a, b expr) expr {
	return form(boolean, "(%s "+op+" %s)", []expr{a, b}, func(r row) value {
		x := a.eval(r)
		if x == (op == "OR") || failed(x) {
			return x
		}
		y := b.eval(r)
		if failed(y) {
			return y
		}
		return settle(op == "OR", x, y)
	})
}

func choice(condition, then, otherwise expr) expr {
	return form(max(then.kind, otherwise.kind), "CASE WHEN %s THEN %s ELSE %s END", []expr{condition, then, otherwise}, func(r row) value {
		switch condition.eval(r) {
		case failure{}:
			return failure{}
		case true:
			return then.eval(r)
		default:
			return otherwise.eval(r)
		}
	})
}

func coalesce(a, b expr) expr {
	return form(max(a.kind, b.kind), "COALESCE(%s, %s)", []expr{a, b}, func(r row) value {
		if v := a.eval(r); v != nil {
			return v
		}
		return b.eval(r)
	})
}
