// Package oracle makes random pipelines with their input, and works out what they must produce.
//
// The evaluator is meant to be too simple to be wrong. It takes one row at a time, holds all rows in
// maps, does its arithmetic with math/big and imports nothing of the engine. It never reads SQL: a
// query is a tree that can both print itself and evaluate itself.
//
// A new operator is a type that implements relation, and a case in generate_query.go.
package oracle

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Case is a pipeline, its sites and its input. Its paths are relative to one folder.
type Case struct {
	tables  []*table
	views   []*view
	inserts []insert

	hubs, spokes []string
	files        []file
}

// insert is one INSERT INTO.
type insert struct {
	sink  *sink
	query relation
}

// SQL returns the text of the pipeline.
func (c *Case) SQL() string {
	var statements []string
	for _, t := range c.tables {
		statements = append(statements, t.declaration())
	}
	for _, s := range c.sinks() {
		statements = append(statements, s.declaration())
	}
	for _, v := range c.views {
		if slices.ContainsFunc(c.inserts, func(i insert) bool { return reads(i.query, v) }) {
			statements = append(statements, v.declaration())
		}
	}
	for _, i := range c.inserts {
		statements = append(statements, "INSERT INTO "+i.sink.name+"\n"+i.query.sql())
	}
	return strings.Join(statements, ";\n\n") + ";\n"
}

func (c *Case) sinks() (sinks []*sink) {
	for _, i := range c.inserts {
		if !slices.Contains(sinks, i.sink) {
			sinks = append(sinks, i.sink)
		}
	}
	return sinks
}

// Topology returns the text of the topology file. No link has any delay, so the hubs tie and the
// first by name runs the global tasks. A caller may append events.
func (c *Case) Topology() string {
	text := "sites:\n"
	for _, site := range c.Sites() {
		tier := "spoke"
		if slices.Contains(c.hubs, site) {
			tier = "hub"
		}
		var sources []string
		for _, t := range c.tables {
			if slices.ContainsFunc(c.files, func(f file) bool { return f.table == t && f.site == site }) {
				sources = append(sources, fmt.Sprintf("%s: {path: 'in/%[1]s-%s-*'}", t.name, site))
			}
		}
		text += fmt.Sprintf("  - {name: %s, tier: %s, region: %[2]ss, sources: {%s}}\n", site, tier, strings.Join(sources, ", "))
	}
	return text + "defaults:\n  in-region: {latency: 0ms, bandwidth: 1Gbit}\n  cross-region: {latency: 0ms, bandwidth: 1Gbit}\n"
}

// Sites returns the names of the sites.
func (c *Case) Sites() []string { return slices.Concat(c.spokes, c.hubs) }

// Inputs returns the text of each input file by its path. One whose path ends in .gz is to be
// stored compressed.
func (c *Case) Inputs() map[string]string {
	inputs := map[string]string{}
	for _, f := range c.files {
		inputs["in/"+f.name] = f.text()
	}
	return inputs
}

// Answer is what a run must produce.
type Answer struct {
	// Read counts the records of the tables that some query reads.
	Read int
	// Late and Rejected list records as "file:line", sorted. A record is in each at most once,
	// however many queries leave it out.
	Late, Rejected []string
	// The results of aggregates have no line, and whether queries that leave one out count it once
	// or each on its own is open. So there are only bounds on how many of those are rejected.
	MinRejectedResults, MaxRejectedResults int
	// Written counts the rows of all sinks.
	Written int
	// HubCopies counts the times that a local view or sink is evaluated at the hub, for the sites
	// that have only some of its sources.
	HubCopies int

	outputs map[output][]row
	open    set // The records that may be either dropped or rejected.
}

// Answer evaluates the pipeline over the sites of Topology.
func (c *Case) Answer() *Answer {
	return c.evaluate(c.Sites(), slices.Min(c.hubs), func(f file) string { return f.site })
}

// AnswerAlone evaluates the pipeline with no topology, where one site reads every file.
func (c *Case) AnswerAlone() *Answer {
	return c.evaluate([]string{"local"}, "local", func(file) string { return "" })
}

// evaluate takes the site that names each file, which is "" for the hub to read it.
func (c *Case) evaluate(sites []string, hub string, siteOf func(file) string) *Answer {
	w := &world{hub: hub, read: set{}, late: set{}, rejected: set{}, rejectedResults: set{}, open: set{}}
	for _, f := range c.files {
		if f.site = siteOf(f); f.site == "" {
			f.site = hub
		}
		w.files = append(w.files, f)
	}
	a := &Answer{outputs: map[output][]row{}}
	for _, i := range c.inserts {
		query, places := i.query, []string{""}
		if i.sink.local {
			query, places = &view{query: query, local: true}, sites
		}
		for _, site := range places {
			o := output{i.sink, site}
			a.outputs[o] = slices.Clip(a.outputs[o]) // One that must stay empty is checked too.
		}
		for _, r := range query.rows(w, scope{sites: sites}) {
			if !w.admit(r, slices.Collect(maps.Values(r.values))) {
				continue
			}
			o := output{sink: i.sink}
			if i.sink.local {
				o.site = r.site
			}
			a.outputs[o] = append(a.outputs[o], r)
			a.Written++
		}
	}
	a.Read, a.HubCopies, a.open = len(w.read), w.hubCopies, w.open
	a.Late, a.Rejected = slices.Sorted(maps.Keys(w.late)), slices.Sorted(maps.Keys(w.rejected))
	a.MinRejectedResults, a.MaxRejectedResults = len(w.rejectedResults), w.resultFailures
	return a
}

// Smaller returns variants of c that each lack one INSERT, one file or some records.
func (c *Case) Smaller() []*Case {
	var variants []*Case
	vary := func(change func(*Case)) {
		v := *c
		v.inserts, v.files = slices.Clone(c.inserts), slices.Clone(c.files)
		change(&v)
		variants = append(variants, &v)
	}
	for i := range c.inserts {
		if len(c.inserts) > 1 {
			vary(func(v *Case) { v.inserts = slices.Delete(v.inserts, i, i+1) })
		}
	}
	longest := 0
	for i, f := range c.files {
		longest = max(longest, len(f.records))
		if slices.ContainsFunc(c.files, func(other file) bool { return other.table == f.table && other.name != f.name }) {
			vary(func(v *Case) { v.files = slices.Delete(v.files, i, i+1) })
		}
	}
	for size := longest; size > 0; size /= 2 {
		for i, f := range c.files {
			for from := 0; from+size <= len(f.records); from += size {
				vary(func(v *Case) { v.files[i].records = slices.Concat(f.records[:from], f.records[from+size:]) })
			}
		}
	}
	return variants
}
