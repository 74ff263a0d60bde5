package expr

import (
	"slices"
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/scalar"
)

// Evaluator computes one expression for batch after batch. It is not safe for concurrent use,
// but the Evaluators of one Expr are independent.
type Evaluator struct {
	root   *node
	pass   pass
	result batch.Column // For a result that is constant or has failed rows.
}

// pass is what the nodes of an Evaluator share while it works on a batch.
type pass struct {
	env   Env
	zone  zone
	times *scalar.TimeParser // Made when it is first needed.
	batch *batch.Batch
	// need is nil, or marks the rows that take the branch being evaluated. The other rows may get
	// any value, and cannot fail.
	need      []bool
	failed    []bool // Empty until a row fails.
	failures  *batch.Failures
	textBytes int // The limit on a column's text.
}

// node is an expression with the memory to evaluate it.
type node struct {
	*pass
	expr     *Expr
	args     []*node
	constant bool // out holds the one value.
	canFail  bool

	in    []vector // The arguments' values.
	out   batch.Column
	row   int    // The row that a function is working on.
	state any    // Whatever the kernel keeps between batches.
	sql   string // expr as a failure shows it, once one has.
}

// kernel fills n.out, which is empty, from n.in.
type kernel func(n *node)

// vector is a column or a constant. A constant has a single row and a mask of zero, so that one
// loop over row&mask serves both without spreading the constant out.
type vector struct {
	*batch.Column
	mask int
}

func (v vector) isNull(row int) bool   { return v.IsNull(row & v.mask) }
func (v vector) int(row int) int64     { return v.Ints[row&v.mask] }
func (v vector) float(row int) float64 { return v.Floats[row&v.mask] }
func (v vector) text(row int) []byte   { return v.Text(row & v.mask) }

// Compile prepares e for evaluation, and computes its constant parts. A nil Env.Zone is UTC, and
// a nil Env.Now is the system's clock.
func Compile(e *Expr, env Env) *Evaluator {
	if env.Now == nil {
		env.Now = time.Now
	}
	v := &Evaluator{
		pass:   pass{env: env, zone: newZone(env.Zone), textBytes: maxColumnBytes},
		result: batch.Column{Type: e.Type},
	}
	v.root = v.pass.compile(e)
	return v
}

func (p *pass) compile(e *Expr) *node {
	n := &node{pass: p, expr: e, out: batch.Column{Type: e.Type}}
	switch e.Op {
	case OpLiteral:
		n.out.Append(e.Value)
		n.constant = true
	case OpCall:
		n.in, n.canFail = make([]vector, len(e.Args)), e.failsItself()
		foldable := !e.def.user && (e.def.reads == readsArguments || e.def.reads == readsPlace)
		for _, arg := range e.Args {
			child := p.compile(arg)
			n.args = append(n.args, child)
			n.canFail = n.canFail || child.canFail
			foldable = foldable && child.constant
		}
		if foldable {
			n.fold()
		}
	}
	return n
}

// fold makes n a constant. One that fails stays a call, to fail only the rows that reach it.
func (n *node) fold() {
	var failures batch.Failures
	n.start(&batch.Batch{Len: 1}, &failures)
	n.eval()
	if len(failures) == 0 {
		n.constant, n.canFail, n.args, n.in, n.state = true, false, nil, nil, nil
	}
}

func (p *pass) start(b *batch.Batch, failures *batch.Failures) {
	p.batch, p.failures, p.failed = b, failures, p.failed[:0]
}

// Eval returns b.Len rows. The column is borrowed, may be one of b's own, and is valid until the
// next Eval. A row that fails is NULL in it, and is added to failed once.
func (v *Evaluator) Eval(b *batch.Batch, failed *batch.Failures) *batch.Column {
	v.pass.start(b, failed)
	result := v.root.eval()
	switch {
	case v.root.constant:
		v.spread(result.Column)
	case v.failedRowHasValue(result.Column):
		v.blankFailed(result.Column)
	default:
		return result.Column
	}
	return &v.result
}

// failedRowHasValue can be true as COALESCE and the like see a failed argument as NULL, and make
// a value of it.
func (v *Evaluator) failedRowHasValue(result *batch.Column) bool {
	for row, failed := range v.pass.failed {
		if failed && !result.IsNull(row) {
			return true
		}
	}
	return false
}

// blankFailed copies result, with NULL for the failed rows.
func (v *Evaluator) blankFailed(result *batch.Column) {
	v.result.Reset()
	for row, failed := range v.pass.failed {
		if failed {
			v.result.AppendNull()
		} else {
			v.result.AppendRows(result, []uint32{uint32(row)})
		}
	}
}

// spread repeats a constant for each row. The rows from the last batch still serve.
func (v *Evaluator) spread(constant *batch.Column) {
	rows := v.pass.batch.Len
	if v.result.HasNulls() && !constant.HasNulls() { // Rows that did not fit must fail afresh.
		v.result.Reset()
	}
	v.result.Truncate(rows)
	for row := v.result.Len(); row < rows; row++ {
		if len(v.result.Bytes)+len(constant.Bytes) > v.pass.textBytes {
			v.root.row = row
			v.root.report(columnTooLong)
			v.result.AppendNull()
			continue
		}
		v.result.AppendColumn(constant)
	}
}

func (n *node) eval() vector {
	switch {
	case n.constant:
		return vector{&n.out, 0}
	case n.expr.Op == OpColumn:
		return vector{n.batch.Columns[n.expr.Column], -1}
	}
	if !n.expr.def.lazy {
		for i, arg := range n.args {
			n.in[i] = arg.eval()
		}
	}
	n.out.Reset()
	n.expr.def.run(n)
	return vector{&n.out, -1}
}

// evalWhere evaluates an argument of a lazy call. If it can fail, it is confined to the rows that
// are needed here and that wanted marks, in memory from scratch.
func (n *node) evalWhere(arg int, scratch *[]bool, wanted func(need []bool)) vector {
	outer := n.need
	if n.args[arg].canFail {
		need := resize(scratch, n.batch.Len)
		wanted(need)
		for row, needed := range outer {
			need[row] = need[row] && needed
		}
		n.need = need
	}
	n.in[arg] = n.args[arg].eval()
	n.need = outer
	return n.in[arg]
}

// resize gives *s a length of n and returns it. What it holds is arbitrary.
func resize[T any](s *[]T, n int) []T {
	*s = slices.Grow((*s)[:0], n)[:n]
	return *s
}

// stateOf returns the kernel's state, which starts as the zero T.
func stateOf[T any](n *node) *T {
	state, ok := n.state.(*T)
	if !ok {
		state = new(T)
		n.state = state
	}
	return state
}

// AppendTrue appends to dst the rows in which a BOOLEAN column is true.
func AppendTrue(dst []uint32, c *batch.Column) []uint32 {
	end := len(dst)
	dst = slices.Grow(dst, len(c.Ints))[:end+len(c.Ints)]
	for row, v := range c.Ints { // A NULL holds zero.
		dst[end] = uint32(row)
		end += int(v & 1)
	}
	return dst[:end]
}
