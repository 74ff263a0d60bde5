package relay

import (
	"time"

	"github.com/headwater/headwater/internal/progress"
)

// early sends a stream's partials before their pane has closed.
type early struct {
	pick func(hash uint64) bool // Chooses the keys to send, or is nil.
}

// active reports whether partials must go by way of a point, even if that is the site's own.
func (e *early) active() bool { return e.pick != nil }

func (*early) hear(string, time.Duration) {}
func (*early) add(*share)                 {}
func (*early) void()                      {}
func (*early) close(progress.Time)        {}

// SendEarly makes the stream lend what it has of open panes at each tick, and send on the keys that pick chooses.
func (st *Stream) SendEarly(pick func(hash uint64) bool) { st.early.pick = pick }

// schedule lends instalments, and sends on those that are due.
func (st *Stream) schedule() error {
	if !st.early.active() {
		return nil
	}
	st.lendOpen()
	if err := st.deliver(); err != nil {
		return err
	}
	first := progress.End
	for sh := range st.point.shares {
		if sh.sent != nil && sh.last > st.point.flushed {
			first = min(first, sh.last)
		}
	}
	if first == progress.End {
		return nil
	}
	return st.point.sendEarly(first, st.early.pick)
}
