package operator

import (
	"slices"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/progress"
)

// Keyed describes an operator whose state falls apart by key, so that several shards can each hold
// some of its key groups. Its input becomes items wherever it is, and each item goes to one shard.
type Keyed interface {
	// Items returns the columns of an item, and which of them are its key.
	Items() (schema batch.Schema, key []int)
	// Output returns the columns of a shard's output, and the time by which each Advance sorts it.
	// A shard makes output, and discards rows, only in Advance and SpillThrough.
	Output() (schema batch.Schema, order int)
	// NewFront returns an operator that takes the input, and gives c.Next items.
	NewFront(c Context) Front
	// NewShard returns an operator that takes items.
	NewShard(c Context) Shard
	// Due reports whether shards that were last told of one watermark must hear of a later one.
	Due(told, to progress.Time) bool
	// Join writes what the whole operator would have saved, given a Save of each shard.
	Join(w *codec.Writer, saves [][]byte)
	// Divide turns one Save of the whole operator into one for each of so many shards.
	Divide(saved []byte, shards int) ([][]byte, error)
}

// Front is the part of a keyed operator that runs where the input is. Its Advance only says
// which rows are late, and passes nothing on.
type Front interface {
	Operator
	// Spill passes on all that it holds.
	Spill() error
}

// Shard is the part of a keyed operator that holds some of its key groups.
type Shard interface {
	Stateful
	Watermark() progress.Time
	EarliestEnd() (progress.Time, bool)
	// SpillThrough is that of a Spiller. Only a shard that makes partials may be asked to.
	SpillThrough(end progress.Time) error
}

// keyedAggregate is an aggregate whose items are partials.
type keyedAggregate struct {
	node *graph.Node
	op   *graph.Aggregate
	role Role
}

// KeyedAggregate describes one role of the aggregate of a node.
func KeyedAggregate(node *graph.Node, op *graph.Aggregate, role Role) Keyed {
	return keyedAggregate{node, op, role}
}

func (k keyedAggregate) Items() (batch.Schema, []int) {
	key := make([]int, len(k.op.Keys))
	for i := range key {
		key[i] = 1 + i
	}
	return PartialSchema(k.op, k.node.Inputs[0].Schema), key
}

func (k keyedAggregate) Output() (batch.Schema, int) {
	if k.role.MakesPartials {
		schema, _ := k.Items()
		return schema, 0
	}
	return k.node.Schema, 1
}

func (k keyedAggregate) NewFront(c Context) Front {
	if k.role.TakesPartials {
		return passage{c.Next}
	}
	return newCombiner(c, k.op)
}

func (k keyedAggregate) NewShard(c Context) Shard {
	role := k.role
	role.TakesPartials = true
	return NewAggregate(c, k.op, role)
}

// Due holds once a pane has ended. Between the ends of panes a watermark changes nothing.
func (k keyedAggregate) Due(told, to progress.Time) bool {
	if to <= told || told == progress.Start || to == progress.End {
		return to > told
	}
	_, end := k.op.Windows.PaneOf(told)
	return to >= end
}

// Join relies on the form of Aggregate.Save, and on all shards having one watermark.
func (keyedAggregate) Join(w *codec.Writer, saves [][]byte) {
	size := 0
	for _, data := range saves {
		size += len(data)
	}
	w.Buf = slices.Grow(w.Buf, size)
	for i, data := range saves {
		r := codec.NewReader(data)
		if mark := r.Int(); i == 0 {
			w.Int(mark)
		}
		w.Buf = append(w.Buf, data[len(data)-r.Len():]...)
	}
}

func (k keyedAggregate) Divide(saved []byte, shards int) ([][]byte, error) {
	r, writers := codec.NewReader(saved), make([]codec.Writer, shards)
	mark := r.Int()
	for i := range writers {
		writers[i].Int(mark)
	}
	schema, _ := k.Items()
	partials := batch.New(schema)
	router := NewRouter(k, shards, func(shard int, b *batch.Batch) error {
		writers[shard].Batch(b)
		return nil
	})
	spilled := progress.Start
	for r.Len() > 0 {
		if r.Batch(partials); partials.Len > 0 {
			_ = router.Rows(partials) // It fails only if the function does.
			continue
		}
		spilled = max(spilled, r.Int())
	}
	saves := make([][]byte, shards)
	partials.Reset()
	for i, w := range writers {
		if spilled != progress.Start {
			w.Batch(partials)
			w.Int(spilled)
		}
		saves[i] = w.Buf
	}
	return saves, r.Err()
}
