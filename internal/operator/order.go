package operator

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/scalar"
)

type orderer struct {
	stateless
	op     *graph.Order
	added  *batch.Batch // graph.OrderColumns.
	view   batch.Batch
	split  []byte
	hashes []uint64
	coarse []batch.Column // Copies of the By columns, with doubles rounded.
}

// NewOrder returns the operator for a graph.Order.
func NewOrder(c Context, op *graph.Order) Operator {
	return &orderer{stateless: stateless{c}, op: op, added: batch.New(graph.OrderColumns), coarse: make([]batch.Column, len(op.By))}
}

func (o *orderer) Rows(b *batch.Batch) error {
	positions := o.added.Columns[1]
	positions.Reset()
	if origin := b.Origin; origin != nil {
		o.name(origin.Split, cmp.Or(origin.Site, o.Here, o.Env.Site), o.op.Label)
		for _, record := range b.Records {
			positions.Ints = append(positions.Ints, origin.FirstLine+int64(origin.Records[record].Line))
		}
	} else {
		o.name("", o.op.Label, o.Env.Site)
		for _, hash := range o.hash(b) {
			positions.Ints = append(positions.Ints, int64(hash>>1))
		}
	}
	o.repeatSplit(b.Len)
	branches := o.added.Columns[2]
	branches.Reset()
	appendRepeated(branches, int64(o.Rank), b.Len)
	mirror(&o.view, b, b.Columns)
	o.view.Columns = append(o.view.Columns, o.added.Columns...)
	return o.Next.Rows(&o.view)
}

func (o *orderer) name(first, second, third string) {
	o.split = append(append(append(append(append(o.split[:0], first...), 0), second...), 0), third...)
}

// repeatSplit gives n rows the name in hand. It writes only those that the last batch did not have.
func (o *orderer) repeatSplit(n int) {
	c := o.added.Columns[0]
	if c.Len() == 0 || !bytes.Equal(c.Text(0), o.split) {
		c.Reset()
		c.AppendText(o.split)
	}
	c.Truncate(n)
	size := len(o.split)
	for len(c.Bytes) < n*size {
		c.Bytes = append(c.Bytes, c.Bytes[:min(len(c.Bytes), n*size-len(c.Bytes))]...)
	}
	for row := len(c.Ends); row < n; row++ {
		c.Ends = append(c.Ends, uint32((row+1)*size))
	}
}

// hash ignores the last digits of doubles, as those of a sum depend on how its rows were divided.
func (o *orderer) hash(b *batch.Batch) []uint64 {
	by, key := batch.Batch{Len: b.Len}, make([]int, len(o.op.By))
	for i, index := range o.op.By {
		c := b.Columns[index]
		if coarse := &o.coarse[i]; c.Type.Kind == batch.Double {
			coarse.Type, coarse.Floats = c.Type, coarse.Floats[:0]
			for _, f := range c.Floats {
				coarse.Floats = append(coarse.Floats, float64(float32(f)))
			}
			c = coarse
		}
		by.Columns, key[i] = append(by.Columns, c), i
	}
	o.hashes = HashKeys(o.hashes, &by, key)
	return o.hashes
}

type punctual struct {
	stateless
	time  int
	panes *progress.Windows
	rows  []uint32
	out   *batch.Batch
}

// NewOnTime returns the operator for a graph.OnTime.
func NewOnTime(c Context, op *graph.OnTime) Operator {
	return &punctual{stateless: stateless{c}, time: op.Time, panes: op.Panes, out: batch.New(c.Node.Schema)}
}

func (p *punctual) Rows(b *batch.Batch) error {
	if b.Origin == nil || len(b.Origin.Marks) == 0 {
		return p.Next.Rows(b)
	}
	p.rows = p.rows[:0]
	for row, t := range b.Columns[p.time].Ints {
		mark := b.Origin.Marks[b.Records[row]]
		last := t
		if p.panes != nil && t < mark {
			_, end := p.panes.PaneOf(t)
			last = end - 1
		}
		if last >= mark {
			p.rows = append(p.rows, uint32(row))
			continue
		}
		reason := fmt.Sprintf("event time %s, but the watermark had reached %s",
			scalar.AppendTime(nil, t, p.Env.Zone), scalar.AppendTime(nil, mark, p.Env.Zone))
		if err := p.Discards.Late(b, p.input(), row, reason); err != nil {
			return err
		}
	}
	if next, ok := p.Next.(selective); ok {
		return next.someRows(b, p.rows)
	}
	return forward(p.Next, b, p.rows, p.out)
}
