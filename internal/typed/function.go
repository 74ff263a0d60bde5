package typed

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/usercode"
)

// Limits on the strings that a function returns. They are those of SQL's own functions.
const (
	maxResultBytes       = 16 << 20
	maxResultColumnBytes = 1 << 30
)

// Function is a Go function as SQL sees it.
type Function struct {
	Params   []batch.Type
	Nullable []bool // Which parameters are pointers.
	Result   batch.Type
	Start    func() usercode.Mapper
}

// rowCall calls a function for one row. It appends the result to out unless it fails.
type rowCall func(in *arguments, row int, out *batch.Column) error

// NewFunction adapts fn, a func of scalars that returns a scalar and perhaps an error.
func NewFunction(name string, fn any) (*Function, error) {
	v := reflect.ValueOf(fn)
	if v.Kind() != reflect.Func || v.IsNil() {
		return nil, fmt.Errorf("it is %T, not a func that can be called; give one such as strings.ToUpper", fn)
	}
	t := v.Type()
	if t.IsVariadic() {
		return nil, errors.New("it is variadic; wrap it in a func with a fixed number of parameters")
	}
	if t.NumOut() != 1 && (t.NumOut() != 2 || t.Out(1) != reflect.TypeFor[error]()) {
		return nil, errors.New("it must return one value, or a value and an error")
	}
	f := &Function{}
	params := make([]sqlScalar, t.NumIn())
	for i := range params {
		var err error
		if params[i], err = sqlScalarOf(t.In(i)); err != nil {
			return nil, fmt.Errorf("parameter %d %w", i+1, err)
		}
		f.Params, f.Nullable = append(f.Params, params[i].Type), append(f.Nullable, t.In(i).Kind() == reflect.Pointer)
	}
	result, err := sqlScalarOf(t.Out(0))
	if err != nil {
		return nil, fmt.Errorf("its result %w", err)
	}
	f.Result = result.Type
	direct := directCall(fn)
	f.Start = func() usercode.Mapper {
		c := &functionCaller{where: "function " + name, call: direct, in: arguments{texts: make([]string, len(params))}}
		if direct == nil {
			c.call = reflectedCall(v, params, result)
		}
		return c
	}
	return f, nil
}

func reflectedCall(fn reflect.Value, params []sqlScalar, result sqlScalar) rowCall {
	values := make([]reflect.Value, len(params))
	for i := range values {
		values[i] = reflect.New(fn.Type().In(i)).Elem()
	}
	return func(in *arguments, row int, out *batch.Column) error {
		for i, param := range params {
			if !param.set(values[i], in, i, row) {
				return fmt.Errorf("argument %d does not fit in Go's %s", i+1, values[i].Type())
			}
		}
		results := fn.Call(values)
		if len(results) == 2 && !results[1].IsNil() {
			return results[1].Interface().(error)
		}
		return result.put(out, results[0])
	}
}

// arguments are those of one batch.
type arguments struct {
	columns []*batch.Column
	texts   []string // A copy of each column's bytes, once it is needed, which its strings share.
}

func (a *arguments) text(arg, row int) string {
	c := a.columns[arg]
	if a.texts[arg] == "" {
		a.texts[arg] = string(c.Bytes)
	}
	end := int(c.Ends[row])
	return a.texts[arg][end-len(c.Text(row)) : end]
}

type functionCaller struct {
	where string
	call  rowCall
	in    arguments
}

func (c *functionCaller) Map(in []*batch.Column, rows []uint32, out []*batch.Column, from []uint32, failed *batch.Failures) []uint32 {
	c.in.columns = in
	defer clear(c.in.texts)
	eachGuarded(c.where, len(rows), func(i int) error {
		err := c.call(&c.in, int(rows[i]), out[0])
		if err == nil {
			from = append(from, rows[i])
		}
		return err
	}, func(i int, reason string) { failed.Add(int(rows[i]), reason) })
	return from
}

// eachGuarded calls a user's code for each number below n, and tells failed of errors and panics.
func eachGuarded(where string, n int, call func(i int) error, failed func(i int, reason string)) {
	for i := 0; i < n; i++ {
		if p := usercode.Try(where, func() {
			for ; i < n; i++ {
				if err := call(i); err != nil {
					failed(i, usercode.Brief(err.Error()))
				}
			}
		}); p != nil {
			failed(i, p.Error())
		}
	}
}

// guarded calls a user's code, whose error or panic fails the task. The error is not wrapped, as
// the runtime would take io.EOF or a cancelled context for its own.
func guarded(where string, call func() error) (err error) {
	if p := usercode.Try(where, func() {
		if err = call(); err != nil {
			err = fmt.Errorf("%s: %s", where, usercode.Brief(err.Error()))
		}
	}); p != nil {
		return p
	}
	return err
}
