package operator

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/scalar"
	"github.com/headwater/headwater/internal/usercode"
)

// Process calls Go code for rows and timers, with a state for each key. Its output is that of one
// instance that takes one row at a time, however many instances share the keys.
type Process struct {
	Context
	// Until returns the event time from which the next version of the pipeline gets the rows. Timers
	// from then on never fire, as those rows might have deleted them.
	Until func() progress.Time

	op     *graph.Process
	sorter *sorter // Nil if rows are taken as they come.
	lanes  []*lane

	watermark progress.Time // The rows before it and the timers through it are done.
	announced progress.Time // The last watermark given to Next.
	latest    progress.Time // Of the rows that the code has been given.
	position  int64         // The rows that it has made.
	charged   int

	round  round
	packed *batch.Column // The keys of the round's rows.
	output processOutput

	// Scratch, kept between batches.
	sequence, onTime []uint32
	columns          []*batch.Column
	dealt            [][]uint32
	busy             []*lane
}

// NewProcess returns the operator for a graph.Process.
func NewProcess(c Context, op *graph.Process) *Process {
	p := &Process{
		Context: c, op: op, Until: func() progress.Time { return progress.End },
		watermark: progress.Start, announced: progress.Start, latest: progress.Start,
		packed: batch.NewColumn(batch.Of(batch.String)), dealt: make([][]uint32, max(op.Instances, 1)),
	}
	if op.Order != nil {
		key := sortKey{time: op.Time, split: op.Order[0], ties: slices.Clone(op.Order[1:])}
		if len(op.Reads) > 1 {
			key.ties = append(key.ties, op.Side)
		}
		p.sorter = newSorter(c.input(), key)
	}
	made := c.Node.Schema
	if p.timed() {
		made = made[:len(made)-1-len(graph.OrderColumns)]
	}
	p.output = processOutput{out: batch.New(c.Node.Schema), made: len(made), split: []byte("\x00" + c.Node.Name + "\x00" + c.Env.Site)}
	for i := range p.dealt {
		l := &lane{Process: p, made: batch.New(made), key: batch.New(fieldsOf(c.input(), op.Keys))}
		l.code = op.New(usercode.Instance{Operator: c.Node.Name, Site: c.Env.Site, Region: c.Env.Region, Index: i, Count: len(p.dealt)})
		l.byKey, l.call = map[string]*keyed{}, usercode.Call{Timed: p.timed(), Out: l.made}
		p.lanes = append(p.lanes, l)
	}
	return p
}

func fieldsOf(schema batch.Schema, indexes []int) (fields batch.Schema) {
	for _, index := range indexes {
		fields = append(fields, schema[index])
	}
	return fields
}

func (p *Process) timed() bool { return p.op.Time >= 0 }

func (p *Process) title() string { return usercode.Where(p.Node.Name) }

func (p *Process) timeOf(b *batch.Batch, row int) progress.Time {
	if !p.timed() {
		return 0
	}
	return b.Columns[p.op.Time].Ints[row]
}

func (p *Process) sideOf(b *batch.Batch, row int) int {
	if len(p.op.Reads) == 1 || b.Columns[p.op.Side].Ints[row] == 0 {
		return 0
	}
	return 1
}

func (p *Process) laneOf(key []byte) int {
	if len(p.lanes) == 1 {
		return 0
	}
	return int(uint64(crc32.ChecksumIEEE(key)*0x9e3779b1) * uint64(len(p.lanes)) >> 32)
}

// Size implements Stateful.
func (p *Process) Size() int { return p.charged }

// Watermark returns the time before which a row is late.
func (p *Process) Watermark() progress.Time { return p.watermark }

// EarliestEnd returns the watermark that will release the first row, if it holds any. Timers do not
// count, as there may be no last one.
func (p *Process) EarliestEnd() (progress.Time, bool) {
	if p.sorter == nil || !p.timed() {
		return 0, false
	}
	at, holds := p.sorter.earliest()
	return at + 1, holds
}

// Rows implements Operator.
func (p *Process) Rows(b *batch.Batch) error {
	p.sequence = batch.Sequence(p.sequence, b.Len)
	return p.someRows(b, p.sequence)
}

