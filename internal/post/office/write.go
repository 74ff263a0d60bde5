package office

import (
	"context"
	"time"

	"github.com/headwater/headwater/internal/link"
)

const (
	// linkWait is how long letters wait for a first link, and for the task at its far end.
	linkWait = 3 * time.Second
	// lossPause keeps a task that answers each loss with a letter from spinning.
	lossPause = 20 * time.Millisecond
	// maxCalls is how many parts may be on their way as requests.
	maxCalls = link.MaxRequests / 2

	// Notices have no replies, so they ask for credit after each askBytes, and stop at maxAsks that are
	// open. Each counts as at least noticeBytes, as a link also bounds how many it holds.
	askBytes    = 256 << 10
	maxAsks     = 4
	noticeBytes = 1 << 10
	creditWait  = 30 * time.Second
)

// write sends the contact's letters until it ends.
func (c *contact) write() {
	for mu := &c.office.mu; c.ctx.Err() == nil; {
		mu.Lock()
		w := &writer{contact: c, ctx: c.spell, flags: flagFresh}
		mu.Unlock()
		w.run()
		if mu.Lock(); w.ctx.Err() == nil {
			c.fail()
		}
		mu.Unlock()
		select {
		case <-time.After(lossPause):
		case <-c.ctx.Done():
		}
	}
}

// writer sends letters one way, from one loss to the next.
type writer struct {
	contact *contact
	ctx     context.Context
	flags   byte // For the next part.

	session *link.Session // Nil for notices.
	calls   []*link.Call

	unasked, asks int
}

// run returns at a loss.
func (w *writer) run() {
	c := w.contact
	for routed := false; ; routed = true {
		letter, ok := w.next()
		if !ok || !routed && !w.route() || !w.send(letter) {
			return
		}
		if c.office.mu.Lock(); w.ctx.Err() == nil {
			c.shift(1)
		}
		c.office.mu.Unlock()
	}
}

// next waits for a letter, and leaves it in the queue.
func (w *writer) next() (letter []byte, ok bool) {
	for c := w.contact; w.settle(maxCalls); {
		if c.office.mu.Lock(); len(c.queue) > 0 && w.ctx.Err() == nil {
			letter, ok = c.queue[0], true
		}
		if c.office.mu.Unlock(); ok {
			break
		}
		var replied <-chan struct{}
		if len(w.calls) > 0 {
			replied = w.calls[0].Done
		}
		select {
		case <-c.wake:
		case <-replied:
		case <-w.ctx.Done():
		}
	}
	return letter, ok
}

// settle takes the replies that have come, and waits until fewer than limit are due. It reports
// whether all is well.
func (w *writer) settle(limit int) bool {
	for len(w.calls) >= limit || len(w.calls) > 0 && w.calls[0].Ended() {
		select {
		case <-w.calls[0].Done:
		case <-w.ctx.Done():
			return false
		}
		if w.calls[0].Err != nil {
			return false
		}
		w.calls[0], w.calls = nil, w.calls[1:]
	}
	return w.ctx.Err() == nil
}

// route chooses a link, and reports whether there is one.
func (w *writer) route() bool {
	c, deadline := w.contact, time.After(linkWait)
	for late := false; ; {
		c.office.mu.Lock()
		w.session = c.session
		found := w.session != nil || c.called
		if !found && c.listens {
			c.dial()
		}
		c.down = c.down || late && !found
		down := c.down
		if c.office.mu.Unlock(); found || down {
			return found
		}
		select {
		case <-c.wake:
		case <-deadline:
			late = true
		case <-w.ctx.Done():
			return false
		}
	}
}

func (w *writer) send(letter []byte) bool {
	c := w.contact
	for w.flags |= flagFirst; ; {
		n := min(len(letter), partBytes)
		p := packet{kind: kindPart | w.flags, mark: c.mark, data: letter[:n]}
		if letter, w.flags = letter[n:], 0; len(letter) == 0 {
			p.kind |= flagLast
		}
		c.mark++
		if w.session == nil && !w.notify(p) || w.session != nil && !w.request(p) {
			return false
		}
		if len(letter) == 0 {
			return true
		}
	}
}

func (w *writer) request(p packet) bool {
	w.calls = append(w.calls, w.session.Rush(w.ctx, w.contact.office.config.Channel, p.encode()))
	return w.settle(maxCalls)
}

func (w *writer) notify(p packet) bool {
	c := w.contact
	if w.asks == maxAsks {
		select {
		case <-c.credits:
			w.asks--
		case <-time.After(creditWait):
			return false
		case <-w.ctx.Done():
			return false
		}
	}
	if w.unasked += max(len(p.data), noticeBytes); w.unasked >= askBytes {
		p.kind |= flagAsk
		w.unasked, w.asks = 0, w.asks+1
	}
	c.office.mu.Lock()
	c.notified = true
	c.office.mu.Unlock()
	c.office.counter.Notify(c.site, p.encode())
	return w.ctx.Err() == nil
}
