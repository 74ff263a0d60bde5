package headwater

import (
	"reflect"

	"github.com/headwater/headwater/internal/flow"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/rowtype"
	"github.com/headwater/headwater/internal/typed"
)

// Task is a named group of operators that are placed together. Give it as an option to each source,
// operator and sink that belongs to it. Rows flow from local tasks to regional ones to global ones,
// and never back. An operator in no task is evaluated as the task that reads it is.
//
// Tasks and groupings are those of SpanEdge (Peiro Sajjad, Danniswara, Al-Shishtawy and Vlassov,
// IEEE/ACM Symposium on Edge Computing, 2016).
type Task struct {
	pipeline *Pipeline
	name     string
}

// LocalTask declares a task with a copy at each site that has its sources. No row leaves its site
// inside it, so one key has separate state at each. It takes a [Parallelism].
func (p *Pipeline) LocalTask(name string, options ...Option) *Task {
	return p.task(graph.Local, name, caller(), options)
}

// RegionalTask declares a task with a copy for each region, over the rows of its sites. It takes a
// [Parallelism].
func (p *Pipeline) RegionalTask(name string, options ...Option) *Task {
	return p.task(graph.Regional, name, caller(), options)
}

// GlobalTask declares a task with one copy, at the hub closest to the sites that feed it. It takes a
// [Parallelism].
func (p *Pipeline) GlobalTask(name string, options ...Option) *Task {
	return p.task(graph.Global, name, caller(), options)
}

func (p *Pipeline) task(scope graph.Scope, name string, at flow.At, options []Option) *Task {
	d := p.declare("", string(scope)+" task", at, takesParallelism, nil)
	d.Name = name
	d.apply(options)
	p.program.Tasks = append(p.program.Tasks, flow.Task{Name: name, At: at, Scope: scope, Parallelism: d.Parallelism})
	return &Task{p, name}
}

func (t *Task) apply(d *declaration) {
	switch {
	case !d.accepts(takesTask, "a Task", "sources, operators and sinks"):
	case t == nil || t.pipeline != d.pipeline:
		d.fail("is given a task that is not of its pipeline").Hint("declare it with that pipeline's LocalTask, RegionalTask or GlobalTask")
	case d.Task != "" && d.Task != t.name:
		d.fail("is in two tasks, %q and %q", d.Task, t.name).Hint("keep one")
	default:
		d.Task = t.name
	}
}

// Parallelism says how many instances of an operator, or of each operator of a task, share the rows
// of one copy. They run side by side, and their results keep the order of the rows. The default is 1.
func Parallelism(instances int) Option {
	return optionFunc(func(d *declaration) {
		if d.accepts(takesParallelism, "a Parallelism", "tasks and operators") && instances < 1 {
			d.fail("cannot have a parallelism of %d", instances).Hint("give from 1 to %d", flow.MaxParallelism)
		}
		d.Parallelism = instances
	})
}

// Grouping says which instance of an operator takes each row. The default is [ZoneShuffle].
// [Aggregate] and [Process] take none, as they are grouped by their keys.
type Grouping struct {
	grouping flow.Grouping
	route    func(*declaration)
}

func (g Grouping) apply(d *declaration) {
	if !d.accepts(takesGrouping, "a Grouping", "Map, FlatMap, Transform, Filter and KeyBy; an operator with keys is grouped by those") {
		return
	}
	if d.Grouping != nil {
		d.fail("has two groupings").Hint("keep one")
	}
	if d.Grouping = &g.grouping; g.route != nil {
		g.route(d)
	}
}

// Shuffle deals rows evenly to all instances. It is only for a global task, as rows leave their sites.
func Shuffle() Grouping { return Grouping{grouping: flow.Grouping{Kind: graph.Shuffle}} }

// Fields gives rows that are equal in the named fields to one of all instances. It is only for a
// global task, as rows leave their sites.
func Fields(names ...string) Grouping {
	return Grouping{grouping: flow.Grouping{Kind: graph.Fields, Fields: names}}
}

// ZoneShuffle is [Shuffle] among the instances at the row's own site or region, if there are any.
func ZoneShuffle() Grouping {
	return Grouping{grouping: flow.Grouping{Kind: graph.Shuffle, Zone: true}}
}

// ZoneFields is [Fields] among the instances at the row's own site or region, if there are any.
func ZoneFields(names ...string) Grouping {
	return Grouping{grouping: flow.Grouping{Kind: graph.Fields, Zone: true, Fields: names}}
}

// CustomGrouping gives each row to the instance that choose returns, from 0 to instances-1, in the
// copy of the operator that the row has reached.
func CustomGrouping[T any](choose func(row T, instances int) int) Grouping {
	return Grouping{flow.Grouping{Kind: graph.Custom, Zone: true}, func(d *declaration) {
		rows, fits := d.input.(*rowtype.Type[T])
		if !fits {
			d.fail("has a grouping for rows of %s, which it does not read", reflect.TypeFor[T]()).Hint("change the type of the grouping's first parameter")
		}
		if d.sound(choose) {
			d.Code.Router = typed.Route(rows, choose)
		}
	}}
}
