// Package presence tells each node of a hub which nodes have a link to any of them. It stores
// nothing: every heartbeat says it again.
package presence

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/headwater/headwater/internal/fleet"
	"github.com/headwater/headwater/internal/link"
)

const (
	// offlineAfter is how long a node may go without a heartbeat.
	offlineAfter = fleet.BeatEvery * 5 / 2

	newsSubject  = "presence.news"
	helloSubject = "presence.hello"
)

// Table is one hub node's knowledge. It is safe for concurrent use.
type Table struct {
	conn *nats.Conn
	subs []*nats.Subscription

	mu      sync.Mutex
	entries map[fleet.NodeID]entry
}

type entry struct {
	ID   fleet.NodeID  `json:"id"`
	Boot string        `json:"boot"`
	Addr string        `json:"addr"` // Tells the node's connections apart.
	Gone bool          `json:"gone,omitempty"`
	Skew time.Duration `json:"skew,omitempty"`
	Age  time.Duration `json:"age,omitempty"` // On the wire, since the hub's clocks may differ.
	seen time.Time
}

// Open joins the other nodes' tables over the store's connection.
func Open(conn *nats.Conn) (*Table, error) {
	t := &Table{conn: conn, entries: map[fleet.NodeID]entry{}}
	news, newsErr := conn.Subscribe(newsSubject, t.hear)
	hello, helloErr := conn.Subscribe(helloSubject, func(*nats.Msg) { t.retell() })
	t.subs = []*nats.Subscription{news, hello}
	if err := errors.Join(newsErr, helloErr, conn.Publish(helloSubject, nil)); err != nil {
		t.Close()
		return nil, fmt.Errorf("cannot reach the hub's other nodes: %w", err)
	}
	return t, nil
}

// Close stops listening.
func (t *Table) Close() {
	for _, sub := range t.subs {
		_ = sub.Unsubscribe() // It fails only once the store has stopped.
	}
}

// Heard notes that a node has connected, or sent a heartbeat, with its clock so far ahead.
func (t *Table) Heard(c link.Caller, skew time.Duration) {
	t.tell(entry{ID: fleet.NodeID{Site: c.Site, Node: c.Node}, Boot: c.Boot, Addr: c.Addr, Skew: skew})
}

// Left notes that a connection has ended.
func (t *Table) Left(c link.Caller) {
	t.tell(entry{ID: fleet.NodeID{Site: c.Site, Node: c.Node}, Addr: c.Addr, Gone: true})
}

func (t *Table) tell(e entry) {
	t.take(e)
	t.publish(e)
}

func (t *Table) publish(e entry) {
	_ = t.conn.Publish(newsSubject, fleet.Encode(e)) // The next heartbeat makes up for a loss.
}

func (t *Table) hear(m *nats.Msg) {
	if e, err := fleet.Decode[entry](m.Data); err == nil {
		t.take(e)
	}
}

func (t *Table) take(e entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e.seen = time.Now().Add(-e.Age)
	was, known := t.entries[e.ID]
	switch {
	case known && e.Age > 0 && e.seen.Before(was.seen):
	case known && e.Addr == was.Addr && (e.Gone || was.Gone):
		was.Gone = true
		t.entries[e.ID] = was
	case !e.Gone || e.Age > 0:
		t.entries[e.ID] = e
	}
}

// retell says all that the table holds, for a node that has just started.
func (t *Table) retell() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range t.entries {
		e.Age = max(time.Since(e.seen), 1)
		t.publish(e)
	}
}

// Contact returns what is known of a node.
func (t *Table) Contact(id fleet.NodeID) fleet.Contact {
	t.mu.Lock()
	defer t.mu.Unlock()
	e, known := t.entries[id]
	if !known {
		return fleet.Contact{}
	}
	return fleet.Contact{Online: !e.Gone && time.Since(e.seen) < offlineAfter, Seen: e.seen.UTC().Truncate(time.Second), Skew: e.Skew}
}

// Boot returns that of the process which last connected as a node, unless that has left.
func (t *Table) Boot(id fleet.NodeID) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entries[id]; !e.Gone {
		return e.Boot
	}
	return ""
}
