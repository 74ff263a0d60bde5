package office

import (
	"context"
	"math/rand/v2"

	"github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/post"
)

// staleMarks is more parts than can be on their way. One that is behind by less has been overtaken.
const staleMarks = 1 << 12

// contact is what an office has to do with one site. Office.mu is held for the methods in this file.
type contact struct {
	office  *Office
	site    string
	listens bool
	ctx     context.Context
	end     context.CancelFunc

	// The link that this end dials.
	dialling bool
	session  *link.Session // Once the far task has been greeted on it.
	used     bool          // So a greeting is worth its bytes.
	regreet  wakeup
	controls chan byte // The kinds of packet that are due on it.
	// The link that the far end dials.
	called   bool
	notified bool // A part has been sent on it.

	down     bool // Letters no longer wait for a link.
	failed   bool // Since the far end last greeted this one.
	queue    [][]byte
	writing  bool
	spell    context.Context // Ends at the next loss.
	endSpell context.CancelFunc
	wake     wakeup
	credits  chan struct{}
	mark     uint32 // Of the next part to leave. It belongs to write.

	heard    bool
	expected uint32
	partial  []byte // Not nil within a letter.
}

func newContact(o *Office, site string, listens bool) *contact {
	c := &contact{
		office: o, site: site, listens: listens, mark: rand.Uint32(),
		regreet: newWakeup(), wake: newWakeup(), controls: make(chan byte, 4*maxAsks), credits: make(chan struct{}, maxAsks),
	}
	c.ctx, c.end = context.WithCancel(o.ctx)
	c.spell, c.endSpell = context.WithCancel(c.ctx)
	return c
}

func (c *contact) dial() {
	if !c.dialling && c.ctx.Err() == nil {
		c.dialling = true
		c.office.running.Go(c.attend)
	}
}

func (c *contact) use() {
	if !c.used {
		c.used = true
		c.regreet.signal()
	}
}

func (c *contact) enqueue(letter []byte) {
	c.queue = append(c.queue, letter)
	if c.use(); !c.writing {
		c.writing = true
		c.office.running.Go(c.write)
	}
	c.wake.signal()
}

// shift forgets the first n letters of the queue.
func (c *contact) shift(n int) {
	for _, letter := range c.queue[:n] {
		c.office.outBytes -= len(letter) + letterBytes
	}
	clear(c.queue[:n])
	c.queue = c.queue[n:]
	c.office.left.signal()
}

// fail drops the letters that wait, and tells the task.
func (c *contact) fail() {
	c.endSpell()
	c.failed = true
	c.spell, c.endSpell = context.WithCancel(c.ctx)
	c.shift(len(c.queue))
	c.office.lose(c.site)
}

// hangUp gives up the far end's link, if there can be another.
func (c *contact) hangUp() {
	c.called, c.notified = c.called && !c.listens, false
	c.fail()
}

// answer takes a request.
func (c *contact) answer(p packet) {
	if p.kind == kindGreet && (c.called || c.notified) {
		c.fail()
	}
	if p.kind == kindGreet && c.failed && c.office.receives() { // Only the member can make up for a lost receipt.
		c.failed = false
		c.office.counter.Notify(c.site, packet{kind: kindMissed}.encode())
	}
	if !c.called {
		c.called = true
		c.wake.signal()
	}
	if p.kind == kindBye {
		c.hangUp()
		return
	}
	c.take(p, func(kind byte) { c.office.counter.Notify(c.site, packet{kind: kind}.encode()) })
}

// take serves a packet that has come either way.
func (c *contact) take(p packet, reply func(kind byte)) {
	switch {
	case p.kind == kindMissed:
		c.fail()
	case p.kind == kindCredit:
		wakeup(c.credits).signal()
	case p.has(kindPart):
		if !c.assemble(p) {
			reply(kindMissed)
		}
		if p.has(flagAsk) {
			reply(kindCredit)
		}
	}
}

// assemble adds a part to its letter, and reports whether the sender knows of all that has been lost.
func (c *contact) assemble(p packet) (known bool) {
	o := c.office
	if c.heard && c.expected-p.mark-1 < staleMarks {
		return false
	}
	follows, letter := c.heard && p.mark == c.expected, c.partial
	if c.heard && !follows {
		o.lose(c.site)
	}
	known = follows || p.has(flagFresh)
	o.inBytes -= len(c.partial)
	c.heard, c.expected, c.partial = true, p.mark+1, nil
	switch {
	case !p.has(flagFirst) && (letter == nil || !follows):
		return known
	case p.has(flagFirst):
		letter = p.data[:len(p.data):len(p.data)]
	default:
		letter = append(letter, p.data...)
	}
	switch {
	case len(letter) > post.MaxLetterBytes || o.inBytes+len(letter) > MaxQueueBytes:
		o.lose(c.site)
		return false
	case p.has(flagLast):
		o.tell(post.Event{Kind: post.Letter, Site: c.site, Letter: letter})
	default:
		c.partial = letter
		o.inBytes += len(letter)
	}
	return known
}
