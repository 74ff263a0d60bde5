package operator

import (
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/graph"
)

// Source says where a row was read.
type Source struct {
	Site, Split string
	Line        int64
}

// Recalls is Discards that can be told the source of a row that has outlived its batch.Origin.
type Recalls interface {
	Recall(from Source, late bool, b *batch.Batch, schema batch.Schema, row int, reason string) error
}

// processOutput is the batch that a Process is filling.
type processOutput struct {
	out   *batch.Batch // Until it is flushed, it has only event times.
	made  int          // How many of its columns the code makes.
	split []byte
	picks picks
	size  int // About the bytes of picks.
}

// deliver passes on the next outcome of a lane.
func (p *Process) deliver(l *lane) error {
	next, o := &l.outcomes[l.delivered], &p.output
	l.delivered++
	switch {
	case next.failure != "" && next.isRow:
		return p.discard(p.round.rows, next.row, false, next.failure)
	case next.failure != "":
		return p.rejectKey(l, next)
	}
	for row := next.from; row < next.to; row++ {
		o.picks = append(o.picks, pickedRow{l.made, uint32(row)})
		if p.timed() {
			times := o.out.Columns[o.made]
			times.Ints = append(times.Ints, next.time)
		}
		if o.size += l.rowBytes; len(o.picks) >= maxOutputRows || o.size >= maxOutputBytes {
			if err := p.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Process) flush() error {
	o := &p.output
	if len(o.picks) == 0 {
		return nil
	}
	for i, c := range o.out.Columns[:o.made] {
		o.picks.gather(c, i)
	}
	if p.timed() {
		order := o.out.Columns[o.made+1:][:len(graph.OrderColumns)]
		for range o.picks {
			order[0].AppendText(o.split)
			order[1].Ints, order[2].Ints = append(order[1].Ints, p.position), append(order[2].Ints, 0)
			p.position++
		}
	}
	o.out.Len, o.picks, o.size = len(o.picks), o.picks[:0], 0
	defer o.out.Reset()
	return p.Next.Rows(o.out)
}

// discard leaves out a row of the input. It shows the columns that the code takes.
func (p *Process) discard(b *batch.Batch, row int, late bool, reason string) error {
	reads, shown := p.op.Reads[p.sideOf(b, row)], *b
	shown.Columns = appendColumns(nil, b, reads)
	schema := fieldsOf(p.input(), reads)
	if recalls, ok := p.Discards.(Recalls); ok && b.Origin == nil && p.op.Order != nil {
		split, rest, _ := strings.Cut(string(b.Columns[p.op.Order[0]].Text(row)), "\x00")
		if site, _, _ := strings.Cut(rest, "\x00"); split != "" {
			return recalls.Recall(Source{site, split, b.Columns[p.op.Order[1]].Ints[row]}, late, &shown, schema, row, reason)
		}
	}
	if late {
		return p.Discards.Late(&shown, schema, row, reason)
	}
	return p.Discards.Reject(&shown, schema, row, reason)
}

// rejectKey rejects a call that had no row, as its key and time.
func (p *Process) rejectKey(l *lane, failed *outcome) error {
	unpackKey(l.key, []byte(failed.timerOf))
	b, schema := &batch.Batch{Len: 1, Columns: l.key.Columns}, fieldsOf(p.input(), p.op.Keys)
	if p.timed() {
		field := batch.Field{Name: "$time", Type: p.input()[p.op.Time].Type}
		b.Columns = append(slices.Clip(b.Columns), &batch.Column{Type: field.Type, Ints: []int64{failed.time}})
		schema = append(schema, field)
	}
	return p.Discards.Reject(b, schema, 0, failed.failure)
}
