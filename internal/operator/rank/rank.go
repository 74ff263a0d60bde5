// Package rank keeps the first rows of each key.
package rank

import (
	"math"
	"slices"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/held"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/operator/sorted"
)

// Where partitions are short and no bytes cross the WAN, changes are emitted while their rows are
// still in the processor's cache.
const (
	shortLimit    = 100
	cachedChanges = 1 << 12
)

// New returns the operator for one role of c.Node, or nil if that is not one of this package's.
func New(c operator.Context, role operator.Role) operator.Operator {
	whole, ok := c.Node.Op.(*graph.Rank)
	if !ok {
		return nil
	}
	op, input := *whole, c.Node.Inputs[0]
	if role.MakesPartials {
		op.Skip, op.Numbered = 0, false
	}
	advice := "use fewer keys or columns, or SET 'table.exec.state.ttl' to forget idle keys"
	if op.Release == graph.AtWindowEnd {
		advice = "use shorter windows, fewer keys or a lower rank"
	}
	o := sorted.New(c, op.Sorting, role, c.NewMeter("the rows held by "+c.Node.Title(), advice))
	if !role.MakesPartials && op.Limit <= shortLimit {
		o.MaxChanges = cachedChanges
	} else if role.MakesPartials && role.TakesPartials { // It merges a backlog, which is bounded.
		o.MaxChanges = math.MaxInt
	}
	switch {
	case op.Release == graph.OnArrival:
		o.Table = newEarliest(o, &op, role)
	case op.KeepsOne() && !input.Updates:
		o.Table = &best{ranking: newRanking(o, &op, role)}
	default:
		o.Table = &top{ranking: newRanking(o, &op, role), keepsAll: input.Updates}
	}
	return o
}

// ranking is what the tables that hold rows have in common.
type ranking struct {
	*sorted.Records
	host *sorted.Operator
	op   *graph.Rank
	// partial says that it sends rows of its input on, and leaves it to the merge to take them back.
	partial bool
	out     *operator.Output
	row     []*batch.Column // Where the values of a record's row go.
	origin  []*batch.Column // Where its origin goes, if anywhere.
}

func newRanking(host *sorted.Operator, op *graph.Rank, role operator.Role) ranking {
	r, columns := ranking{host: host, op: op, partial: role.MakesPartials}, op.Carry
	if !r.partial {
		r.out = operator.NewOutput(host.Node.Schema, host.Next)
		r.row = r.out.Columns[:len(columns)]
	} else {
		input := host.Node.Inputs[0].Schema
		r.out = operator.NewOutput(input, host.Next)
		for column := range input {
			if !slices.Contains(op.Origin, column) && !slices.Contains(op.Carry, column) {
				// The carried ones come first, so that ties fall as they will at the merge.
				columns = append(slices.Clip(columns), column)
			}
		}
		r.row = held.Pick(nil, &batch.Batch{Columns: r.out.Columns}, columns)
		for _, column := range op.Origin {
			if r.origin = append(r.origin, nil); !slices.Contains(op.Carry, column) {
				r.origin[len(r.origin)-1] = r.out.Columns[column]
			}
		}
	}
	r.Records = sorted.NewRecords(op.Sorting, columns, op.Latest, role.Checkpointed)
	return r
}

// write emits a record, or takes it back.
func (r *ranking) write(id, rank uint32, deleted bool) error {
	if deleted && r.partial {
		return nil
	}
	record := r.Get(id)
	held.ReadRow(r.row, r.Row(record))
	if r.origin != nil {
		r.AppendOrigin(r.origin, record)
	}
	if r.op.Numbered {
		c := r.out.Columns[len(r.row)]
		c.Ints = append(c.Ints, int64(rank))
	}
	return r.out.End(deleted)
}
