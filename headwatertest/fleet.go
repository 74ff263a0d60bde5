// Package headwatertest runs a pipeline inside `go test`: over slices, on several sites, with links
// that the test cuts and heals.
//
//	f := headwatertest.New(t, pipeline())
//	headwatertest.Feed(f, "lyon", "readings", lyon)
//	headwatertest.Feed(f, "pune", "readings", pune)
//	f.Cut("lyon")
//	alarms := headwatertest.Await[Alarm](f, "lyon", "alarms", 1) // Local results need no link.
//	stats := headwatertest.Rows[Stats](f, headwatertest.Hub, "stats")
//
// The sites are real, with brokers and TCP links on loopback. Every source and sink, in Go or in
// SQL, is replaced by one in memory, so the pipeline under test is the one that is deployed.
package headwatertest

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/headwater/headwater"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/emulate"
	"github.com/headwater/headwater/internal/flow"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/rejects"
	"github.com/headwater/headwater/internal/residency"
	"github.com/headwater/headwater/internal/topology"
)

const (
	// Hub is the name of the site that runs global tasks.
	Hub = "hub"
	// Printed is the name of the sink of Print, and of a bare SELECT.
	Printed = ""
)

// Fleet is a pipeline on a hub and any number of spokes. It starts at the first [Await], and its
// input ends at the first [Rows]. Use it from the test's goroutine: a mistake or a failure ends the test.
type Fleet struct {
	// Patience is how long [Await] and [Rows] wait before they fail the test. It is a minute at first.
	Patience time.Duration

	t      testing.TB
	graph  *graph.Graph
	sites  topology.Topology
	memory *memory
	cut    []string

	run     *emulate.Run // Nil until it has started.
	plan    *plan.Plan
	stop    context.CancelFunc
	done    chan struct{}
	err     error // Once done.
	audited bool  // Whether the test has asked for the discarded rows.
}

// New returns a fleet of one hub. It fails the test if the pipeline has a mistake, or if rows are
// rejected or late and the test never calls [Fleet.Discarded].
func New(t testing.TB, p *headwater.Pipeline) *Fleet {
	t.Helper()
	f := &Fleet{Patience: time.Minute, t: t, memory: newMemory(), done: make(chan struct{})}
	f.sites.Sites = []topology.Site{{Name: Hub, Tier: topology.Hub, Region: Hub}}
	var err error
	f.graph, err = flow.Of(p).Compile("")
	f.must(err)
	var inside []string
	for _, table := range f.graph.Tables {
		if !residency.WritesOutside(table.Options) {
			inside = append(inside, table.Name)
		}
	}
	for _, table := range f.graph.Tables {
		table.Options = inMemory(table, inside)
	}
	for _, r := range f.graph.References() {
		f.memory.finite[r.Table.Name] = true
	}
	return f
}

func (f *Fleet) must(err error) {
	f.t.Helper()
	if mistake, ok := errors.AsType[*diag.Error](err); ok {
		f.t.Fatalf("%v\n%s", mistake, mistake.Detail())
	} else if err != nil {
		f.t.Fatal(err)
	}
}

// site returns a site, which it adds as a spoke if it is new.
func (f *Fleet) site(name string) *topology.Site {
	f.t.Helper()
	if f.sites.Site(name) == nil {
		f.beforeStart("add the site " + name)
		if mistake := topology.CheckName(name, "the site name", diag.Pos{}); mistake != nil {
			f.must(mistake)
		}
		f.sites.Sites = append(f.sites.Sites, topology.Site{Name: name, Tier: topology.Spoke, Region: name})
	}
	return f.sites.Site(name)
}

func (f *Fleet) beforeStart(what string) {
	f.t.Helper()
	if f.run != nil {
		f.t.Fatalf("cannot %s, as the fleet has started; do that before the first Await, if need be by a Feed of no rows", what)
	}
}

// Region puts sites in a region. Otherwise each is its own.
func (f *Fleet) Region(region string, sites ...string) {
	f.t.Helper()
	f.beforeStart("change a region")
	for _, name := range sites {
		f.site(name).Region = region
	}
}

// Cut takes a site's links down, until [Fleet.Heal] or [Rows].
func (f *Fleet) Cut(site string) {
	f.t.Helper()
	if f.sites.Site(site) == nil {
		f.t.Fatalf("cannot cut off %q, as there is no such site; Feed adds one", site)
	}
	if !slices.Contains(f.cut, site) {
		if f.cut = append(f.cut, site); f.run != nil {
			f.run.Cut(site)
		}
	}
}

// Heal brings a site's links back.
func (f *Fleet) Heal(site string) {
	f.t.Helper()
	i := slices.Index(f.cut, site)
	if i < 0 {
		f.t.Fatalf("cannot heal %q, as it is not cut off", site)
	}
	if f.cut = slices.Delete(f.cut, i, i+1); f.run != nil {
		f.run.Heal(site)
	}
}

func (f *Fleet) start() {
	f.t.Helper()
	if f.run != nil {
		return
	}
	for i, a := range f.sites.Sites {
		for _, b := range f.sites.Sites[:i] {
			f.sites.SetLink(a.Name, b.Name, topology.Link{Latency: time.Millisecond})
		}
	}
	p, err := plan.New(f.graph, &f.sites, plan.Auto)
	f.must(err)
	run, err := emulate.Prepare(p, emulate.Options{Host: f.memory.host(), RejectsDir: f.t.TempDir()})
	f.must(err)
	for _, site := range f.cut {
		run.Cut(site)
	}
	ctx, stop := context.WithCancel(context.Background())
	f.plan, f.run, f.stop = p, run, stop
	go func() {
		defer close(f.done)
		f.err = errors.Join(run.Execute(ctx), run.Close())
	}()
	f.t.Cleanup(f.close)
}

func (f *Fleet) close() {
	for _, site := range f.cut {
		f.run.Heal(site)
	}
	f.stop()
	<-f.done
	if f.err != nil && !f.t.Failed() {
		f.t.Errorf("the pipeline has failed: %v", f.err)
	}
	if discarded := f.memory.discards(); len(discarded) > 0 && !f.audited {
		first := discarded[0]
		f.t.Errorf("%d rows were rejected or late; call Discarded if that is expected. The first, at %s, is %s: %s",
			len(discarded), first.Site, first.Row, first.Reason)
	}
}

// finish heals all links, ends the input and waits for the last results.
func (f *Fleet) finish() {
	f.t.Helper()
	f.start()
	for len(f.cut) > 0 {
		f.Heal(f.cut[0])
	}
	f.memory.end()
	select {
	case <-f.done:
		f.must(f.err)
	case <-time.After(f.Patience):
		f.t.Fatalf("the pipeline has not finished %s after its input ended", f.Patience)
	}
}

// Discard is a row that was left out.
type Discard struct {
	Site   string
	Late   bool   // Otherwise it was rejected.
	Reason string // After a panic, with its stack.
	Row    string // Its columns, in JSON.
}

// Discarded ends the input as [Rows] does, and returns the rows that were rejected or late.
func (f *Fleet) Discarded() []Discard {
	f.t.Helper()
	f.finish()
	f.audited = true
	return f.memory.discards()
}

func discardOf(e rejects.Entry) Discard {
	return Discard{Site: e.Site, Late: e.Kind == rejects.Late, Reason: e.Reason, Row: string(e.Row)}
}

// WANBytes ends the input as [Rows] does, and returns all that has crossed the links, protocol included.
func (f *Fleet) WANBytes() int64 {
	f.t.Helper()
	f.finish()
	return f.run.Report().WANBytes
}
