// Package topology describes sites and the links between them, and reads the file that lists them.
package topology

import (
	"time"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/option"
)

// Tier says whether a site is near the data or in a data centre.
type Tier string

// The tiers.
const (
	Hub   Tier = "hub"
	Spoke Tier = "spoke"
)

// Site is the nodes on one fast network. Name and Region are safe as parts of a file name.
type Site struct {
	Name    string
	Tier    Tier
	Region  string // The site's own name, if the file gives none.
	Pos     diag.Pos
	Sources []Instance
}

// Instance is a site's share of a source. Its options override those of the table.
type Instance struct {
	Table   string
	Pos     diag.Pos
	Options option.List
}

// Link is one direction of the path between two sites.
type Link struct {
	Latency       time.Duration
	BitsPerSecond int64 // 0 is unlimited.
	CostPerGB     float64
	Allowance     Allowance `json:",omitzero"` // It covers the other direction too.
}

// Capped returns the link with no more bandwidth than its rate cap.
func (l Link) Capped() Link {
	if limit := l.Allowance.RateCap; limit > 0 && (l.BitsPerSecond == 0 || limit < l.BitsPerSecond) {
		l.BitsPerSecond = limit
	}
	return l
}

// Event cuts all the links of the site named Cut, from At into an emulated run. For is positive.
type Event struct {
	At, For time.Duration
	Cut     string
}

// Topology is a set of sites and the links between them. Sites and Events are in the file's order.
type Topology struct {
	Sites  []Site
	Events []Event
	Pos    diag.Pos // Of the list of sites.

	links                 map[pair]Link
	inRegion, crossRegion *Link // Nil if the file has no defaults.
}

// pair is two site names, in order.
type pair [2]string

func pairOf(a, b string) pair { return pair{min(a, b), max(a, b)} }

// Single returns the topology of a run that has no topology file.
func Single() *Topology {
	return &Topology{Sites: []Site{{Name: "local", Tier: Hub, Region: "local"}}}
}

// Site returns the site with exactly this name, or nil.
func (t *Topology) Site(name string) *Site {
	for i := range t.Sites {
		if t.Sites[i].Name == name {
			return &t.Sites[i]
		}
	}
	return nil
}

// Link returns the link between two sites. Any two are linked; a site reaches itself at no cost.
func (t *Topology) Link(from, to string) Link {
	if from == to {
		return Link{}
	}
	if link, listed := t.links[pairOf(from, to)]; listed {
		return link
	}
	a, b := t.Site(from), t.Site(to)
	return t.defaultLink(a != nil && b != nil && a.Region == b.Region)
}

// Between is Link for two different sites of t. It takes no longer when there are many.
func (t *Topology) Between(a, b *Site) Link {
	if link, listed := t.links[pairOf(a.Name, b.Name)]; listed {
		return link
	}
	return t.defaultLink(a.Region == b.Region)
}

// SetLink sets both directions of the link between two sites.
func (t *Topology) SetLink(a, b string, l Link) {
	if t.links == nil {
		t.links = map[pair]Link{}
	}
	t.links[pairOf(a, b)] = l
}

func (t *Topology) defaultLink(inRegion bool) Link {
	switch {
	case inRegion && t.inRegion != nil:
		return *t.inRegion
	case !inRegion && t.crossRegion != nil:
		return *t.crossRegion
	default:
		return DefaultLink(inRegion)
	}
}

// DefaultLink returns the link of which nothing is said.
func DefaultLink(inRegion bool) Link {
	if inRegion {
		return Link{Latency: 2 * time.Millisecond, BitsPerSecond: 100e6, CostPerGB: 0.01}
	}
	return Link{Latency: 30 * time.Millisecond, BitsPerSecond: 50e6, CostPerGB: 0.18}
}
