package expr

import (
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/usercode"
)

// Function is a scalar function that a user has written in Go.
type Function struct {
	params   []batch.Type
	nullable []bool
	result   batch.Type
	start    func() usercode.Mapper
	def      *definition
}

// NewFunction returns a function whose name is in upper case. The result is NULL, with no call,
// where an argument is NULL and its parameter is not nullable. The mappers that start returns make
// one row for each that they do not fail. If start is nil, calls can be typed but not evaluated.
func NewFunction(name string, params []batch.Type, nullable []bool, result batch.Type, start func() usercode.Mapper) *Function {
	f := &Function{params: params, nullable: nullable, result: result, start: start}
	f.def = &definition{names: name, run: f.run, fails: always, user: true}
	return f
}

// Call is as the package's Call.
func (f *Function) Call(args ...*Expr) (*Expr, error) {
	args, err := Pass(f.def.names, f.params, args)
	if err != nil {
		return nil, err
	}
	return &Expr{Op: OpCall, Type: f.result, Name: f.def.names, Args: args, def: f.def}, nil
}

// InGo reports whether e is a call of a Function.
func (e *Expr) InGo() bool { return e.Op == OpCall && e.def.user }

// Pass converts the arguments of a call to the kinds of its parameters, as Assign would.
func Pass(name string, params []batch.Type, args []*Expr) ([]*Expr, error) {
	passed, fit := slices.Clone(args), len(args) == len(params)
	for i := 0; fit && i < len(args); i++ {
		if args[i].Type.Kind != params[i].Kind {
			var err error
			passed[i], err = Assign(args[i], params[i])
			fit = err == nil
		}
	}
	if fit {
		return passed, nil
	}
	kinds := make([]string, len(params))
	for i, t := range params {
		kinds[i] = t.Kind.String()
	}
	return nil, errorf("cannot apply %s to (%s)", name, typeList(args)).
		WithHint("%s takes (%s); CAST changes a value's type", name, strings.Join(kinds, ", "))
}

// userCall is the working space of one call of a Function.
type userCall struct {
	code       usercode.Mapper
	in         []*batch.Column
	constants  []batch.Column // Constant arguments, with a row for each of the batch.
	made       [1]*batch.Column
	rows, from []uint32
	order      []uint32 // For batch.Sequence.
	failed     batch.Failures
}

func (f *Function) run(n *node) {
	c := stateOf[userCall](n)
	if c.code == nil {
		c.code, c.made[0] = f.start(), batch.NewColumn(f.result)
		c.in, c.constants = make([]*batch.Column, len(n.in)), make([]batch.Column, len(n.in))
	}
	c.order = batch.Sequence(c.order, n.batch.Len)
	c.rows = append(c.rows[:0], c.order...)
	if n.need != nil || len(n.failed) > 0 {
		c.rows = slices.DeleteFunc(c.rows, func(row uint32) bool {
			return n.need != nil && !n.need[row] || len(n.failed) > 0 && n.failed[row]
		})
	}
	for i, v := range n.in {
		if c.in[i] = v.Column; v.mask == 0 {
			c.in[i] = &c.constants[i]
			for c.in[i].Type = v.Type; c.in[i].Len() < n.batch.Len; {
				c.in[i].AppendColumn(v.Column)
			}
		}
		if !f.nullable[i] && v.HasNulls() {
			c.rows = slices.DeleteFunc(c.rows, func(row uint32) bool { return v.isNull(int(row)) })
		}
	}
	c.made[0].Reset()
	c.failed = c.failed[:0]
	c.from = c.code.Map(c.in, c.rows, c.made[:], c.from[:0], &c.failed)
	for _, failure := range c.failed {
		n.row = int(failure.Row)
		n.report(failure.Reason)
	}
	if len(c.from) == n.batch.Len {
		n.out, *c.made[0] = *c.made[0], n.out
		return
	}
	for i, row := range c.from {
		for n.out.Len() < int(row) {
			n.out.AppendNull()
		}
		n.out.AppendRows(c.made[0], c.order[i:i+1])
	}
	for n.out.Len() < n.batch.Len {
		n.out.AppendNull()
	}
}
