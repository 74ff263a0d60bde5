package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The paper's sources.
const (
	tupleBytes = 500
	tupleRate  = 450
)

// spokeDelays holds each spoke's one-way milliseconds to the two hubs. Those to the first are as in
// the sample input of the authors' prototype, which has no second.
var spokeDelays = [...][2]int{{20, 40}, {30, 50}, {20, 40}, {20, 40}, {20, 30}, {20, 30}, {30, 20}, {30, 20}, {20, 15}}

// maxSources is one of each type at each spoke.
const maxSources = 2 * len(spokeDelays)

// spanEdgeTopology deals sources to the spokes in turn, with alternating types. As the number of
// spokes is odd, one that gets a second source has both types.
func spanEdgeTopology(sources int, bandwidth string) string {
	var sites, links strings.Builder
	for i, toHubs := range spokeDelays {
		var kinds []string
		for n := i; n < sources; n += len(spokeDelays) {
			kinds = append(kinds, "ab"[n%2:][:1]+": {}")
		}
		fmt.Fprintf(&sites, "  - {name: spoke-%d, tier: spoke, sources: {%s}}\n", i+1, strings.Join(kinds, ", "))
		for hub, delay := range toHubs {
			fmt.Fprintf(&links, "  - {between: [spoke-%d, hub-%d], latency: %dms, bandwidth: %s}\n", i+1, hub+1, delay, bandwidth)
		}
	}
	return "sites:\n  - {name: hub-1, tier: hub}\n  - {name: hub-2, tier: hub}\n" + sites.String() + "links:\n" + links.String()
}

// timing is one result.
type timing struct {
	created time.Duration // Since the first result's tuple.
	ms      float64       // From then to the sink.
}

// spanEdgeRun is what one placement did.
type spanEdgeRun struct {
	wanBytes, payloadBytes int64
	local, global          []timing
	digest                 uint64 // Of the results, in any order.
}

// runSpanEdge runs bench/spanedge, which fails unless its results are right.
func runSpanEdge(ctx context.Context, program *headwater, placement string, sources, seconds int, bandwidth string) (spanEdgeRun, error) {
	progress("running %d sources for %d s over links of %s, placement %s", sources, seconds, bandwidth, placement)
	dir, err := program.project(map[string]string{"topology.yaml": spanEdgeTopology(sources, bandwidth)})
	if err != nil {
		return spanEdgeRun{}, err
	}
	_, out, err := program.execute(ctx, dir,
		"--tuples", strconv.Itoa(seconds*tupleRate), "--rate", strconv.Itoa(tupleRate), "--bytes", strconv.Itoa(tupleBytes),
		"--", "--topology", "topology.yaml", "--placement", placement, "--report", "report.json")
	if err != nil {
		return spanEdgeRun{}, err
	}
	run, err := parseTimings(out)
	if err != nil {
		return run, err
	}
	var counts struct {
		Read int64 `json:"rows_read"`
		WAN  int64 `json:"wan_bytes"`
	}
	if err := readReport(dir, &counts); err != nil {
		return run, err
	}
	if want := int64(sources * seconds * tupleRate); counts.Read != want {
		return run, fmt.Errorf("the run read %d tuples, not %d", counts.Read, want)
	}
	// Each local result crosses once: up to the global task, or else down to its sink. Central
	// placement also brings every tuple up.
	crossings := int64(len(run.local))
	if placement == "central" {
		crossings += counts.Read
	}
	run.wanBytes, run.payloadBytes = counts.WAN, crossings*tupleBytes
	return run, nil
}

func parseTimings(out string) (run spanEdgeRun, _ error) {
	for line := range strings.Lines(out) {
		var scope string
		var hash uint64
		var created, written int64
		if _, err := fmt.Sscan(line, &scope, &hash, &created, &written); err != nil {
			return run, fmt.Errorf("cannot read the result %q: %w", line, err)
		}
		run.digest += hash
		t := timing{time.Duration(created) * time.Microsecond, float64(written-created) / 1000}
		if scope == "local" {
			run.local = append(run.local, t)
		} else {
			run.global = append(run.global, t)
		}
	}
	if len(run.local) == 0 || len(run.global) == 0 {
		return run, fmt.Errorf("the run made %d local and %d global results; it should make both", len(run.local), len(run.global))
	}
	first := run.local[0].created
	for _, t := range run.local {
		first = min(first, t.created)
	}
	for _, timings := range [][]timing{run.local, run.global} {
		for i := range timings {
			timings[i].created -= first
		}
	}
	return run, nil
}

// delays summarises latencies, in milliseconds.
type delays struct {
	Mean float64 `json:"mean"`
	percentiles
}

// delaysBetween covers the tuples created in a span of seconds, whenever they arrived.
func delaysBetween(timings []timing, from, until int) (d delays) {
	var all []float64
	for _, t := range timings {
		if second := int(t.created / time.Second); second >= from && second < until {
			all, d.Mean = append(all, t.ms), d.Mean+t.ms
		}
	}
	if len(all) == 0 {
		return d
	}
	slices.Sort(all)
	return delays{d.Mean / float64(len(all)), percentiles{median(all), all[(len(all)*99+99)/100-1]}}
}
