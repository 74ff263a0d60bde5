package runtime

import (
	"math"
	"slices"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/progress"
)

const (
	// itemsMessageBytes is how many items gather for a shard before they leave unasked.
	itemsMessageBytes = 64 << 10
	// maxUnmeasuredBytes bounds the items that shards take before the owner learns their size again.
	maxUnmeasuredBytes = 1 << 20
	// itemsGrowth is about how much larger items may be as state than as a message.
	itemsGrowth = 64
)

// sharded is a keyed step at the owner. It sends each item to the shard of its key without waiting,
// and waits for all shards when a pane ends and at a checkpoint. So the shards have no time of their
// own, and what they save is consistent with the rest of the task.
type sharded struct {
	foreman  *foreman
	step     *plan.Step
	keyed    operator.Keyed
	front    operator.Front
	gatherer *operator.Gatherer
	shards   []*shardLine

	watermark  progress.Time
	told       progress.Time // The last that the shards heard of, in this run.
	unmeasured int
}

// shardLine is the conversation with a shard, and what that last said of itself.
type shardLine struct {
	*line
	shardState
	saved []byte
}

type shardState struct {
	size                 int
	watermark, announced progress.Time // Of its input and of its output.
	earliestEnd          progress.Time // Of a window with rows, or progress.End.
}

// shard returns the operator for a keyed step. Its Load calls the nodes.
func (f *foreman) shard(step *plan.Step, c operator.Context) *sharded {
	k := &sharded{foreman: f, step: step, keyed: keyedOf(step), watermark: progress.Start, told: progress.Start}
	k.gatherer = operator.NewGatherer(k.keyed, f.shards(), c.Next)
	c.Budget, c.Next = frontBudget(), newRouter(k.keyed, f.shards(), k.deliver)
	k.front, f.keyed = k.keyed.NewFront(c), append(f.keyed, k)
	return k
}

// frontBudget has no limit, as a front bounds itself.
func frontBudget() *operator.Budget { return &operator.Budget{Limit: math.MaxInt} }

// newRouter returns the operator that lends deliver each shard's items, as an encoded batch.
func newRouter(keyed operator.Keyed, shards int, deliver func(shard int, items []byte) error) operator.Operator {
	var w codec.Writer
	return operator.NewRouter(keyed, shards, func(shard int, items *batch.Batch) error {
		w.Buf = w.Buf[:0]
		w.Batch(items)
		return deliver(shard, w.Buf)
	})
}

func (k *sharded) Rows(b *batch.Batch) error { return k.front.Rows(b) }

func (k *sharded) deliver(shard int, items []byte) error {
	l := k.shards[shard]
	w := l.put(tagItems)
	w.Buf = append(w.Buf, items...)
	if k.unmeasured += len(items); k.unmeasured >= min(maxUnmeasuredBytes, k.foreman.task.budget.Limit/itemsGrowth) {
		return k.consult(func(l *shardLine) { l.put(tagMeasure) })
	}
	if l.pending() < itemsMessageBytes {
		return nil
	}
	return l.send()
}

func (k *sharded) Advance(to progress.Time) error {
	k.watermark = max(k.watermark, to)
	if err := k.front.Advance(k.watermark); err != nil || !k.keyed.Due(k.told, k.watermark) {
		return err
	}
	k.told = k.watermark
	return k.gather(tagAdvance, k.told)
}

// SpillThrough implements operator.Spiller.
func (k *sharded) SpillThrough(end progress.Time) error { return k.gather(tagSpill, end) }

// CountArrivals implements operator.Spiller. Shards take partials, so they cannot count rows.
func (*sharded) CountArrivals(bool) {}

// Arrivals implements operator.Spiller.
func (*sharded) Arrivals() []uint32 { return nil }

// gather gives the shards an order that makes output, and passes that on.
func (k *sharded) gather(order tag, through progress.Time) error {
	if err := k.front.Spill(); err != nil {
		return err
	}
	err := k.ask(func(l *shardLine) { l.put(order).Int(through) })
	for all := false; !all && err == nil; {
		l := k.shards[k.gatherer.Awaited()]
		err = l.receive(func(part tag, r *codec.Reader) (err error) {
			switch part {
			case tagOutput:
				err = k.gatherer.Rows(r.Batch)
			case tagState:
				if l.shardState = readShardState(r); r.Err() == nil {
					all, err = k.gatherer.Finish(l.announced)
				}
			default:
				return l.takeAside(part, r, "")
			}
			if r.Len() > 0 {
				r.Failf("a message goes on after its end")
			}
			return err
		})
	}
	return err
}

// ask sends each shard what put writes.
func (k *sharded) ask(put func(*shardLine)) error {
	k.unmeasured, k.foreman.task.surveys.stale = 0, true
	for _, l := range k.shards {
		put(l)
		if err := l.send(); err != nil {
			return err
		}
	}
	return nil
}

