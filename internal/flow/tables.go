package flow

import (
	"slices"
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/rowtype"
)

func (c *compiler) table(o *operation, columns batch.Schema) *graph.Table {
	t := &graph.Table{Name: o.name, Pos: o.pos, Columns: columns, NotNull: make([]bool, len(columns)), Options: options(o.Options, o.pos)}
	if _, scoped := t.Options.Find("scope"); scoped {
		c.refuse(o, "has the option 'scope'").Hint("in Go, put it in a local or regional task")
	}
	c.fail(c.script.Reserve(t))
	return t
}

func (c *compiler) source(o *operation) stream {
	var l layout
	out := stream{names: o.Columns.Names(), row: l.take(o.Columns...)}
	scan := &graph.Scan{Table: c.table(o, o.Columns), Read: out.row, Time: -1}
	if e := o.EventTime; e != nil {
		switch scan.Time, scan.Delay = c.column(o, out.names, e.Column, "takes event time from"), e.Delay; {
		case c.err != nil:
			return stream{}
		case o.Columns[scan.Time].Type.Kind != batch.Timestamp:
			c.refuse(o, "takes event time from %q, which is %s", e.Column, o.Columns[scan.Time].Type).Hint("make that field a time.Time")
		case e.Delay < 0 || e.Delay > progress.MaxSpan:
			c.refuse(o, "lets rows be %s out of order", time.Duration(e.Delay)*time.Microsecond).Hint("give from 0 to %s", progress.Span(progress.MaxSpan))
		}
		out.time = []int{scan.Time}
	}
	// A row that no operator could decode is rejected at once, so that it moves no watermark and reaches no sink.
	copy(scan.Table.NotNull, o.Required)
	out.node = c.place(o, scan, l.schema)
	return c.stamp(o, out, o.name, nil)
}

func (c *compiler) sink(o *operation) {
	in := o.inputs[0]
	schema, op := in.rowSchema(), &graph.Sink{Scope: graph.Global}
	if len(schema) == 0 {
		c.refuse(o, "has rows with no fields").Hint("give their type a field")
	}
	if o.Name != "" {
		op.Table = c.table(o, schema)
	}
	if o.task != nil {
		op.Scope = o.task.Scope
	}
	if op.Table == nil && op.Scope != graph.Global {
		c.refuse(o, "cannot be in %s", o.task).Hint(`use To with the option With{"connector": "print"}`)
	}
	c.place(o, op, schema, c.project(o, in.node, in.refs(in.row), schema))
}

func (c *compiler) view(o *operation) {
	in := o.inputs[0]
	l, exprs := layout{in.rowSchema()}, in.refs(in.row)
	at := slices.Index(in.row, in.timeColumn())
	if at < 0 && in.timed() {
		at, exprs = l.take(timeField)[0], append(exprs, in.refs(in.time)...)
	}
	if n := c.project(o, in.node, exprs, l.schema); c.err == nil {
		c.fail(c.script.Define(o.name, o.pos, n, len(in.row), at))
	}
}

// query matches the columns of a SELECT to the fields of its rows, by name.
func (c *compiler) query(o *operation) stream {
	n, names, at, err := c.script.Query(c.texts[o.index])
	if c.fail(err); err != nil {
		return stream{}
	}
	var l layout
	out, columns := stream{names: o.Columns.Names(), row: l.take(o.Columns...)}, graph.Columns(n.Schema)
	var exprs []*expr.Expr
	for field, i := range rowtype.Match(names, out.names) {
		if name := out.names[field]; i < 0 {
			c.refuse(o, "selects no column for the field %s", name).Hint("name one with AS; %s", diag.Suggest(name, "columns", names))
			return stream{}
		}
		if exprs = append(exprs, columns[i]); i == at {
			out.time = []int{field}
		}
	}
	if at >= 0 && !out.timed() {
		out.time, exprs = l.take(timeField), append(exprs, columns[at])
	}
	out.node = c.project(o, n, exprs, l.schema)
	return c.stamp(o, out, o.Verb, out.row)
}
