package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/place"
	"github.com/headwater/headwater/internal/topology"
)

// maxSteps bounds a plan, which has about a step for each operator at each site.
const maxSteps = 1_000_000

// splitter turns one component of a graph into steps. Its one rule is that rows stay where they
// are until an operator needs rows from several sites.
type splitter struct {
	plan       *Plan
	nodes      []*graph.Node
	instances  instances
	everywhere domain
	sources    map[*graph.Node][]*graph.Table // The tables that each node's rows come from.

	hub    *topology.Site // Nil if nothing here needs one.
	alone  bool           // Whether no other site has any of the sources.
	why    string
	global bool // Whether the hub does more than any spoke would for itself.

	steps   []*Step
	made    map[string]*Step // By all that defines a step, so that queries share equal ones.
	streams map[visit][]*Step
}

// location is where a step runs. The hub's own sources are read apart from its core, which merges,
// so that they go on while the core waits for a site that is cut off.
type location struct {
	site *topology.Site
	core bool
}

func (s *splitter) core() location { return location{s.hub, true} }

// near returns where a site's own rows are read, and its local results written.
func (s *splitter) near(site *topology.Site) location {
	return location{site, site == s.hub && (s.alone || s.plan.Placement == Central)}
}

// domain is the sites whose rows a query takes together.
type domain struct {
	key   string
	sites []*topology.Site
	// owner is the site that the query is evaluated for, or nil for a global query, in which each
	// row keeps the name of the site that read it.
	owner *topology.Site
	local bool // Whether the only site is the owner.
}

type visit struct {
	node   *graph.Node
	domain string
}

func newSplitter(p *Plan, nodes []*graph.Node, found instances, keepHub string) (*splitter, error) {
	s := &splitter{
		plan: p, nodes: nodes, instances: found,
		sources: map[*graph.Node][]*graph.Table{}, made: map[string]*Step{}, streams: map[visit][]*Step{},
	}
	for i := range p.Topology.Sites {
		s.everywhere.sites = append(s.everywhere.sites, &p.Topology.Sites[i])
	}
	for _, n := range nodes {
		if scan, ok := n.Op.(*graph.Scan); ok {
			s.sources[n] = []*graph.Table{scan.Table}
		}
		for _, in := range n.Inputs {
			for _, table := range s.sources[in] {
				if !slices.Contains(s.sources[n], table) {
					s.sources[n] = append(s.sources[n], table)
				}
			}
		}
	}
	if s.hub = p.fleetHub; s.fleet() {
		s.global = true
		return s, nil
	}
	return s, s.chooseHub(keepHub)
}

// fleet reports whether sites may come and go. The hub's core then has every step that any set of
// sites would need, so that its state has the same place whichever they are.
func (s *splitter) fleet() bool { return s.plan.fleetHub != nil }

// chooseHub picks the hub closest to the sites that must send to it, unless keep names one. Central
// placement uses the same hub, so that it is a fair baseline and SITE() gives the same answer.
func (s *splitter) chooseHub(keep string) error {
	var feeders, readers []*topology.Site
	needed := s.plan.Placement == Central
	for _, n := range s.nodes {
		switch op := n.Op.(type) {
		case *graph.Scan:
			needed = needed || s.instances[op.Table] == nil
		case *graph.Sink:
			for _, in := range n.Inputs {
				complete, incomplete := s.sort(s.everywhere.sites, in)
				feeders, readers = append(feeders, incomplete...), slices.Concat(readers, complete, incomplete)
				if op.Scope == graph.Global {
					feeders = append(feeders, complete...)
				}
			}
		}
	}
	if len(feeders) == 0 {
		if !needed {
			return nil
		}
		feeders = readers
	}
	choice, err := place.ClosestHub(s.plan.Topology, siteNames(feeders))
	if err != nil {
		return err
	}
	s.hub, s.why = s.plan.Topology.Site(choice.Hub), choice.Reason()
	if kept := s.plan.Topology.Site(keep); kept != nil && kept != s.hub && kept.Tier == topology.Hub {
		s.hub, s.why = kept, keep+" holds the state of the run so far"
	}
	s.alone = !slices.ContainsFunc(readers, func(site *topology.Site) bool { return site != s.hub })
	return nil
}

// has reports whether a site reads a table. The hub reads those that no site names.
func (s *splitter) has(site *topology.Site, table *graph.Table) bool {
	_, named := s.instances[table][site]
	return named || s.instances[table] == nil && site == s.hub
}