// consult asks a question whose answer is one message, and waits for all answers.
func (k *sharded) consult(put func(*shardLine)) error {
	if err := k.ask(put); err != nil {
		return err
	}
	for _, l := range k.shards {
		if err := l.receive(l.take); err != nil {
			return err
		}
	}
	return nil
}

func (l *shardLine) take(part tag, r *codec.Reader) error {
	switch part {
	case tagSaved:
		l.saved = r.Bytes()
	case tagState:
		l.shardState = readShardState(r)
	default:
		refuse(part, r)
	}
	return nil
}

// Save writes what one operator would have, so any number of nodes can load it. It leaves a failure
// to the foreman.
func (k *sharded) Save(w *codec.Writer, all bool) {
	err := k.front.Spill()
	if err == nil {
		err = k.consult(func(l *shardLine) { l.put(tagSave).Bool(all) })
	}
	if err != nil {
		k.foreman.end(err)
		return
	}
	saves := make([][]byte, len(k.shards))
	for i, l := range k.shards {
		saves[i], l.saved = l.saved, nil
	}
	k.keyed.Join(w, saves)
}

func (k *sharded) Load(saved [][]byte) error {
	for _, node := range k.foreman.Nodes[:k.foreman.shards()] {
		l, err := k.foreman.call(node, k.step, 0)
		if err != nil {
			return err
		}
		k.shards = append(k.shards, &shardLine{line: l})
	}
	for _, data := range saved {
		saves, err := k.keyed.Divide(data, len(k.shards))
		if err != nil {
			return err
		}
		if err := k.ask(func(l *shardLine) { l.put(tagSaved).Bytes(saves[slices.Index(k.shards, l)]) }); err != nil {
			return err
		}
	}
	if err := k.consult(func(l *shardLine) { l.put(tagLoad) }); err != nil {
		return err
	}
	k.watermark = k.shards[0].watermark
	return k.front.Advance(k.watermark)
}

func (k *sharded) Size() (bytes int) {
	for _, l := range k.shards {
		bytes += l.size
	}
	return bytes
}

func (k *sharded) Watermark() progress.Time { return k.watermark }

func (k *sharded) EarliestEnd() (progress.Time, bool) {
	end := progress.End
	for _, l := range k.shards {
		end = min(end, l.earliestEnd)
	}
	return end, end != progress.End
}

func readShardState(r *codec.Reader) shardState {
	return shardState{size: readIndex(r, math.MaxInt), watermark: r.Int(), announced: r.Int(), earliestEnd: r.Int()}
}

// keeper is an assistant that holds a shard. As an operator it takes the shard's output.
type keeper struct {
	*assistant
	shard     operator.Shard
	partial   bool // Whether it makes partials.
	items     *batch.Batch
	saves     [][]byte
	announced progress.Time
}

func (a *assistant) keep(step *plan.Step, keyed operator.Keyed) error {
	schema, _ := keyed.Items()
	k := &keeper{assistant: a, partial: step.Kind == plan.Partial, items: batch.New(schema), announced: progress.Start}
	k.shard = keyed.NewShard(a.operatorContext(step, &a.discards, k))
	for {
		message, err := a.talk.Receive(a.ctx)
		if err == nil {
			err = readParts(message, k.obey, badOrder)
		}
		if err != nil {
			return err
		}
	}
}

func (k *keeper) obey(part tag, r *codec.Reader) (err error) {
	switch part {
	case tagItems:
		return readRows(r, k.items, k.shard)
	case tagSaved:
		k.saves = append(k.saves, r.Bytes())
		return nil
	case tagLoad:
		err, k.saves = k.shard.Load(k.saves), nil
	case tagAdvance:
		if to := r.Int(); r.Err() == nil {
			err = k.shard.Advance(to)
		}
	case tagSpill:
		if end := r.Int(); r.Err() == nil && k.partial {
			err = k.shard.SpillThrough(end)
		}
	case tagSave:
		var saved codec.Writer
		k.shard.Save(&saved, r.Bool())
		k.put(tagSaved).Bytes(saved.Buf)
	case tagMeasure:
	default:
		refuse(part, r)
	}
	if err != nil || r.Err() != nil {
		return err
	}
	return k.answer()
}

func (k *keeper) answer() error {
	end, holds := k.shard.EarliestEnd()
	if !holds {
		end = progress.End
	}
	w := k.put(tagState)
	w.Uint(uint64(k.shard.Size()))
	w.Int(k.shard.Watermark())
	w.Int(k.announced)
	w.Int(end)
	return k.send()
}

func (k *keeper) Rows(b *batch.Batch) error {
	k.put(tagOutput).Batch(b)
	return k.send()
}

func (k *keeper) Advance(to progress.Time) error {
	k.announced = to
	return nil
}