func (p *Process) someRows(b *batch.Batch, rows []uint32) error {
	p.onTime = p.onTime[:0]
	for _, row := range rows {
		at := p.timeOf(b, int(row))
		if at >= p.watermark {
			p.onTime = append(p.onTime, row)
			continue
		}
		reason := p.title() + " had reached the end of its input"
		if p.watermark != progress.End {
			reason = fmt.Sprintf("event time %s, but the watermark of %s had reached %s",
				scalar.AppendTime(nil, at, p.Env.Zone), p.title(), scalar.AppendTime(nil, p.watermark, p.Env.Zone))
		}
		if err := p.discard(b, int(row), true, reason); err != nil {
			return err
		}
	}
	if p.sorter == nil {
		return p.play(round{rows: b, through: progress.Start}, p.onTime)
	}
	p.sorter.add(b, p.onTime)
	return p.charge()
}

// Advance implements Operator. It hands over the rows before the watermark, and fires the timers
// through it.
func (p *Process) Advance(to progress.Time) error {
	if to > p.watermark && (p.timed() || to == progress.End) {
		if err := p.catchUp(to); err != nil {
			return err
		}
		p.watermark = to
	}
	if p.watermark > p.announced {
		p.announced = p.watermark
		return p.Next.Advance(p.watermark)
	}
	return nil
}

func (p *Process) catchUp(to progress.Time) error {
	for p.sorter != nil {
		b := p.sorter.release(to)
		if b == nil {
			break
		}
		p.sequence = batch.Sequence(p.sequence, b.Len)
		if err := p.play(round{rows: b, through: p.timeOf(b, b.Len-1)}, p.sequence); err != nil {
			return err
		}
	}
	if err := p.play(round{through: to}, nil); err != nil || to != progress.End {
		return err
	}
	for _, l := range p.lanes {
		l.leftover, l.keyStore = l.all, keyStore{}
		slices.SortFunc(l.leftover, func(a, b *keyed) int { return strings.Compare(a.key, b.key) })
	}
	return p.play(round{through: progress.Start}, nil)
}

// play has each lane do its part of a round, and merges what they make.
func (p *Process) play(r round, rows []uint32) error {
	r.until = max(p.Until(), progress.Start+1)
	p.round = r
	p.deal(r.rows, rows)
	for i, l := range p.lanes {
		l.rows, l.decoded = p.dealt[i], false
		l.finished = len(l.rows) == 0 && len(l.leftover) == 0 && !l.due(r.through)
	}
	for {
		var first *lane
		p.busy = p.busy[:0]
		for _, l := range p.lanes {
			switch {
			case l.delivered < len(l.outcomes):
				if first == nil || l.outcomes[l.delivered].compare(first.outcomes[first.delivered].cause) < 0 {
					first = l
				}
			case !l.finished:
				p.busy = append(p.busy, l)
			}
		}
		var err error
		switch {
		case len(p.busy) > 0:
			err = p.refill()
		case first != nil:
			err = p.deliver(first)
		default:
			p.round = round{}
			for _, l := range p.lanes {
				l.leftover = nil
			}
			return p.flush()
		}
		if err != nil {
			return err
		}
	}
}

// deal packs the keys of some rows of b, and shares the rows between the lanes.
func (p *Process) deal(b *batch.Batch, rows []uint32) {
	for i := range p.dealt {
		p.dealt[i] = p.dealt[i][:0]
	}
	if len(rows) == 0 {
		return
	}
	p.packed.Reset()
	p.columns = appendColumns(p.columns[:0], b, p.op.Keys)
	for _, row := range rows {
		for len(p.packed.Ends) < int(row) {
			p.packed.EndText()
		}
		p.packed.Bytes = packKey(p.packed.Bytes, p.columns, int(row))
		p.packed.EndText()
		to := p.laneOf(p.packed.Text(int(row)))
		p.dealt[to] = append(p.dealt[to], row)
		p.latest = max(p.latest, p.timeOf(b, int(row)))
	}
}

// refill has the lanes in busy work side by side.
func (p *Process) refill() error {
	if err := p.flush(); err != nil { // The rows that wait may lie in their memory.
		return err
	}
	usercode.Fork(len(p.busy), func(i int) { p.busy[i].work() })
	for _, l := range p.busy {
		if l.err != nil {
			return l.err
		}
	}
	return p.charge()
}

func (p *Process) charge() error {
	size, held := 0, 0
	for _, l := range p.lanes {
		size += l.size
	}
	if p.sorter != nil {
		held = p.sorter.size
	}
	delta := size + held - p.charged
	if p.charged += delta; p.Budget.fits(delta) {
		return nil
	}
	what, advice := "the states and timers of", "clear the state of keys that are done, with a timer if need be"
	if held > size {
		what, advice = "the rows that wait for the watermark at", "use a shorter watermark delay or ArrivalOrder"
	}
	return p.Budget.exceeded(p.Node, what+" "+p.title(), advice)
}