// sort returns the sites that have all of n's sources, and those that have only some.
func (s *splitter) sort(sites []*topology.Site, n *graph.Node) (complete, incomplete []*topology.Site) {
	for _, site := range sites {
		count := 0
		for _, table := range s.sources[n] {
			if s.has(site, table) {
				count++
			}
		}
		if count == len(s.sources[n]) {
			complete = append(complete, site)
		} else if count > 0 {
			incomplete = append(incomplete, site)
		}
	}
	return complete, incomplete
}

func (s *splitter) split() error {
	for _, n := range s.nodes {
		if sink, ok := n.Op.(*graph.Sink); ok {
			s.sink(n, sink)
		}
	}
	if len(s.steps) > maxSteps {
		return diag.Errorf(s.plan.Topology.Pos, "this pipeline on these sites makes more than %d operators", maxSteps).
			WithHint("divide it into several pipelines")
	}
	return nil
}

func (s *splitter) sink(n *graph.Node, sink *graph.Sink) {
	var streams []*Step
	for _, in := range n.Inputs {
		if sink.Scope == graph.Global {
			streams = append(streams, s.expand(in, s.everywhere)...)
		} else {
			streams = append(streams, s.apart(in, s.everywhere, n, "local sink "+sink.Table.Name)...)
		}
	}
	destination := func(stream *Step) *topology.Site {
		if sink.Scope == graph.Global {
			s.global = true
			return s.hub
		}
		return stream.For
	}
	inCore := sink.Scope == graph.Global || s.fleet() && slices.ContainsFunc(n.Inputs, s.mixed)
	write := func(site *topology.Site, group []*Step) {
		at := s.near(site)
		if site == s.hub && (inCore || slices.ContainsFunc(group, func(stream *Step) bool { return stream.at != at })) {
			at = s.core()
		}
		step := s.step(Whole, n, at, site, s.move(group, at))
		if step.Name = "sink " + s.plan.lineages[n.ID].rows; sink.Table != nil {
			step.Options = sink.Table.Options
		}
	}
	for _, group := range groupBy(streams, destination) {
		write(destination(group[0]), group)
	}
	if s.fleet() && inCore && !slices.ContainsFunc(streams, func(stream *Step) bool { return destination(stream) == s.hub }) {
		write(s.hub, nil)
	}
}

// mixed reports whether a site could have only some of n's sources.
func (s *splitter) mixed(n *graph.Node) bool { return len(s.sources[n]) > 1 }

// expand returns the steps whose outputs together are n's rows over a domain.
func (s *splitter) expand(n *graph.Node, d domain) []*Step {
	streams, ok := s.streams[visit{n, d.key}]
	if ok || len(s.steps) > maxSteps {
		return streams
	}
	switch op := n.Op.(type) {
	case *graph.Scan:
		streams = s.scan(n, op, d)
	case *graph.LocalView:
		streams = s.apart(n.Inputs[0], d, n, "local view "+op.Name)
	case *graph.Aggregate:
		streams = s.aggregate(n, op, d)
	default:
		streams = s.inPlace(n, d)
	}
	s.streams[visit{n, d.key}] = streams
	return streams
}

func (s *splitter) scan(n *graph.Node, scan *graph.Scan, d domain) []*Step {
	var streams []*Step
	for _, site := range d.sites {
		if !s.has(site, scan.Table) {
			continue
		}
		step := s.step(Whole, n, s.near(site), site, nil)
		step.Name, step.Options = "scan "+scan.Table.Name, slices.Concat(scan.Table.Options, s.instances[scan.Table][site])
		if s.plan.Placement == Central && site != s.hub {
			widen(step, scan)
			step = s.move([]*Step{step}, s.core())[0]
			step.Schema = n.Schema
		}
		streams = append(streams, step)
	}
	return streams
}

// widen makes a scan read the columns that no query uses, too.
func widen(step *Step, scan *graph.Scan) {
	step.Schema, step.Spare = slices.Clone(step.Node.Schema), nil
	for i, field := range scan.Table.Columns {
		if !slices.Contains(scan.Read, i) {
			step.Schema, step.Spare = append(step.Schema, field), append(step.Spare, i)
		}
	}
}

// inPlace runs an operator that takes one row at a time wherever its rows already are.
func (s *splitter) inPlace(n *graph.Node, d domain) []*Step {
	var inputs, streams []*Step
	for _, in := range n.Inputs {
		inputs = append(inputs, s.expand(in, d)...)
	}
	type where struct {
		at    location
		owner *topology.Site
	}
	locate := func(stream *Step) where {
		if d.owner != nil {
			return where{stream.at, d.owner}
		}
		return where{stream.at, stream.For}
	}
	for _, group := range groupBy(inputs, locate) {
		w := locate(group[0])
		streams = append(streams, s.step(Whole, n, w.at, w.owner, group))
	}
	return streams
}

