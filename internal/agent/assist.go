package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/child"
	"github.com/headwater/headwater/internal/crew"
	"github.com/headwater/headwater/internal/fleet"
	"github.com/headwater/headwater/internal/guard"
	"github.com/headwater/headwater/internal/runtime"
)

// errand says with which task an owner wants help. It goes on a line before the task's own hello.
type errand struct {
	Pipeline string `json:"pipeline"`
	Task     string `json:"task"`
	Version  int    `json:"version"`
	Guarded  bool   `json:"guarded,omitempty"` // The owner knows that the site has a residency rule.
}

// crew returns the site's nodes as the task sees them, or nil if it has one.
func (l *life) crew() *runtime.Crew {
	if l.nodes == nil {
		return nil
	}
	head := append(fleet.Encode(errand{l.pipeline, l.id, l.job.Version, l.foreman.guarded()}), '\n')
	return &runtime.Crew{
		Self: l.foreman.self.Node, Nodes: l.nodes, Sources: l.sources,
		Call: func(ctx context.Context, node string, hello []byte) (runtime.Conversation, error) {
			return crew.Call(ctx, l.account.Conn(), node, slices.Concat(head, hello))
		},
	}
}

// assist does this node's share of a task that another owns.
func (a *Agent) assist(ctx context.Context, conn *crew.Conn, hello []byte) error {
	head, hello, _ := bytes.Cut(hello, []byte("\n"))
	e, err := fleet.Decode[errand](head)
	if err != nil {
		return err
	}
	if !e.Guarded && guard.Ruled(a.Offer.Sources) {
		return errors.New("it has a residency rule, of which the task's owner has not heard yet")
	}
	if assignment := a.Assignment(); assignment != nil && assignment.Duty(e.Pipeline) != nil {
		duty := assignment.Duty(e.Pipeline)
		for _, job := range duty.Jobs {
			for _, s := range a.specs(&assignment.Site, duty, job, nil) {
				if s.id == e.Task && job.Version == e.Version {
					return a.assistWith(ctx, s, conn, hello)
				}
			}
		}
	}
	return fmt.Errorf("it has not heard of version %d yet", e.Version)
}

func (a *Agent) assistWith(ctx context.Context, s *spec, conn *crew.Conn, hello []byte) error {
	if s.refusal != nil {
		return errors.New(explain(s.refusal))
	}
	if s.job.Flow == "" {
		return runtime.Assist(ctx, conn, hello, s.plan, s.task, a.Host.WithIntake(a.visitor(s)), a.self.Node)
	}
	config, err := a.child(ctx, s, func(string) {})
	if err != nil {
		return err
	}
	return child.Assist(ctx, config, conn, hello, func(message string) { a.Alarms.Note(api.Loss, s.pipeline, message) })
}
