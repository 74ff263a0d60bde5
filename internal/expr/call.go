package expr

import (
	"errors"
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/diag"
)

// Call type-checks and returns name(args), where name is a function or an operator in any letter
// case. It widens numbers, gives a bare NULL the type that is needed, and reads a string literal
// as whatever it is compared with. An error is a *diag.Error without a position.
func Call(name string, args ...*Expr) (*Expr, error) {
	upper := strings.ToUpper(name)
	forms := registry[upper]
	if forms == nil {
		return nil, errorf("unknown function %q", name).WithHint("%s", diag.Suggest(name, "functions", FunctionNames()))
	}
	for _, d := range forms {
		words, result, ok := d.parameters(len(args))
		if !ok {
			continue
		}
		if types, ok := match(words, args); ok {
			return d.apply(args, words, result, types)
		}
	}
	return nil, errorf("cannot apply %s to (%s)", upper, typeList(args)).WithHint("%s", usage(upper, forms))
}

func (d *definition) apply(args []*Expr, words []string, result string, types map[string]batch.Type) (*Expr, error) {
	e := &Expr{Op: OpCall, Name: synonyms(d.names)[0], Args: slices.Clone(args), def: d}
	var shared bool
	if e.Type, shared = types[result]; !shared {
		e.Type, _ = namedType(result)
	}
	for i, arg := range args {
		to := types[words[i]]
		// Integers of every width are held alike, as are timestamps, so those need no cast.
		if arg.Type.Kind == to.Kind || arg.Type.Kind.IsInteger() && to.Kind.IsInteger() {
			continue
		}
		e.Args[i] = convert(arg, to)
		if !isTextLiteral(arg) {
			continue
		}
		if _, _, err := Constant(e.Args[i], Env{}); err != nil {
			return nil, errorf("%s is not a valid %s", clip(arg.String(), maxValueBytes), to.Kind).
				WithHint("write it like %s, or CAST the other side to STRING", exampleOf(to.Kind))
		}
	}
	if d.check != nil {
		if err := d.check(e.Args); err != nil {
			return nil, err
		}
	}
	return e, nil
}

func exampleOf(k batch.Kind) string {
	switch k {
	case batch.Timestamp:
		return "'2026-01-31 12:00:00'"
	case batch.Bool:
		return "TRUE"
	default:
		return "42"
	}
}

func typeList(args []*Expr) string {
	names := make([]string, len(args))
	for i, arg := range args {
		names[i] = arg.Type.String()
	}
	return clip(strings.Join(names, ", "), maxExprBytes)
}

func errorf(format string, args ...any) *diag.Error { return diag.Errorf(diag.Pos{}, format, args...) }

// Constant returns the value of e. ok is false if e reads a column, calls a user's function, or Varies.
func Constant(e *Expr, env Env) (v batch.Value, ok bool, err error) {
	if e.Varies() || e.contains(func(e *Expr) bool { return e.Op == OpColumn || e.Op == OpCall && e.def.user }) {
		return batch.Value{}, false, nil
	}
	var failed batch.Failures
	v = Compile(e, env).Eval(&batch.Batch{Len: 1}, &failed).Value(0)
	if len(failed) > 0 {
		return v, true, errors.New(failed[0].Reason)
	}
	return v, true, nil
}
