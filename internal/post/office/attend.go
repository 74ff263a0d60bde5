package office

import (
	"context"
	"time"

	"github.com/headwater/headwater/internal/link"
)

// A greeting that fails is tried again after a wait, which doubles from the first to the longest.
const (
	firstRetry   = 50 * time.Millisecond
	longestRetry = 20 * time.Second
)

// attend follows the link that this end dials, until the contact ends.
func (c *contact) attend() {
	peer, release, err := c.office.config.Link(c.site)
	if err != nil {
		c.locked(func() { c.dialling, c.down = false, true })
		c.wake.signal()
		return
	}
	defer release()
	for c.ctx.Err() == nil {
		session, down, changed := peer.Current()
		if session != nil {
			c.converse(session)
		}
		if c.locked(func() { c.down = c.down || down }); down {
			c.wake.signal()
		}
		select {
		case <-changed:
		case <-c.ctx.Done():
		}
	}
}

func (c *contact) locked(do func()) {
	c.office.mu.Lock()
	defer c.office.mu.Unlock()
	do()
}

// converse takes a session's notices and answers them, until it ends.
func (c *contact) converse(session *link.Session) {
	channel := c.office.config.Channel
	defer session.Listen(channel, func(notice []byte) { c.locked(func() { c.notice(notice) }) })()
	say := func(kind byte) *link.Call {
		return session.Rush(context.Background(), channel, packet{kind: kind}.encode())
	}
	var (
		greeting *link.Call
		replied  <-chan struct{}
		retry    <-chan time.Time
	)
	greet := func() {
		var due bool
		if c.locked(func() { due = c.used && c.session == nil }); due && replied == nil {
			greeting = say(kindGreet)
			replied = greeting.Done
		}
	}
	greet()
	for wait := firstRetry; ; {
		select {
		case <-c.regreet:
			wait = firstRetry
			greet()
		case <-retry:
			greet()
		case <-replied:
			if replied = nil; greeting.Err != nil {
				retry, wait = time.After(wait), min(2*wait, longestRetry)
				continue
			}
			c.locked(func() { c.session, c.down = session, false })
			c.wake.signal()
		case kind := <-c.controls:
			say(kind)
		case <-session.Done():
			c.locked(c.part)
			return
		case <-c.ctx.Done():
			var greeted bool
			if c.locked(func() { greeted = c.session != nil }); greeted {
				select { // Giving up the link may close it, with the last letters.
				case <-say(kindBye).Done:
				case <-time.After(closeWait):
				}
			}
			return
		}
	}
}

// part notes that the far task can no longer be reached on this end's link.
func (c *contact) part() {
	if c.used && c.ctx.Err() == nil {
		c.session, c.down = nil, true
		c.fail()
	}
}

// notice takes what the far end has sent on this end's link. An empty one says that its task has started.
func (c *contact) notice(data []byte) {
	p, err := parsePacket(data)
	switch {
	case c.ctx.Err() != nil:
	case len(data) == 0 || err == nil && p.kind == kindBye:
		if c.session != nil || len(data) > 0 {
			c.part()
		}
		c.down = c.down && len(data) > 0
		c.regreet.signal()
	case err != nil:
		c.office.lose(c.site)
	default:
		if c.session == nil && c.down {
			c.regreet.signal()
		}
		c.take(p, func(kind byte) {
			select {
			case c.controls <- kind:
			default: // The far end will tire of waiting.
			}
		})
	}
}
