package syntax

import (
	"math"
	"strconv"
	"strings"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/diag"
)

// How tightly operators bind, from the loosest. The order is Flink's, in which || is a product.
const (
	orLevel = iota + 1
	andLevel
	notLevel
	isLevel
	compareLevel
	matchLevel // IN, BETWEEN and LIKE.
	sumLevel
	productLevel
	signLevel
)

// level returns that of the operator that comes next, or 0 if none does.
func (p *parser) level() int {
	switch p.token().key {
	case "OR":
		return orLevel
	case "AND", "&&":
		return andLevel
	case "IS":
		return isLevel
	case "=", "<>", "!=", "<", "<=", ">", ">=", "==":
		return compareLevel
	case "NOT", "IN", "BETWEEN", "LIKE", "ILIKE", "RLIKE", "SIMILAR":
		return matchLevel
	case "+", "-":
		return sumLevel
	case "*", "/", "%", "||":
		return productLevel
	case "::", "[":
		return signLevel
	}
	return 0
}

func (p *parser) expr() Expr { return p.exprFrom(orLevel) }

// exprFrom parses an expression whose operators bind at least as tightly as least.
func (p *parser) exprFrom(least int) Expr {
	defer p.descend()()
	left := p.prefix()
	for level := p.level(); level >= least; level = p.level() {
		left = p.infix(left, level)
	}
	return left
}

// over returns the node above children, some of which may be nil. A chain of operators is parsed
// by a loop, so the depth of recursion does not bound the tree's height.
func (p *parser) over(pos diag.Pos, children ...Expr) node {
	n := node{pos: pos}
	for _, child := range children {
		if child != nil {
			n.below = max(n.below, child.height())
		}
	}
	p.checkDepth(pos, n.height())
	return n
}

func (p *parser) operator(pos diag.Pos, name string, args ...Expr) Expr {
	return &Call{node: p.over(pos, args...), Name: name, Args: args, Operator: true}
}

func (p *parser) prefix() Expr {
	pos := p.pos()
	switch {
	case p.accept("NOT"):
		return p.operator(pos, "NOT", p.exprFrom(notLevel))
	case p.at("-") && p.ahead[1].kind == numberToken:
		// The least integer has no positive twin to negate.
		p.advance()
		return p.number(pos, "-")
	case p.accept("-"):
		operand := p.exprFrom(signLevel)
		if months, ok := operand.(*Months); ok {
			return &Months{node{pos: pos}, -months.Count}
		}
		return p.operator(pos, "-", operand)
	case p.accept("+"):
		return p.operator(pos, "+", p.exprFrom(signLevel))
	}
	return p.primary()
}

func (p *parser) infix(left Expr, level int) Expr {
	pos, key := p.pos(), p.token().key
	switch key {
	case "==":
		p.unsupported(pos, "the operator ==", "write =")
	case "&&":
		p.unsupported(pos, "the operator &&", "write AND")
	case "::":
		p.unsupported(pos, "the operator ::", "write CAST(value AS type)")
	case "[":
		p.unsupported(pos, "indexing an ARRAY or MAP", flatColumns)
	case "!=":
		key = "<>"
	}
	switch level {
	case orLevel, andLevel:
		args := []Expr{left}
		for p.accept(key) {
			args = append(args, p.exprFrom(level+1))
		}
		return p.operator(pos, key, args...)
	case isLevel:
		return p.is(left)
	case matchLevel:
		if p.accept("NOT") {
			return p.operator(pos, "NOT", p.match(left))
		}
		return p.match(left)
	}
	p.advance()
	return p.operator(pos, key, left, p.exprFrom(level+1))
}

func (p *parser) is(left Expr) Expr {
	pos, name := p.pos(), "IS "
	p.advance()
	if p.accept("NOT") {
		name += "NOT "
	}
	switch key := p.token().key; key {
	case "UNKNOWN":
		p.advance()
		return p.operator(pos, name+"NULL", left)
	case "NULL", "TRUE", "FALSE":
		p.advance()
		return p.operator(pos, name+key, left)
	case "DISTINCT":
		p.expect("DISTINCT", "FROM")
		return p.operator(pos, name+"DISTINCT FROM", left, p.exprFrom(matchLevel))
	}
	p.expected("NULL, TRUE, FALSE or DISTINCT FROM", p.misspelt("to compare values, use = or <>", "NULL", "TRUE", "FALSE", "DISTINCT"))
	return left
}

func (p *parser) match(left Expr) Expr {
	pos, key := p.pos(), p.token().key
	args := []Expr{left}
	switch {
	case p.accept("IN"):
		p.refuseSubquery()
		p.parenthesised(func() {
			p.list(func() { args = append(args, p.expr()) })
		})
	case p.accept("BETWEEN"):
		if p.at("SYMMETRIC") {
			p.unsupported(p.pos(), "BETWEEN SYMMETRIC", "write BETWEEN LEAST(a, b) AND GREATEST(a, b)")
		}
		p.accept("ASYMMETRIC")
		args = append(args, p.exprFrom(sumLevel))
		p.expect("AND")
		args = append(args, p.exprFrom(sumLevel))
	case p.accept("LIKE"):
		args = append(args, p.exprFrom(sumLevel))
		if p.accept("ESCAPE") {
			args = append(args, p.exprFrom(sumLevel))
		}
	case key == "ILIKE", key == "RLIKE", key == "SIMILAR":
		p.unsupported(pos, key, "use LIKE, on LOWER(text) to ignore case")
	default:
		p.expected("IN, BETWEEN or LIKE after NOT", "to test for a value, write IS NOT NULL")
	}
	return p.operator(pos, key, args...)
}

