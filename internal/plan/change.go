package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/option"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/topology"
)

// maxMixedTables is the most tables of which KeepsState tries every combination at a site.
const maxMixedTables = 6

// KeepsState reports whether next can go on from prev's checkpoints and frames, while sites run
// either. If not, why completes the sentence "State is not kept, as ...".
func KeepsState(prev, next *graph.Graph) (keeps bool, why string) {
	if prev.Settings.Zone.String() != next.Settings.Zone.String() {
		return false, "the time zone has changed"
	}
	was, is := outlineOf(prev), outlineOf(next)
	switch {
	case !maps.Equal(was.sources, is.sources):
		return false, "the sources, their connectors or their event times have changed"
	case !slices.Equal(was.aggregates, is.aggregates):
		return false, "the windows, keys or aggregates have changed"
	case !slices.Equal(was.operators, is.operators):
		return false, "the joins, rankings or other operators with state have changed, or the columns that they hold"
	case !slices.Equal(was.processes, is.processes):
		return false, "the names, tasks, rows, keys or state of the operators that process keyed rows have changed"
	case was.regional != is.regional:
		return false, "a regional task, view or sink has been added or removed"
	case !maps.Equal(was.sinks, is.sinks):
		return false, "the sinks or their columns have changed"
	case !slices.Equal(was.revisions, is.revisions):
		return false, "what follows an updating result has changed, so its deletions would not match its earlier rows"
	case !slices.Equal(was.corrected, is.corrected):
		return false, "'global.max-wait' has been set or removed"
	}
	tables := slices.Sorted(maps.Keys(was.sources))
	before, errBefore := shape(prev, tables)
	after, errAfter := shape(next, tables)
	if errBefore != nil || errAfter != nil || before != after {
		return false, "what the sites send or hold has changed"
	}
	return true, ""
}

// outline is what a pipeline's checkpoints depend on, wherever it runs.
type outline struct {
	sources, sinks                              map[string]string
	aggregates, operators, processes, corrected []string
	regional                                    bool
	// revisions has the filters and sinks of rows that may be taken back.
	revisions []string
}

func outlineOf(g *graph.Graph) outline {
	o := outline{sources: map[string]string{}, sinks: map[string]string{}, regional: HasRegions(g)}
	for id, l := range lineages(g, nil) {
		n := g.Nodes[id]
		switch op := n.Op.(type) {
		case *graph.Filter:
			if n.Updates {
				o.revisions = append(o.revisions, hash(l.rows, l.compute([]*expr.Expr{op.Condition})))
			}
		case *graph.Scan:
			o.sources[op.Table.Name] = l.rows + medium(op.Table)
		case *graph.Aggregate:
			o.aggregates = append(o.aggregates, l.rows)
		case graph.Operator:
			if n.Stateful() {
				o.operators = append(o.operators, l.rows)
			}
		case *graph.Process:
			o.processes = append(o.processes, l.rows)
		case *graph.Sink:
			o.sinks[l.rows] = fmt.Sprint(op.Scope, n.Schema, medium(op.Table), layout(op.Table))
			if n.Updates {
				o.revisions = append(o.revisions, hash(l.rows, l.columns))
			}
			if op.Corrections {
				o.corrected = append(o.corrected, l.rows)
			}
		}
	}
	slices.Sort(o.aggregates)
	slices.Sort(o.operators)
	slices.Sort(o.processes)
	slices.Sort(o.corrected)
	slices.Sort(o.revisions)
	return o
}

// medium returns the options that decide what a table's part of a checkpoint means.
func medium(table *graph.Table) string {
	if table == nil {
		return ""
	}
	connector, _ := table.Options.Find("connector")
	format, _ := table.Options.Find("format")
	return strings.ToLower(connector.Value + " " + format.Value)
}

// layout returns the columns by which a sink keeps or files its rows.
func layout(table *graph.Table) string {
	if table == nil {
		return ""
	}
	return fmt.Sprint(table.Key, table.Partitions)
}

// Remembering names each kind of operator in g whose results rest on earlier rows, and that has
// none of those when its state is not kept.
func Remembering(g *graph.Graph) (nouns []string) {
	for _, n := range g.Nodes {
		if t := n.Traits(); t.Noun != "" && !t.Stateless && !t.InPlace && !slices.Contains(nouns, t.Noun) {
			nouns = append(nouns, t.Noun)
		}
	}
	return nouns
}

