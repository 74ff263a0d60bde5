package headwater

import (
	"errors"
	"strings"

	"github.com/headwater/headwater/internal/flow"
	"github.com/headwater/headwater/internal/rowtype"
	"github.com/headwater/headwater/internal/typed"
)

// RegisterFunction lets the pipeline's SQL call fn by name, in any letter case.
//
// fn returns one value, and perhaps an error. Its parameters and result are bools, numbers, strings,
// []byte, [time.Time] or [time.Duration], or pointers to those, which are nil for NULL. If any other
// parameter's argument is NULL, so is the result, and fn is not called. An error or a panic rejects
// the row.
//
// fn is called from several goroutines at once, and perhaps more than once for a row, so its result
// should depend on its arguments alone.
func (p *Pipeline) RegisterFunction(name string, fn any) {
	at, name := caller(), strings.ToUpper(name)
	f, err := typed.NewFunction(name, fn)
	if err != nil {
		p.cannotRegister(at, "function "+name, err)
		return
	}
	p.program.Library.Functions = append(p.program.Library.Functions, flow.Function{
		Signature: flow.Signature{Name: name, At: at, Params: f.Params, Result: f.Result}, Nullable: f.Nullable, Code: f.Start,
	})
}

// RegisterAggregate lets the pipeline's SQL aggregate with the accumulator A, and finish with result.
// Like a built-in aggregate, it is split between the spokes and the hub.
//
// T, which the call must name, is the one argument, or a struct with a field for each, in order. A row
// with a NULL argument is ignored, and a group that has no others gives NULL.
func RegisterAggregate[T, A, R any, PA Accumulator[T, A]](p *Pipeline, name string, result func(*A) R) {
	at, name := caller(), strings.ToUpper(name)
	a, err := newAggregateFunction[T, A, R, PA](name, result)
	if err != nil {
		p.cannotRegister(at, "aggregate "+name, err)
		return
	}
	a.At = at
	p.program.Library.Aggregates = append(p.program.Library.Aggregates, a)
}

func newAggregateFunction[T, A, R any, PA Accumulator[T, A]](name string, result func(*A) R) (a flow.AggregateFunction, err error) {
	in, err := rowtype.Row[T]()
	if err != nil {
		return a, err
	}
	out, err := rowtype.Row[R]()
	switch {
	case err != nil:
		return a, err
	case result == nil:
		return a, errNilFunction
	case len(in.Schema()) == 0:
		return a, errors.New("its Add takes no values; give it a number, a string or a struct with fields")
	}
	if a.Code, a.Shape, err = typed.AccumulateTo[T, A, R, PA](name, in, out, result); err != nil {
		return a, err
	}
	a.Name, a.Result, a.Partial = name, a.Code.Result(), a.Code.Partial()
	for _, f := range in.Schema() {
		a.Params = append(a.Params, f.Type)
	}
	return a, nil
}

func (p *Pipeline) cannotRegister(at flow.At, what string, why error) {
	p.fail(at, "cannot register %s: %v", what, why)
}

var errNilFunction = errors.New("its function is nil")
