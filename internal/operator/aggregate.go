package operator

import (
	"fmt"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/scalar"
)

// Role says which part of an aggregate an operator does.
type Role struct {
	TakesPartials bool // Else rows.
	MakesPartials bool // Else results.
	Checkpointed  bool // Whether to track the changes between one Save and the next.
}

// Aggregate groups rows or partials by pane and key, and emits them as the watermark passes.
type Aggregate struct {
	Context
	op      *graph.Aggregate
	role    Role
	partial batch.Schema
	panes   panes

	watermark progress.Time // Every window that ends at or before it has been emitted.
	announced progress.Time // The last watermark given to Next.

	// Scratch, kept between batches.
	sequence, groups []uint32
	touched          []*pane
	columns          []*batch.Column
	out, kept        *batch.Batch
	transit          *batch.Batch // Partials on their way to a window's pane or a checkpoint.
	sieve            sieve
}

// NewAggregate returns the operator for one role of a graph.Aggregate.
func NewAggregate(c Context, op *graph.Aggregate, role Role) *Aggregate {
	a := &Aggregate{
		Context: c, op: op, role: role, partial: PartialSchema(op, c.input()),
		panes:     panes{calls: op.Calls, byEnd: map[progress.Time]*pane{}},
		watermark: progress.Start, announced: progress.Start,
	}
	for _, key := range op.Keys {
		a.panes.keyTypes = append(a.panes.keyTypes, c.input()[key].Type)
	}
	a.out, a.kept, a.transit = batch.New(c.Node.Schema), batch.New(c.Node.Schema), batch.New(a.partial)
	if role.MakesPartials {
		a.out = batch.New(a.partial)
	}
	return a
}

// Size implements Stateful.
func (a *Aggregate) Size() int { return a.panes.size }

// Rows implements Operator.
func (a *Aggregate) Rows(b *batch.Batch) error { return a.someRows(b, a.first(b.Len)) }

// first returns the numbers below n.
func (a *Aggregate) first(n int) []uint32 {
	a.sequence = batch.Sequence(a.sequence, n)
	return a.sequence
}

func (a *Aggregate) someRows(b *batch.Batch, rows []uint32) error {
	if a.role.TakesPartials {
		return a.mergePartials(b, rows)
	}
	if err := a.deal(b, rows); err != nil {
		return err
	}
	for _, p := range a.touched {
		groups := a.assign(p, a.pick(b, a.op.Keys), p.rows)
		for i, call := range a.op.Calls {
			p.states[i].Add(groups, p.rows, a.pick(b, call.Args))
		}
		a.settle(p, groups)
	}
	return nil
}

// deal sorts rows into the panes that they belong to, which it lists in touched, and discards the
// late ones. Neighbours mostly share a pane, so it goes by runs.
func (a *Aggregate) deal(b *batch.Batch, rows []uint32) error {
	a.touched = a.touched[:0]
	times := b.Columns[a.op.Time].Ints
	var marks []progress.Time
	if b.Origin != nil {
		marks = b.Origin.Marks
	}
	for len(rows) > 0 {
		row := rows[0]
		start, end := a.op.Windows.PaneOf(times[row])
		mark := a.watermark
		if len(marks) > 0 {
			mark = max(mark, marks[b.Records[row]])
		}
		n := 1
		var err error
		switch reason := outOfRange(a.op.Windows, start); {
		case reason != "":
			err = a.Discards.Reject(b, a.input(), int(row), reason)
		case end <= mark:
			err = a.Discards.Late(b, a.input(), int(row), a.lateness(times[row], end))
		case a.op.End >= 0:
			a.place(b.Columns[a.op.End].Ints[row], rows[:1])
		default:
			n = within(times, rows, start, end)
			if len(marks) > 0 {
				n = onTime(marks, b.Records, rows[:n], end)
			}
			a.place(end, rows[:n])
		}
		if err != nil {
			return err
		}
		rows = rows[n:]
	}
	return nil
}

