package fleet

import (
	"fmt"
	"slices"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/route"
	"github.com/headwater/headwater/internal/topology"
)

// Reach is what a node's settings say of its links. What they leave at its default is unset.
type Reach struct {
	// RegionAddresses are where a spoke listens for the other sites of its region.
	RegionAddresses     []string `json:"region_addresses,omitempty"`
	UplinkCost          *float64 `json:"uplink_cost,omitempty"`
	RegionCost          *float64 `json:"region_cost,omitempty"`
	UplinkBitsPerSecond int64    `json:"uplink_bits_per_second,omitempty"`
}

// Entrances returns the addresses at which the other sites of its region reach a site.
func (s *Site) Entrances() []string {
	addresses := s.Addresses()
	for _, n := range s.Nodes {
		if !n.Revoked {
			addresses = append(addresses, n.RegionAddresses...)
		}
	}
	return addresses
}

// member describes a site's links by the worst that any of its nodes has been told.
func (s *Site) member() topology.Member {
	m := topology.Member{Site: s.Name, Listens: len(s.Entrances()) > 0, Uplink: topology.DefaultLink(false), Local: topology.DefaultLink(true)}
	var uplink, region []float64
	m.Uplink.BitsPerSecond = 0
	for _, n := range s.Nodes {
		if n.Revoked {
			continue
		}
		if n.UplinkCost != nil {
			uplink = append(uplink, *n.UplinkCost)
		}
		if n.RegionCost != nil {
			region = append(region, *n.RegionCost)
		}
		if rate := n.UplinkBitsPerSecond; rate > 0 && (m.Uplink.BitsPerSecond == 0 || rate < m.Uplink.BitsPerSecond) {
			m.Uplink.BitsPerSecond = rate
		}
	}
	if uplink != nil {
		m.Uplink.CostPerGB = slices.Max(uplink)
	}
	if region != nil {
		m.Local.CostPerGB = slices.Max(region)
	}
	return m
}

// circleOf returns the circle among members that has a site, or nil.
func circleOf(site string, strategy graph.Strategy, members []topology.Member) []topology.Member {
	local := map[string]topology.Link{}
	for _, m := range members {
		local[m.Site] = m.Local
	}
	for _, circle := range route.Circles(strategy, members, func(a, b string) topology.Link {
		link := local[a]
		link.CostPerGB = max(link.CostPerGB, local[b].CostPerGB)
		return link
	}) {
		if slices.ContainsFunc(circle, func(m topology.Member) bool { return m.Site == site }) {
			return circle
		}
	}
	return nil
}

// alike returns the sites of a site's region, itself too, that send a run's hub the same streams.
func (s *State) alike(site *Site, r *Run) (members []topology.Member) {
	own := r.Feed(site.Name)
	if own == nil || site.Name == r.Hub {
		return nil
	}
	for _, f := range r.Feeds {
		if f.Site == r.Hub || f.Region != own.Region || !slices.Equal(f.Tables, own.Tables) {
			continue
		}
		if other := s.Site(f.Site); other != nil && other.Region == site.Region && !other.Retired &&
			slices.ContainsFunc(other.Nodes, func(n Node) bool { return !n.Revoked }) {
			members = append(members, other.member())
		}
	}
	return members
}

// introduce gives an assignment the sites with which its own may merge partials. The hub does not read
// the pipelines' texts for that, so each site goes on to narrow them by the strategy.
func (s *State) introduce(a *Assignment) {
	if !slices.ContainsFunc(s.Sites, func(other *Site) bool { return other.Region == a.Site.Region && len(other.Entrances()) > 0 }) {
		return
	}
	for _, duty := range a.Pipelines {
		for i := range duty.Jobs {
			for _, m := range circleOf(a.Site.Name, graph.Coordinated, s.alike(&a.Site, &s.Pipeline(duty.Name).Runs[i])) {
				if m.Site == a.Site.Name {
					continue
				}
				if duty.Jobs[i].Circle = append(duty.Jobs[i].Circle, m.Site); a.Neighbour(m.Site) == nil {
					a.Neighbours = append(a.Neighbours, s.Site(m.Site).card())
				}
			}
		}
	}
}

// card returns what a site's neighbours are told of it.
func (s *Site) card() Site {
	card := Site{Name: s.Name, Tier: s.Tier, Region: s.Region}
	for _, n := range s.Nodes {
		if !n.Revoked {
			card.Nodes = append(card.Nodes, Node{Name: n.Name, Key: n.Key, Offer: Offer{Addresses: n.Addresses, Reach: n.Reach}})
		}
	}
	return card
}

// Neighbour returns the site with this name that shares a circle with this one, or nil. a may be nil.
func (a *Assignment) Neighbour(name string) *Site {
	if a != nil {
		if i := slices.IndexFunc(a.Neighbours, func(s Site) bool { return s.Name == name }); i >= 0 {
			return &a.Neighbours[i]
		}
	}
	return nil
}

// Members returns the site's circle in a run, or nil if it is in none.
func (a *Assignment) Members(run string, strategy graph.Strategy) []topology.Member {
	members := []topology.Member{a.Site.member()}
	for _, duty := range a.Pipelines {
		if i := slices.IndexFunc(duty.Jobs, func(j Job) bool { return j.ID == run }); i >= 0 {
			for _, name := range duty.Jobs[i].Circle {
				if site := a.Neighbour(name); site != nil {
					members = append(members, site.member())
				}
			}
		}
	}
	return circleOf(a.Site.Name, strategy, members)
}

// Unheard names the first region whose sites would form a circle in a run, if one of them listened.
// laid is the run's plan.
func (s *State) Unheard(r *Run, laid *plan.Plan) []api.Error {
	seen := map[string]bool{}
	for _, task := range laid.Tasks {
		site := s.Site(task.Site.Name)
		if task.Circle == nil || site == nil || seen[site.Region] {
			continue
		}
		members := s.alike(site, r)
		if seen[site.Region] = len(members) > 1; len(members) < 2 || slices.ContainsFunc(members, func(m topology.Member) bool { return m.Listens }) {
			continue
		}
		for i := range members {
			members[i].Listens = true
		}
		if circleOf(site.Name, laid.Graph.Settings.Strategy, members) != nil {
			return []api.Error{{
				Message: fmt.Sprintf("%d sites of region %s each send their own partials to %s, as none of them listens", len(members), site.Region, r.Hub),
				Hint:    "if they share keys, start one or more with --listen HOST:PORT, and they merge partials within the region first",
			}}
		}
	}
	return nil
}
