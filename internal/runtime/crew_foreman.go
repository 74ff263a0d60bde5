package runtime

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/plan"
)

// foreman is the owner's side of a crew. It gives its own node jobs as it does the others, so all
// rows take one path. A task without a crew has a nil foreman, whose hooks do nothing.
type foreman struct {
	*Crew
	task  *Task
	began time.Time
	// ctx ends with the task, or as soon as any conversation does. Its cause says why.
	ctx     context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup

	keyed  []*sharded
	teams  []*team
	inlets map[*plan.Step]operator.Operator // What takes the input of each step.
}

func newForeman(t *Task) *foreman {
	f := &foreman{Crew: t.terms.Crew, task: t, began: time.Now(), inlets: map[*plan.Step]operator.Operator{}}
	f.ctx, f.end = context.WithCancelCause(context.Background())
	return f
}

func (f *foreman) shards() int { return min(len(f.Nodes), operator.KeyGroups) }

// tick keeps the readers up to date. It fails once a conversation has ended, even one that the task
// does not wait for.
func (f *foreman) tick(time.Time) (time.Time, error) {
	for _, tm := range f.teams {
		tm.steer()
	}
	return time.Time{}, f.failure()
}

// follow makes the crew's work end with ctx.
func (f *foreman) follow(ctx context.Context) {
	if f != nil {
		context.AfterFunc(ctx, func() { f.end(ctx.Err()) })
	}
}

func (f *foreman) failure() error {
	if f == nil {
		return nil
	}
	return context.Cause(f.ctx)
}

// hold takes in all that the nodes have read, and has them read no more until the next tick.
// Meanwhile the task may change which rows count.
func (f *foreman) hold() error {
	if f != nil {
		for _, tm := range f.teams {
			if err := tm.hold(); err != nil {
				return err
			}
		}
	}
	return nil
}

// stateBytes returns what the task holds here, and what its shards held when they last said.
func (t *Task) stateBytes() int {
	bytes := t.budget.Used()
	if t.foreman != nil {
		for _, k := range t.foreman.keyed {
			bytes += k.Size()
		}
	}
	return bytes
}

// survey adds what concerns the crew to a status.
func (f *foreman) survey(s *snapshot) {
	if f == nil {
		return
	}
	if len(f.Nodes) > 1 {
		s.Nodes = f.Nodes
	}
	var awaited []string
	for _, tm := range f.teams {
		awaited = append(awaited, tm.awaited()...)
	}
	slices.Sort(awaited)
	if awaited = slices.Compact(awaited); len(awaited) > 0 {
		s.Blocked, s.blockedAt = "it waits for node "+strings.Join(awaited, " and node "), f.began
	}
}

// close ends all conversations.
func (f *foreman) close() {
	if f != nil {
		f.end(context.Canceled)
		f.running.Wait()
	}
}