// within counts the leading rows whose values are from start up to end.
func within(values []int64, rows []uint32, start, end int64) int {
	for i, row := range rows {
		if uint64(values[row]-start) >= uint64(end-start) {
			return i
		}
	}
	return len(rows)
}

// onTime counts the leading rows that came before their split's watermark reached end.
func onTime(marks []progress.Time, records, rows []uint32, end progress.Time) int {
	for i, row := range rows {
		if marks[records[row]] >= end {
			return i
		}
	}
	return len(rows)
}

func (a *Aggregate) lateness(t, paneEnd progress.Time) string {
	return fmt.Sprintf("event time %s, but the watermark had passed %s, the end of its pane",
		scalar.AppendTime(nil, t, a.Env.Zone), scalar.AppendTime(nil, paneEnd, a.Env.Zone))
}

func (a *Aggregate) place(end progress.Time, rows []uint32) {
	p := a.panes.at(end)
	if len(p.rows) == 0 {
		a.touched = append(a.touched, p)
	}
	p.rows = append(p.rows, rows...)
}

func (a *Aggregate) pick(b *batch.Batch, indexes []int) []*batch.Column {
	a.columns = a.columns[:0]
	for _, index := range indexes {
		a.columns = append(a.columns, b.Columns[index])
	}
	return a.columns
}

// assign returns the group in p of each of rows.
func (a *Aggregate) assign(p *pane, keys []*batch.Column, rows []uint32) []uint32 {
	a.groups = p.keys.Assign(a.groups[:0], keys, rows)
	p.grow()
	return a.groups
}

// settle does the book-keeping after some groups of an open pane have changed.
func (a *Aggregate) settle(p *pane, groups []uint32) {
	p.rows = p.rows[:0]
	if a.role.Checkpointed {
		p.noteChanges(groups)
	}
	a.panes.measure(p)
}

// eachPane calls visit for each run of partials that share a pane.
func eachPane(b *batch.Batch, rows []uint32, visit func(end progress.Time, rows []uint32) error) error {
	ends := b.Columns[0].Ints
	for len(rows) > 0 {
		end := ends[rows[0]]
		n := within(ends, rows, end, end+1)
		if err := visit(end, rows[:n]); err != nil {
			return err
		}
		rows = rows[n:]
	}
	return nil
}

func (a *Aggregate) mergePartials(b *batch.Batch, rows []uint32) error {
	return eachPane(b, rows, func(end progress.Time, rows []uint32) error {
		if end <= a.watermark {
			return fmt.Errorf("a partial came for the pane that ends at %s, after its sender's watermark had passed it",
				scalar.AppendTime(nil, end, a.Env.Zone))
		}
		p := a.panes.at(end)
		groups := a.assign(p, a.keysOf(b), rows)
		err := a.merge(p, groups, b, rows)
		a.settle(p, groups)
		return err
	})
}

// keysOf returns the key columns of a batch of partials.
func (a *Aggregate) keysOf(partials *batch.Batch) []*batch.Column {
	return partials.Columns[1 : 1+len(a.op.Keys)]
}

// eachState calls visit with the columns that hold each call's state in a batch of partials.
func (a *Aggregate) eachState(partials *batch.Batch, visit func(call int, columns []*batch.Column)) {
	rest := partials.Columns[1+len(a.op.Keys):]
	for i, call := range a.op.Calls {
		n := len(call.Function.Partial())
		visit(i, rest[:n])
		rest = rest[n:]
	}
}

func (a *Aggregate) merge(p *pane, groups []uint32, partials *batch.Batch, rows []uint32) (err error) {
	a.eachState(partials, func(call int, columns []*batch.Column) {
		if err == nil {
			err = p.states[call].Merge(groups, rows, columns)
		}
	})
	return err
}

// export appends the partials of some groups of p to dst.
func (a *Aggregate) export(dst *batch.Batch, p *pane, groups []uint32) {
	appendRepeated(dst.Columns[0], p.end, len(groups))
	p.keys.AppendKeys(a.keysOf(dst), groups)
	a.eachState(dst, func(call int, columns []*batch.Column) { p.states[call].Export(groups, columns) })
	dst.Len += len(groups)
}
