package wan

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/headwater/headwater/internal/topology"
)

// step is the start or the end of an event.
type step struct {
	at    time.Duration
	event topology.Event
	cut   bool
}

// Play applies the topology's events, timed from now: those due at once before it returns, and the
// rest in the background. It calls notify, which may be nil, after each cut and each heal. wait
// returns when all have been played, or ctx or the network has ended; the cuts that Play still
// holds are then healed without notice.
func (n *Network) Play(ctx context.Context, notify func(e topology.Event, cut bool)) (wait func()) {
	start := time.Now()
	steps := timeline(n.topology.Events)
	var held []string
	apply := func(s step) {
		if s.cut {
			n.Cut(s.event.Cut)
			held = append(held, s.event.Cut)
		} else {
			n.Heal(s.event.Cut)
			i := slices.Index(held, s.event.Cut)
			held = slices.Delete(held, i, i+1)
		}
		if notify != nil {
			notify(s.event, s.cut)
		}
	}
	for ; len(steps) > 0 && steps[0].at <= 0; steps = steps[1:] {
		apply(steps[0])
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(n.ctx, cancel)()
		for ; len(steps) > 0 && sleepUntil(ctx, start.Add(steps[0].at)); steps = steps[1:] {
			apply(steps[0])
		}
		for _, site := range held {
			n.Heal(site)
		}
	}()
	return func() { <-done }
}

// timeline puts a cut before a heal of the same moment, so cuts that touch leave no gap.
func timeline(events []topology.Event) []step {
	var cuts, heals []step
	for _, e := range events {
		cuts = append(cuts, step{e.At, e, true})
		heals = append(heals, step{e.At + max(e.For, 0), e, false})
	}
	steps := slices.Concat(cuts, heals)
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return steps
}