// shape lists the sections of checkpoints and the streams of frames, at sites of every kind.
func shape(g *graph.Graph, tables []string) (string, error) {
	p, err := Fleet(g, everyKindOfSite(tables), "hub", tables)
	if err != nil {
		return "", err
	}
	var lines []string
	for _, task := range p.Tasks {
		add := func(parts ...any) { lines = append(lines, fmt.Sprintln(task.Site.Name, task.Key, parts)) }
		for _, c := range task.Out {
			add(p.ChannelFingerprint(c))
		}
		for _, step := range task.Steps {
			if step.Name != "" {
				add(step.Name, feeders(step))
			}
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, ""), nil
}

// feeders names the scans, aggregates and streams of frames that a step's rows come from.
func feeders(step *Step) []string {
	found, seen := []string{}, map[*Step]bool{}
	for queue := slices.Clone(step.Inputs); len(queue) > 0; queue = queue[1:] {
		in := queue[0]
		switch {
		case seen[in]:
		case in.Name != "":
			found = append(found, in.Name)
		case in.Kind == Receive:
			from := in.Inputs[0].Task
			found = append(found, fmt.Sprint(from.Site.Name, " ", slices.Index(from.Out[0].Streams, in)))
		default:
			queue = append(queue, in.Inputs...)
		}
		seen[in] = true
	}
	slices.Sort(found)
	return found
}

func everyKindOfSite(tables []string) *topology.Topology {
	t := &topology.Topology{}
	add := func(name string, tier topology.Tier, has func(table int) bool) {
		site := topology.Site{Name: name, Tier: tier}
		for i, table := range tables {
			if has(i) {
				site.Sources = append(site.Sources, topology.Instance{Table: table})
			}
		}
		t.Sites = append(t.Sites, site)
	}
	add("hub", topology.Hub, func(int) bool { return true })
	for set := range 1 << min(len(tables), maxMixedTables) {
		add(fmt.Sprint("some", set), topology.Spoke, func(i int) bool { return set>>(i%maxMixedTables)&1 == 1 })
	}
	for only := maxMixedTables; only < len(tables); only++ {
		add(fmt.Sprint("only", only), topology.Spoke, func(i int) bool { return i == only })
	}
	return t
}

const (
	// maxBoundaryWait is how far Boundary looks for an instant that suits all windows, beyond two of
	// the longest slide. maxBoundarySteps bounds that search too.
	maxBoundaryWait  = 3600 * progress.Second
	maxBoundarySteps = 100_000
)

// Boundary returns the first instant after latest at which windows of every kind in both pipelines
// end. If that is far off, it settles for those of prev, and then for the longest.
func Boundary(latest progress.Time, prev, next *graph.Graph) progress.Time {
	if latest == progress.Start || latest == progress.End {
		return latest
	}
	all := slices.Concat(Windows(prev), Windows(next))
	if len(all) == 0 {
		return latest + 1
	}
	longest := slices.MaxFunc(all, func(a, b progress.Windows) int { return cmp.Compare(a.Slide, b.Slide) })
	for _, windows := range [][]progress.Windows{all, Windows(prev)} {
		if at, found := commonEnd(windows, latest, latest+2*longest.Slide+maxBoundaryWait); found {
			return at
		}
	}
	return longest.NextEnd(latest)
}

func commonEnd(windows []progress.Windows, after, limit progress.Time) (progress.Time, bool) {
	at := after + 1
	for steps := 0; steps < maxBoundarySteps && at <= limit; steps++ {
		was := at
		for _, w := range windows {
			at = w.NextEnd(at - 1)
		}
		if at == was {
			return at, true
		}
	}
	return 0, false
}

// Windows returns each kind of window that g has.
func Windows(g *graph.Graph) (all []progress.Windows) {
	for _, n := range g.Nodes {
		switch op := n.Op.(type) {
		case *graph.Aggregate:
			if !n.WholeInput() {
				all = append(all, op.Windows)
			}
		case *graph.Window:
			all = append(all, op.Windows)
		}
	}
	return all
}

// Succession says how the next version of a pipeline reads a table.
type Succession struct {
	SameTime bool // It takes each row for the same event time, or does not read the table.
	AsStrict bool // It rejects every record that the scan before it would.
}

// Succeed compares a scan of prev with that of the same table in next.
func Succeed(scan *graph.Scan, prev, next *graph.Graph) Succession {
	n := scanOf(next, tableNamed(next, scan.Table.Name))
	if n == nil {
		return Succession{SameTime: true}
	}
	heir := n.Op.(*graph.Scan)
	was, is := scanLineage(scan, prev.Settings), scanLineage(heir, next.Settings)
	s := Succession{SameTime: was.rows == is.rows}
	s.AsStrict = s.SameTime && slices.EqualFunc(scan.Table.Options, heir.Table.Options,
		func(a, b option.Option) bool { return a.Key == b.Key && a.Value == b.Value })
	for i, column := range was.columns {
		j := slices.Index(is.columns, column)
		if j < 0 || i < len(scan.Read) && scan.Table.NotNull[scan.Read[i]] && !heir.Table.NotNull[heir.Read[j]] {
			s.AsStrict = false
		}
	}
	return s
}