// aggregate gathers partials, not rows, unless all rows are already at one site.
func (s *splitter) aggregate(n *graph.Node, op *graph.Aggregate, d domain) []*Step {
	inputs := s.expand(n.Inputs[0], d)
	open := s.fleet() && !d.local && !s.plan.lineages[n.Inputs[0].ID].gathered // More sites may feed it.
	if len(inputs) == 0 && !open {
		return nil
	}
	named := func(step *Step) *Step {
		step.Name = cmp.Or(step.Name, fmt.Sprintf("state %s.%d %s", s.plan.lineages[n.ID].rows, step.Kind, d.key))
		return step
	}
	owner, at := cmp.Or(d.owner, s.hub), s.core()
	if d.local && s.plan.Placement != Central {
		at = s.near(owner)
	}
	groups := groupBy(inputs, func(stream *Step) location { return stream.at })
	if len(groups) == 1 && inputs[0].at == at && !open {
		return []*Step{named(s.step(Whole, n, at, owner, inputs))}
	}
	var partials []*Step
	for _, group := range groups {
		partial := named(s.step(Partial, n, group[0].at, group[0].at.site, group))
		partial.Schema = operator.PartialSchema(op, n.Inputs[0].Schema)
		partials = append(partials, partial)
	}
	if open { // Two domains share no merge, although they may have the same sites for now.
		return []*Step{named(s.newStep(Merge, n, at, owner, s.move(partials, at)))}
	}
	return []*Step{named(s.step(Merge, n, at, owner, s.move(partials, at)))}
}

// apart evaluates n once for each site that has all of its sources, and once more, at the hub, for
// the sites that have only some. reader is the view or sink that asks for it.
func (s *splitter) apart(n *graph.Node, d domain, reader *graph.Node, what string) []*Step {
	var streams []*Step
	complete, incomplete := s.sort(d.sites, n)
	for _, site := range complete {
		streams = append(streams, s.expand(n, domain{key: "at " + site.Name, sites: []*topology.Site{site}, owner: site, local: true})...)
	}
	names := siteNames(incomplete)
	rest := domain{key: "for " + strings.Join(names, " "), sites: incomplete, owner: s.hub}
	if s.fleet() {
		rest.key = fmt.Sprintf("%sfor some of %q", d.key, tableNames(s.sources[n]))
	}
	if len(incomplete) > 0 || s.fleet() && !d.local && s.mixed(n) {
		streams = append(streams, s.expand(n, rest)...)
	}
	if len(incomplete) > 0 {
		s.global = true
		s.plan.Warn(diag.Errorf(reader.Pos, "%s needs sources that are not all at %s, so one more copy runs for them at %s",
			what, listed(names), s.hub.Name).WithHint("that copy waits for the WAN; give each site all of the sources to avoid it"))
	}
	return streams
}

func tableNames(tables []*graph.Table) []string {
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = table.Name
	}
	slices.Sort(names)
	return names
}

// move returns the streams as they arrive at a location.
func (s *splitter) move(streams []*Step, to location) []*Step {
	moved := slices.Clone(streams)
	for i, stream := range streams {
		if stream.at != to {
			send := s.step(Send, stream.Node, stream.at, to.site, []*Step{stream})
			moved[i] = s.step(Receive, stream.Node, to, stream.For, []*Step{send})
			if send.Schema == nil {
				send.Schema, moved[i].Schema = stream.Schema, stream.Schema
			}
		}
	}
	return moved
}

// step returns the step so defined, and makes it if no other query has.
func (s *splitter) step(kind Kind, n *graph.Node, at location, owner *topology.Site, inputs []*Step) *Step {
	key := fmt.Appendf(nil, "%d %d %s %t %s", kind, n.ID, at.site.Name, at.core, owner.Name)
	for _, in := range inputs {
		key = fmt.Appendf(key, " %d", in.ID)
	}
	if s.made[string(key)] == nil {
		s.made[string(key)] = s.newStep(kind, n, at, owner, inputs)
	}
	return s.made[string(key)]
}

func (s *splitter) newStep(kind Kind, n *graph.Node, at location, owner *topology.Site, inputs []*Step) *Step {
	step := &Step{ID: len(s.steps), Kind: kind, Node: n, Inputs: inputs, For: owner, at: at}
	step.Dormant = len(n.Inputs) > 0 && !slices.ContainsFunc(inputs, func(in *Step) bool { return !in.Dormant })
	if kind == Whole || kind == Merge {
		step.Schema = n.Schema
	}
	s.steps = append(s.steps, step)
	return step
}
