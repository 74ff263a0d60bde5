package runtime

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/frame"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/progress"
)

// NewTask checks the options of one of p's tasks. It does no I/O.
//
// To run the task, call Open, Restore, Run and Close in turn.
func NewTask(p *plan.Plan, task *plan.Task, host *Host, latencies *Latencies) (*Task, error) {
	t := &Task{Plan: task, plan: p, host: host, latencies: latencies, wake: make(chan struct{}, 1)}
	t.budget.Limit = int(min(p.Graph.Settings.MaxStateBytes, math.MaxInt))
	for _, step := range task.Steps {
		if step.Kind != plan.Whole {
			continue
		}
		switch op := step.Node.Op.(type) {
		case *graph.Scan:
			s, err := t.configureSource(step, op)
			if err != nil {
				return nil, err
			}
			t.scans, t.inputs = append(t.scans, s), append(t.inputs, s)
		case *graph.Sink:
			s, err := t.configureSink(step, op)
			if err != nil {
				return nil, err
			}
			t.sinks = append(t.sinks, s)
		}
	}
	for _, c := range task.In {
		r := newReceiver(t, c)
		t.receivers, t.inputs = append(t.receivers, r), append(t.inputs, r)
	}
	for _, c := range task.Out {
		t.senders = append(t.senders, newSender(t, c))
	}
	return t, nil
}

// frameStreams describes what a channel's frames carry.
func (t *Task) frameStreams(c *plan.Channel) []frame.Stream {
	streams := make([]frame.Stream, len(c.Streams))
	for i, receive := range c.Streams {
		send := receive.Inputs[0]
		streams[i] = frame.Stream{Schema: send.Schema, Origins: send.Raw(t.plan.Placement)}
	}
	return streams
}

func (t *Task) env(step *plan.Step) expr.Env {
	return expr.Env{Zone: t.plan.Graph.Settings.Zone, Site: step.For.Name, Region: step.For.Region, Now: time.Now}
}

// entry is where a stream enters a task: a scan, or one stream of a channel.
type entry struct {
	next      operator.Operator
	watermark progress.Time
	holders   []*holder // The aggregates of this task that it feeds.
}

func (e *entry) advance(to progress.Time) error {
	if to <= e.watermark {
		return nil
	}
	e.watermark = to
	return e.next.Advance(to)
}

// holder is an operator with state.
type holder struct {
	operator.Stateful
	step *plan.Step
	// While aligning:
	slowest progress.Time // The least watermark of the entries that feed it.
	weight  weight
}

func (h *holder) save(w *codec.Writer, all bool) { h.Save(w, all) }

func (h *holder) load(saved [][]byte) error { return h.Load(saved) }

// wire makes the task's operators, from the sinks back, so that each knows where its output goes.
func (t *Task) wire(checkpointed bool) {
	ends := map[*plan.Step]operator.Operator{}
	for _, s := range t.sinks {
		ends[s.step] = s
	}
	for _, s := range t.senders {
		for i, receive := range s.channel.Streams {
			ends[receive.Inputs[0]] = &outStream{sender: s, index: i, timed: receive.Timed}
		}
	}
	entries := map[*plan.Step]*entry{}
	for _, s := range t.scans {
		entries[s.step] = &s.entry
	}
	for _, r := range t.receivers {
		for i, receive := range r.channel.Streams {
			entries[receive] = r.streams[i]
		}
	}

	readers := map[*plan.Step]operator.Fanout{}
	holders := map[*plan.Step][]*holder{} // Those downstream of each step.
	for _, step := range slices.Backward(t.Plan.Steps) {
		var next operator.Operator = readers[step]
		if len(readers[step]) == 1 {
			next = readers[step][0]
		}
		if e := entries[step]; e != nil {
			*e = entry{next: next, watermark: progress.Start, holders: holders[step]}
			continue
		}
		op := ends[step]
		if _, union := step.Node.Op.(*graph.Union); union && op == nil {
			op = next
		} else if op == nil {
			op = t.newOperator(step, next, checkpointed)
			if stateful, ok := op.(operator.Stateful); ok {
				h := &holder{Stateful: stateful, step: step}
				t.holders, holders[step] = append(t.holders, h), append(holders[step], h)
			}
		}
		for i, input := range operator.Union(len(step.Inputs), op) {
			in := step.Inputs[i]
			readers[in] = slices.Insert(readers[in], 0, input)
			for _, h := range holders[step] {
				if !slices.Contains(holders[in], h) {
					holders[in] = append(holders[in], h)
				}
			}
		}
	}
}

func (t *Task) newOperator(step *plan.Step, next operator.Operator, checkpointed bool) operator.Operator {
	c := operator.Context{Node: step.Node, Env: t.env(step), Discards: &t.discards, Budget: &t.budget, Next: next}
	switch op := step.Node.Op.(type) {
	case *graph.Filter:
		return operator.NewFilter(c, op)
	case *graph.Project:
		return operator.NewProject(c, op)
	case *graph.Window:
		return operator.NewWindow(c, op)
	case *graph.Aggregate:
		return operator.NewAggregate(c, op, operator.Role{
			TakesPartials: step.Kind == plan.Merge, MakesPartials: step.Kind == plan.Partial, Checkpointed: checkpointed,
		})
	default:
		panic(fmt.Sprintf("the plan has a step for a %T", op))
	}
}
