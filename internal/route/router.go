// Package route decides which site of a circle merges which keys before they go to the hub.
package route

import (
	"math/bits"
	"slices"
	"time"

	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/topology"
)

// Config is what a Router needs.
type Config struct {
	Self         string
	Strategy     graph.Strategy
	MaxStaleness time.Duration
	Pane         time.Duration // In event time.
	// Send gives a message, which it may keep or lose, to another member. Those that arrive do so in order.
	Send func(to string, message []byte)
}

// Table says where one site's keys go. It never changes.
type Table struct {
	Points  []string // Self among them for the keys that it keeps. If empty, all go straight to the receiver.
	Senders []string // The other members whose tables name this site.
	Why     string
}

// Route appends an index into Points for each hash.
func (t *Table) Route(dst []uint8, hashes []uint64) []uint8 {
	for _, hash := range hashes {
		point, _ := bits.Mul64(hash, uint64(len(t.Points)))
		dst = append(dst, uint8(point))
	}
	return dst
}

// Router is one member's part in routing one stream.
type Router struct {
	config Config
	table  *Table
}

// New returns a Router that has no members yet.
func New(c Config) *Router { return &Router{config: c} }

// SetMembers gives the circle, in its order of preference as coordinator.
func (r *Router) SetMembers(_ time.Time, members []topology.Member) {
	t := &Table{Why: "hashed"}
	for _, m := range members {
		if m.Listens && len(members) > 1 && r.config.Strategy != graph.Oblivious && (r.config.Strategy != graph.AllToOne || t.Points == nil) {
			t.Points = append(t.Points, m.Site)
		}
	}
	for _, m := range members {
		if m.Site != r.config.Self && slices.Contains(t.Points, r.config.Self) {
			t.Senders = append(t.Senders, m.Site)
		}
	}
	r.table = t
}

// SetUplink says how the link to the receiver stands.
func (r *Router) SetUplink(time.Time, bool, float64) {}

// Observe takes the partials that leave the operator.
func (r *Router) Observe([]progress.Time, []uint64, []uint32) {}

// Wants reports whether Observe would use its input.
func (r *Router) Wants() bool { return false }

// Closed says that panes have closed.
func (r *Router) Closed(time.Time, progress.Time, int, int) {}

// Receive takes another member's message.
func (r *Router) Receive(time.Time, string, []byte) error { return nil }

// Lost says that a member cannot be reached.
func (r *Router) Lost(time.Time, string) {}

// Tick does what is due, and returns when it must be called again, or zero.
func (r *Router) Tick(time.Time) (due time.Time) { return due }

// Table returns the table in force, or nil while there is none.
func (r *Router) Table() *Table { return r.table }
