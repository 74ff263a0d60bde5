package runtime

import (
	"slices"

	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/relay"
)

// pace lets a stream send early on a thin link, if a live source feeds it. Finite sources are read at
// full speed, so their panes close as fast as the link takes them, and repeats would only cost.
func (t *Task) pace(r *relayed) {
	h := t.holders[slices.IndexFunc(t.holders, func(h *holder) bool { return any(h.Stateful) == r.spiller })]
	if h.step.WholePanes {
		return
	}
	timed, live, delay := false, false, int64(0)
	for _, s := range t.scans {
		if !slices.Contains(s.holders, h) {
			continue
		}
		if timed = true; s.source.Live() {
			live, delay = true, max(delay, s.op.Delay)
		}
	}
	if live || !timed && t.Live() { // No scan gives the watermark of processing time.
		r.Pace(r.spiller.(relay.Feed), h.step.Node.Op.(*graph.Aggregate).Windows, delay)
	}
}