func (p *parser) refuseSubquery() {
	if p.at("(", "SELECT") || p.at("(", "WITH") {
		p.unsupported(p.pos(), "a subquery in an expression", "a subquery can stand only in FROM")
	}
}

func literal(pos diag.Pos, v batch.Value) Expr { return &Literal{node{pos: pos}, v} }

func null(pos diag.Pos) Expr { return literal(pos, batch.Value{Null: true}) }

func stringLiteral(pos diag.Pos, text string) Expr {
	return literal(pos, batch.Value{Type: batch.Of(batch.String), Text: text})
}

func (p *parser) primary() Expr {
	pos, t, next := p.pos(), p.token(), p.ahead[1]
	switch {
	case t.kind == numberToken:
		return p.number(pos, "")
	case t.kind == stringToken:
		return stringLiteral(pos, p.advance().text)
	case p.accept("NULL"):
		return null(pos)
	case p.accept("TRUE"):
		return literal(pos, batch.Value{Type: batch.Of(batch.Bool), Int: 1})
	case p.accept("FALSE"):
		return literal(pos, batch.Value{Type: batch.Of(batch.Bool)})
	case p.at("("):
		return p.group()
	case p.at("CASE"):
		return p.caseExpr()
	case p.atInterval():
		return p.interval()
	case next.kind == stringToken && p.accept("TIMESTAMP"):
		return &Timestamp{node{pos: pos}, p.advance().text}
	case next.kind == stringToken && (t.key == "DATE" || t.key == "TIME"):
		p.unsupported(pos, "the type "+t.key, "write TIMESTAMP '2024-01-31 00:00:00'")
	case next.key == "[" && (t.key == "ARRAY" || t.key == "MAP"), p.at("ROW", "("):
		p.unsupported(pos, "the type "+t.key, "select each value as a column of its own")
	case !p.atName():
		hint := "look for a stray comma or operator before this"
		if t.kind == wordToken {
			hint += "; a column of that name is written `" + t.text + "`"
		}
		p.expected("an expression", hint)
	case next.key == "(":
		return p.call()
	case t.key == "CURRENT_TIMESTAMP", t.key == "LOCALTIMESTAMP":
		p.advance()
		return &Call{node: node{pos: pos}, Name: t.key}
	case t.key == "CURRENT_DATE", t.key == "CURRENT_TIME", t.key == "LOCALTIME":
		p.unsupported(pos, t.key, "use CURRENT_TIMESTAMP")
	default:
		return p.column()
	}
	return null(pos)
}

func (p *parser) group() (e Expr) {
	p.refuseSubquery()
	pos := p.pos()
	p.parenthesised(func() {
		if e = p.expr(); p.at(",") {
			p.unsupported(pos, "a ROW of several values", "remove the parentheses, or compare the values one by one")
		}
	})
	return e
}

func (p *parser) column() Expr {
	c := &Column{node: node{pos: p.pos()}}
	c.Name = p.anyName()
	if t := p.token(); t.kind == numberToken && t.text[0] == '.' {
		p.fail(c.pos, "a name with a dot in it needs quotes", "write `"+c.Name.Text+shorten(t.text)+"` in backticks")
	}
	if !p.accept(".") {
		return c
	}
	if kind := p.token().kind; kind != wordToken && kind != quotedToken {
		p.expected("a column's name", "write table.column")
	}
	c.Table, c.Name = c.Name, p.anyName()
	if p.at(".") {
		p.unsupported(c.pos, "a field of a ROW", "write table.column, and put a name that has a dot in backticks")
	}
	return c
}

func (p *parser) number(pos diag.Pos, sign string) Expr {
	text := sign + p.advance().text
	if strings.ContainsAny(text, ".eE") {
		f, err := strconv.ParseFloat(text, 64)
		if err != nil {
			p.fail(pos, shorten(text)+" is too large for a DOUBLE", "the largest is about 1.8e308")
		}
		if f == 0 {
			f = 0 // SQL has no literal for a negative zero.
		}
		return literal(pos, batch.Value{Type: batch.Of(batch.Double), Float: f})
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		p.fail(pos, shorten(text)+" is too large for a BIGINT", "add .0 to make it a DOUBLE")
	}
	kind := batch.Int
	if n < math.MinInt32 || n > math.MaxInt32 {
		kind = batch.BigInt
	}
	return literal(pos, batch.Value{Type: batch.Of(kind), Int: n})
}

func (p *parser) caseExpr() Expr {
	pos := p.pos()
	p.advance()
	s := &Switch{Else: null(pos)}
	if !p.at("WHEN") {
		s.Operand = p.expr()
	}
	var parts []Expr
	for more := true; more; more = p.at("WHEN") {
		var arm Arm
		p.expect("WHEN")
		arm.Values = []Expr{p.expr()}
		for s.Operand != nil && p.accept(",") {
			arm.Values = append(arm.Values, p.expr())
		}
		p.expect("THEN")
		arm.Result = p.expr()
		s.Arms = append(s.Arms, arm)
		parts = append(append(parts, arm.Values...), arm.Result)
	}
	if p.accept("ELSE") {
		s.Else = p.expr()
	}
	p.expect("END")
	parts = append(parts, s.Else)
	if s.Operand == nil {
		return p.operator(pos, "CASE", parts...)
	}
	s.node = p.over(pos, append(parts, s.Operand)...)
	return s
}
