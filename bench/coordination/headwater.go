package coordination

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/headwater/headwater/internal/aggregate"
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/frame"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
)

// settle is how long after a window's end its traffic is still counted as that window's.
const settle = Window / 4

var rows = batch.Schema{
	{Name: "ts", Type: batch.Of(batch.Timestamp)}, {Name: "key", Type: batch.Of(batch.BigInt)}, {Name: "value", Type: batch.Of(batch.BigInt)},
}

// query is SUM(value) by key and window.
type query struct {
	node     *graph.Node
	op       *graph.Aggregate
	partials batch.Schema
	ids      []int64 // The keys as rows have them: random, like hashes of words, so that they do not compress.
}

func newQuery(keys int) (*query, error) {
	sum, err := aggregate.Bind("SUM", false, []batch.Type{rows[2].Type})
	if err != nil {
		return nil, err
	}
	size := Window.Microseconds()
	q := &query{op: &graph.Aggregate{Windows: progress.Windows{Size: size, Slide: size}, End: -1, Keys: []int{1}, Calls: []graph.Call{{Function: sum, Args: []int{2}}}}}
	q.node = &graph.Node{Op: q.op, Inputs: []*graph.Node{{Schema: rows}}, Schema: slices.Concat(graph.WindowColumns, rows[1:])}
	q.partials = operator.PartialSchema(q.op, rows)
	random := rand.New(rand.NewPCG(0, 0))
	for range keys {
		q.ids = append(q.ids, random.Int64())
	}
	return q, nil
}

func (q *query) context(next operator.Operator) operator.Context {
	return operator.Context{Node: q.node, Discards: operator.Ignore{}, Budget: &operator.Budget{Limit: math.MaxInt}, Next: next}
}

// appendRows adds the rows of some tuples of a window.
func (q *query) appendRows(b *batch.Batch, window int, tuples []tuple) {
	for _, t := range tuples {
		b.AppendRow(batch.Value{Int: (time.Duration(window)*Window + t.at).Microseconds()}, batch.Value{Int: q.ids[t.key]}, batch.Value{Int: t.value()})
	}
}

func (t tuple) value() int64 { return int64(t.at) % 1000 }

// sink is an operator made of a function.
type sink func(*batch.Batch) error

func (s sink) Rows(b *batch.Batch) error { return s(b) }
func (sink) Advance(progress.Time) error { return nil }

// packedSize returns the bytes that some data take in a frame.
func packedSize(data []byte) (int, error) {
	packed, _, err := frame.Compress(data)
	return len(packed), err
}

// UpdateBytes returns what one update takes in Headwater's frames at best: among all those of a window.
func (w *Workload) UpdateBytes() (float64, error) {
	q, err := newQuery(w.keys)
	if err != nil {
		return 0, err
	}
	var encoded codec.Writer
	updates, b := 0, batch.New(rows)
	a := operator.NewAggregate(q.context(sink(func(b *batch.Batch) error {
		encoded.Batch(b)
		updates += b.Len
		return nil
	})), q.op, operator.Role{MakesPartials: true})
	q.appendRows(b, 0, slices.Concat(w.windows[0]...))
	if err := errors.Join(a.Rows(b), a.Advance(progress.End)); err != nil {
		return 0, err
	}
	size, err := packedSize(encoded.Buf)
	return float64(size) / float64(updates), err
}

// Headwater runs the product's aggregate, relay, router and scheduler over links to the core that carry
// capacity updates a second, and checks the answer. All bytes that they send, beyond UpdateBytes for each
// update, count as control traffic and take their time on the link. As for the paper's methods, there are
// no headers of frames or packets.
func (w *Workload) Headwater(settings graph.Settings, capacity float64) (Outcome, error) {
	unit, err := w.UpdateBytes()
	if err != nil {
		return Outcome{}, err
	}
	r, err := newRegion(w, settings, capacity*unit)
	if err != nil {
		return Outcome{}, err
	}
	var outcomes []Outcome
	var before Traffic
	for i := range w.windows {
		r.bytes = Traffic{}
		end := time.Duration(i+1) * Window
		if err := r.runUntil(end + settle); err != nil {
			return Outcome{}, err
		}
		if err := r.check(i); err != nil {
			return Outcome{}, err
		}
		updates := r.updates()
		o := Outcome{Updates: Traffic{updates.Core - before.Core, updates.Peers - before.Peers}, Staleness: (r.answered - end).Seconds()}
		o.Control = Traffic{r.bytes.Core/unit - o.Updates.Core, r.bytes.Peers/unit - o.Updates.Peers}
		outcomes, before = append(outcomes, o), updates
	}
	return mean(outcomes), nil
}

// check compares the core's results for a window with plain sums, and forgets them.
func (r *region) check(window int) error {
	want := map[int64]int64{}
	for _, tuples := range r.windows[window] {
		for _, t := range tuples {
			want[r.ids[t.key]] += t.value()
		}
	}
	defer clear(r.results)
	if !maps.Equal(want, r.results) {
		return fmt.Errorf("the results of window %d are wrong, or have not come %s after its end", window+1, settle)
	}
	return nil
}

// event is something that happens at a time on the simulated clock.
type event struct {
	at time.Duration
	do func() error
}

// after plans an event, behind those of the same time.
func (r *region) after(at time.Duration, do func() error) {
	i, _ := slices.BinarySearchFunc(r.events, at, func(e event, at time.Duration) int { return cmp.Or(cmp.Compare(e.at, at), -1) })
	r.events = slices.Insert(r.events, i, event{at, do})
}

func (r *region) runUntil(end time.Duration) error {
	for r.events[0].at < end {
		e := r.events[0]
		r.now, r.events = e.at, slices.Delete(r.events, 0, 1)
		if err := e.do(); err != nil {
			return err
		}
	}
	return nil
}
