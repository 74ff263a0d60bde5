package operator

import (
	"fmt"
	"iter"
	"slices"

	"github.com/headwater/headwater/internal/aggregate"
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/scalar"
)

// PartialSchema returns the columns in which an aggregate's partials travel and are saved: the end
// of the pane, the keys, then the state of each call. A group with large sets takes several rows.
func PartialSchema(op *graph.Aggregate, input batch.Schema) batch.Schema {
	schema := batch.Schema{{Name: "pane", Type: batch.Of(batch.Timestamp)}}
	for _, key := range op.Keys {
		schema = append(schema, input[key])
	}
	for _, call := range op.Calls {
		for _, field := range call.Function.Partial() {
			schema = append(schema, batch.Field{Name: call.Text + "." + field.Name, Type: field.Type})
		}
	}
	return schema
}

func isSet(state aggregate.State) bool {
	_, ok := state.(aggregate.Set)
	return ok
}

// keysOf returns the key columns of a batch of partials.
func (a *Aggregate) keysOf(partials *batch.Batch) []*batch.Column {
	return partials.Columns[1 : 1+len(a.op.Keys)]
}

// statesOf yields each call with the columns that hold its state in a batch of partials.
func (a *Aggregate) statesOf(partials *batch.Batch) iter.Seq2[int, []*batch.Column] {
	return func(yield func(int, []*batch.Column) bool) {
		rest := partials.Columns[1+len(a.op.Keys):]
		for i, call := range a.op.Calls {
			n := len(call.Function.Partial())
			if !yield(i, rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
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
		groups, err := a.merge(p, b, rows)
		if err != nil {
			return err
		}
		return a.settle(p, groups)
	})
}

// merge folds some rows of partials into p, and returns their groups.
func (a *Aggregate) merge(p *pane, partials *batch.Batch, rows []uint32) ([]uint32, error) {
	groups := a.assign(p, a.keysOf(partials), rows)
	for call, columns := range a.statesOf(partials) {
		if err := p.states[call].Merge(groups, rows, columns); err != nil {
			return nil, err
		}
	}
	return groups, nil
}

// mergePanes folds parts, in order, into dst, which is one of the slider's panes.
func (a *Aggregate) mergePanes(dst *pane, parts ...*pane) error {
	return a.mergeInto(a.slider.pool, dst, parts...)
}

// mergeInto folds parts, in order, into dst, which is from the given pool.
func (a *Aggregate) mergeInto(from *pool, dst *pane, parts ...*pane) error {
	absorb := func() error {
		defer a.transit.Reset()
		if _, err := a.merge(dst, a.transit, a.first(a.transit.Len)); err != nil {
			return err
		}
		return from.charge(dst)
	}
	a.transit.Reset()
	for _, p := range parts {
		if err := a.export(a.transit, p, a.first(p.keys.Len()), nil, absorb); err != nil {
			return err
		}
	}
	return absorb()
}

// chunks divides some groups of p so that each part makes a batch of modest size, on average.
func chunks(p *pane, groups []uint32) iter.Seq[[]uint32] {
	perGroup := p.stateSize()/max(p.keys.Len(), 1) + 1
	return slices.Chunk(groups, min(maxOutputBytes/perGroup+1, maxOutputRows))
}

func flushIfFull(b *batch.Batch, flush func() error) error {
	if b.Len >= maxOutputRows || b.Size() >= maxOutputBytes {
		return flush()
	}
	return nil
}

// export appends the partials of some groups of p to dst, and calls flush to empty dst whenever it
// is full. Unless since is nil, it has for each call the position from which to export a set.
func (a *Aggregate) export(dst *batch.Batch, p *pane, groups []uint32, since []int, flush func() error) error {
	if a.blank != nil {
		return a.exportPieces(dst, p, groups, since, flush)
	}
	for chunk := range chunks(p, groups) {
		a.startRows(dst, p, chunk)
		for call, columns := range a.statesOf(dst) {
			p.states[call].Export(chunk, columns)
		}
		if err := flushIfFull(dst, flush); err != nil {
			return err
		}
	}
	return nil
}

// startRows appends to dst the pane and key of each of groups.
func (a *Aggregate) startRows(dst *batch.Batch, p *pane, groups []uint32) {
	appendRepeated(dst.Columns[0], p.end, len(groups))
	p.keys.AppendKeys(a.keysOf(dst), groups)
	dst.Len += len(groups)
	if a.counting && dst == a.out {
		a.arrivals = p.appendArrivals(a.arrivals, groups)
	}
}

// exportPieces is export for an aggregate with sets. It gives each group as many rows as they need.
func (a *Aggregate) exportPieces(dst *batch.Batch, p *pane, groups []uint32, since []int, flush func() error) error {
	if since == nil {
		since = a.blank.saved
	}
	for i := range groups {
		for first, more := true, true; more; first = false {
			more = a.exportRow(dst, p, groups[i:i+1], since, first)
			if err := flushIfFull(dst, flush); err != nil {
				return err
			}
		}
	}
	return nil
}

// exportRow appends a row for one group, with the next piece of each of its sets, and reports whether
// any has more. The other states are in the group's first row, and empty in the rest.
func (a *Aggregate) exportRow(dst *batch.Batch, p *pane, group []uint32, since []int, first bool) (more bool) {
	a.startRows(dst, p, group)
	if !first && a.counting && dst == a.out {
		a.arrivals[len(a.arrivals)-1] = 0
	}
	for call, columns := range a.statesOf(dst) {
		switch set, ok := p.states[call].(aggregate.Set); {
		case ok:
			if first {
				a.rest[call] = set.Position()
			}
			a.rest[call] = set.ExportPiece(group[0], since[call], a.rest[call], maxOutputBytes/len(p.states), columns)
			more = more || a.rest[call] > since[call]
		case first:
			p.states[call].Export(group, columns)
		default:
			a.blank.states[call].Export(a.first(1), columns)
		}
	}
	return more
}
