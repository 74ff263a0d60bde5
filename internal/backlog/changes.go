package backlog

import (
	"cmp"
	"slices"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/held"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
)

// changes merges an updating result: it drops each insertion that a later deletion takes back, and
// that deletion. The rest keep their order, as a sink with a key needs a row's deletion before the
// row that replaces it. If the result has a key, the changes of each are also brought together, so
// that no row is missing for as long as a backlog takes to cross.
type changes struct {
	out  *operator.Output
	next operator.Operator
	key  []int

	all        []change
	rows, keys *held.Map
	standing   []int // By row: its latest insertion that stands, as an index in all plus one.

	columns []*batch.Column
	scratch []byte
}

type change struct {
	row, key      uint32
	below         int // What stood for the row before this insertion.
	deleted, void bool
}

func newChanges(schema batch.Schema, key []int, next operator.Operator) *changes {
	return &changes{out: operator.NewOutput(schema, next), next: next, key: key, rows: held.NewMap(false), keys: held.NewMap(false)}
}

func (c *changes) Rows(b *batch.Batch) error {
	c.columns = held.Pick(c.columns, b, c.key)
	for row := range b.Len {
		c.scratch = held.AppendRow(c.scratch[:0], b.Columns, row)
		id, _ := c.rows.Put(c.scratch, nil)
		c.standing = held.Cover(c.standing, id)
		top, deleted := c.standing[id], b.IsDeleted(row)
		if deleted && top > 0 {
			c.all[top-1].void, c.standing[id] = true, c.all[top-1].below
			continue
		}
		c.scratch = held.AppendKey(c.scratch[:0], c.columns, row)
		key, _ := c.keys.Put(c.scratch, nil)
		if c.all = append(c.all, change{row: id, key: key, below: top, deleted: deleted}); !deleted {
			c.standing[id] = len(c.all)
		}
	}
	return nil
}

func (c *changes) Advance(to progress.Time) error {
	if to != progress.End {
		return nil
	}
	left := slices.DeleteFunc(c.all, func(ch change) bool { return ch.void })
	c.all, c.standing = nil, nil
	slices.SortStableFunc(left, func(a, b change) int { return cmp.Compare(a.key, b.key) })
	for _, ch := range left {
		held.ReadRow(c.out.Columns, c.rows.Key(ch.row))
		if err := c.out.End(ch.deleted); err != nil {
			return err
		}
	}
	if err := c.out.Flush(); err != nil {
		return err
	}
	return c.next.Advance(to)
}

// keyOf returns columns in which no two of a node's rows agree, or nil if it knows of none.
func keyOf(n *graph.Node) (key []int) {
	switch op := n.Op.(type) {
	case *graph.Group:
		for i := range op.Keys {
			key = append(key, i)
		}
	case *graph.Upsert:
		return op.Keys
	case *graph.Filter:
		return keyOf(n.Inputs[0])
	case *graph.Project:
		for _, column := range keyOf(n.Inputs[0]) {
			i := slices.IndexFunc(op.Exprs, func(e *expr.Expr) bool { return e.Op == expr.OpColumn && e.Column == column })
			if i < 0 {
				return nil
			}
			key = append(key, i)
		}
	}
	return key
}
