package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/residency"
	"github.com/headwater/headwater/internal/topology"
)

// location is where a step runs. The hub's own sources are read apart from its core, which merges,
// so that they go on while the core waits for a site that is cut off. So it is in a region.
type location struct {
	site  *topology.Site
	stage int
}

func (l location) String() string { return fmt.Sprint(l.site.Name, " ", l.stage) }

func (s *splitter) core() location { return location{s.hub, stageHub} }

// near returns where a site's own rows are read, and its local results written.
func (s *splitter) near(site *topology.Site) location {
	if site == s.hub && (s.alone || s.plan.Placement == Central) {
		return s.core()
	}
	return location{site, stageRead}
}

// domain is the sites whose rows a query takes together.
type domain struct {
	key   string
	sites []*topology.Site
	// owner is the site that the query is evaluated for, or nil for a global query, in which each
	// row keeps the name of the site that read it.
	owner  *topology.Site
	at     location // Where its rows meet.
	local  bool     // Whether the only site is the owner.
	region *region  // The one that it is, or is a part of.
}

// copies returns the parts of d for each of which n's task has it evaluated.
func (s *splitter) copies(n *graph.Node, d domain) []domain {
	switch {
	case n.Task == nil && d.owner == nil && (keyedBySite(n) || s.plan.kept[n] == residency.Site):
		return s.eachSite(n, d)
	case d.owner == nil && s.plan.kept[n] == residency.Region:
		return s.byRegion(n)
	case n.Task == nil || d.local:
	case n.Task.Scope == graph.Local:
		// The sites that lack some of n's sources are the same whichever reader asks, and share a copy.
		if d.key = ""; d.region != nil {
			d.key = d.region.key
		}
		parts := s.bySite(n, d)
		if rest := s.rest(parts); len(rest.sites) > 0 && n.Stateful() && !s.warned[n.Task] {
			s.warned[n.Task] = true
			s.warnOfRest(rest, n, fmt.Sprintf("%s of %s", n.Title(), n.Task))
		}
		return parts
	case n.Task.Scope == graph.Regional && d.owner == nil:
		return s.byRegion(n)
	}
	return []domain{d}
}

// apart is bySite for a view or sink, which reads n.
func (s *splitter) apart(n *graph.Node, d domain, reader *graph.Node, what string) []domain {
	parts := s.bySite(n, d)
	if rest := s.rest(parts); len(rest.sites) > 0 {
		s.warnOfRest(rest, reader, what)
	}
	return parts
}

// bySite returns a domain for each site that has all of n's sources, and then one more, which meets
// where d does, for the sites that have only some.
func (s *splitter) bySite(n *graph.Node, d domain) (parts []domain) {
	complete, incomplete := s.sort(d.sites, n)
	for _, site := range complete {
		parts = append(parts, s.alongside(site))
	}
	rest := domain{key: "for " + strings.Join(siteNames(incomplete), " "), sites: incomplete, owner: cmp.Or(d.owner, s.hub), at: d.at, region: d.region}
	if s.fleet() {
		rest.key = fmt.Sprintf("%sfor some of %q", d.key, tableNames(s.sources[n]))
	} else if d.region != nil {
		rest.key = d.region.key + rest.key
	}
	if len(incomplete) > 0 || s.fleet() && !d.local && s.mixed(n) {
		parts = append(parts, rest)
	}
	return parts
}

// alongside returns the domain of one site alone.
func (s *splitter) alongside(site *topology.Site) domain {
	d := domain{key: "at " + site.Name, sites: []*topology.Site{site}, owner: site, at: s.near(site), local: true}
	if s.plan.Placement == Central {
		d.at = s.core()
	}
	return d
}

// rest returns the part of bySite for the sites that have only some sources. It may have no sites.
func (s *splitter) rest(parts []domain) domain {
	if len(parts) == 0 || parts[len(parts)-1].local {
		return domain{}
	}
	return parts[len(parts)-1]
}

func (s *splitter) warnOfRest(rest domain, n *graph.Node, what string) {
	s.global = s.global || rest.at == s.core()
	s.plan.Warn(diag.Errorf(n.Pos, "%s needs sources that are not all at %s, so one more copy runs for them at %s",
		what, listed(siteNames(rest.sites)), rest.at.site.Name).WithHint("that copy waits for the WAN; give each site all of the sources to avoid it"))
}

func tableNames(tables []*graph.Table) []string {
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = table.Name
	}
	slices.Sort(names)
	return names
}
