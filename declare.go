package headwater

import (
	"fmt"
	"reflect"

	"github.com/headwater/headwater/internal/flow"
	"github.com/headwater/headwater/internal/rowtype"
)

// declaration is a step that is being declared. Once its pipeline has a mistake it is never
// compiled, so its types may be nil, and it gets no code.
type declaration struct {
	flow.Step
	pipeline *Pipeline
	takes    optionSet
	input    any // The *rowtype.Type of its first input.
}

// origin is the untyped part of a stream.
type origin struct {
	pipeline *Pipeline
	step     int
	rows     any // Its *rowtype.Type.
}

// declare begins a step, and applies its options.
func (p *Pipeline) declare(kind flow.Kind, verb string, at flow.At, takes optionSet, options []Option, inputs ...origin) *declaration {
	if p == nil {
		panic(fmt.Sprintf("headwater: %s: %s needs a pipeline from New, and streams that come from one", at.Pos(), verb))
	}
	d := &declaration{Step: flow.Step{Kind: kind, Verb: verb, At: at}, pipeline: p, takes: takes}
	for _, in := range inputs {
		if d.Inputs = append(d.Inputs, in.step); in.pipeline != p {
			d.fail("reads a stream that is not of its pipeline").Hint("derive all streams from one Pipeline")
		}
	}
	if len(inputs) > 0 {
		d.input = inputs[0].rows
	}
	d.apply(options)
	return d
}

func (d *declaration) apply(options []Option) {
	for _, o := range options {
		if o == nil {
			d.fail("has an option that is nil").Hint("leave it out")
			continue
		}
		o.apply(d)
	}
}

// fail notes a mistake. format follows the step's name.
func (d *declaration) fail(format string, args ...any) flow.Noted {
	title := d.Verb
	if d.Name != "" {
		title = fmt.Sprintf("%s %q", d.Verb, d.Name)
	}
	return d.pipeline.fail(d.At, "%s %s", title, fmt.Sprintf(format, args...))
}

// check notes why the step cannot use a type, if err says so.
func (d *declaration) check(err error) {
	if err != nil {
		d.fail("cannot use its types: %v", err)
	}
}

// sound notes a mistake if one of the user's functions is nil, and reports whether the pipeline has none.
func (d *declaration) sound(functions ...any) bool {
	for _, f := range functions {
		if reflect.ValueOf(f).IsNil() {
			d.fail("has a function that is nil")
		}
	}
	return d.pipeline.program.Mistake == nil
}

// rowsOf returns the type of the rows that a step makes, and notes their columns.
func rowsOf[T any](d *declaration) *rowtype.Type[T] {
	rows, err := rowtype.Whole[T]()
	if d.check(err); err == nil {
		d.Columns, d.Required = rows.Schema(), rows.Required()
	}
	return rows
}

// finish adds a step to its pipeline, and returns its stream.
func finish[T any](d *declaration, rows *rowtype.Type[T]) Stream[T] {
	return Stream[T]{origin{d.pipeline, d.pipeline.add(d.Step), rows}}
}
