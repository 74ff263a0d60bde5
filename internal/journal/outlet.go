package journal

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/api"
)

const (
	// maxWaitingLines bounds the lines that an outlet has yet to write. The oldest give way.
	maxWaitingLines = 1000
	retryTime       = 5 * time.Second
)

// outlet writes lines on a goroutine of its own, and keeps those that it could not write.
type outlet struct {
	write   func(api.LogLine) error
	wake    chan struct{} // Closed to stop.
	done    chan struct{}
	writing sync.Mutex // Whoever holds it finds each line either written or waiting.

	mu      sync.Mutex
	lines   []api.LogLine
	dropped int // Before lines.
}

func startOutlet(write func(api.LogLine) error) *outlet {
	o := &outlet{write: write, wake: make(chan struct{}, 1), done: make(chan struct{})}
	go o.run()
	return o
}

func (o *outlet) add(line api.LogLine) {
	o.mu.Lock()
	o.lines = append(o.lines, line)
	o.trim()
	o.mu.Unlock()
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

func (o *outlet) trim() {
	excess := max(len(o.lines)-maxWaitingLines, 0)
	o.lines, o.dropped = o.lines[excess:], o.dropped+excess
}

// waiting returns the lines that are not yet written.
func (o *outlet) waiting() []api.LogLine {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.dropped > 0 {
		return append([]api.LogLine{gapBefore(o.lines[0], o.dropped)}, o.lines...)
	}
	return slices.Clone(o.lines)
}

func gapBefore(next api.LogLine, dropped int) api.LogLine {
	return api.LogLine{Time: next.Time, Level: "warn", Node: next.Node,
		Message: fmt.Sprintf("%d lines of the log are missing here, as they could not be written in time", dropped)}
}

func (o *outlet) run() {
	defer close(o.done)
	var retry <-chan time.Time
	for open := true; open; {
		select {
		case _, open = <-o.wake:
		case <-retry:
		}
		if retry = nil; !o.drain() {
			retry = time.After(retryTime)
		}
	}
}

// drain reports whether it wrote all that was waiting.
func (o *outlet) drain() bool {
	o.writing.Lock()
	defer o.writing.Unlock()
	o.mu.Lock()
	lines, dropped := o.lines, o.dropped
	o.lines, o.dropped = nil, 0
	o.mu.Unlock()
	if dropped > 0 && o.write(gapBefore(lines[0], dropped)) == nil {
		dropped = 0
	}
	for dropped == 0 && len(lines) > 0 && o.write(lines[0]) == nil {
		lines = lines[1:]
	}
	if len(lines) == 0 {
		return true
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lines, o.dropped = append(lines, o.lines...), dropped+o.dropped
	o.trim()
	return false
}
