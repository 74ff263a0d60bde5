package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/headwater/headwater/bench/chart"
)

// The paper's prices, which are 18 to 1.
const dearPrice, cheapPrice = 0.18, 0.01

// sharing says how many of some edges have each key: equal shares are at least, and so on up to most.
// At each it comes from 1 to rate times a window.
type sharing struct{ edges, least, most, rate int }

var mixed = sharing{6, 1, 6, 100}

// edgeJob is a run of bench/wan.
type edgeJob struct {
	sharing
	keys, windows int
	uplink        string
	flags         []string
}

// edgeRun is what one has found.
type edgeRun struct {
	bill
	Digest         uint64
	Partials, Keys float64
	Staleness      []float64 `json:"staleness_ms"`
}

// run runs the job in a folder of the given name. The program fails unless its counts and sums are right.
func (j edgeJob) run(ctx context.Context, program *headwater, name string, settings ...string) (run edgeRun, _ error) {
	dir, err := program.settings.freshFolder(name)
	if err != nil {
		return run, err
	}
	topology := "sites:\n  - {name: hub, tier: hub}\n"
	for edge := range j.edges {
		topology += fmt.Sprintf("  - {name: edge-%d, tier: spoke, region: edges, sources: {sales: {}}}\n", edge)
	}
	topology += fmt.Sprintf("defaults:\n  in-region: {latency: 2ms, bandwidth: 100Mbit, cost: %g}\n  cross-region: {latency: 30ms, bandwidth: %s, cost: %g}\n",
		cheapPrice, j.uplink, dearPrice)
	if err := os.WriteFile(filepath.Join(dir, "topology.yaml"), []byte(topology), 0o666); err != nil {
		return run, err
	}
	args := strings.Fields(fmt.Sprintf("--edges %d --least %d --most %d --rate %d --keys %d --windows %d", j.edges, j.least, j.most, j.rate, j.keys, j.windows))
	for _, setting := range settings {
		args = append(args, "--set", setting)
	}
	_, out, err := program.execute(ctx, dir, slices.Concat(args, j.flags, []string{"--", "--topology", "topology.yaml", "--report", "report.json"})...)
	if err != nil {
		return run, err
	}
	if err := json.Unmarshal([]byte(out), &run); err != nil {
		return run, fmt.Errorf("cannot read what the job printed: %w", err)
	}
	run.bill, err = readBill(dir)
	return run, err
}

// replayCase is a workload, replayed at full speed.
type replayCase struct {
	part, name string
	sharing
	form   string
	target float64 // The least saving of the strategies that choose, or 0.
}

var replayCases = []replayCase{
	{"mixed", "6 edges, keys at 1 to 6", mixed, "sql", 2},
	{"shared", "12 edges, keys at all", sharing{12, 12, 12, 40}, "sql", 5},
	{"apart", "6 edges, no key shared", sharing{6, 1, 1, 100}, "sql", 1 / 1.03},
	{"forms", "Small, SQL", mixed, "sql", 0},
	{"forms", "Small, SQL over CSV files", mixed, "files", 0},
	{"forms", "Small, Go accumulator", mixed, "go", 0},
}

type replayResult struct {
	Workload string `json:"workload"`
	Strategy string `json:"strategy"`
	bill
	Saving      float64 `json:"times_cheaper"`
	Best        float64 `json:"times_cheaper_at_best"`
	Target      float64 `json:"target,omitempty"`
	StalenessMs float64 `json:"staleness_ms,omitempty"`
}

func (r replayResult) cells() []string {
	workload, best := "", ""
	if r.Strategy == strategies[0] {
		workload, best = r.Workload, figure("%.2f", r.Best)
	}
	return []string{
		workload, "`" + r.Strategy + "`", kilobytes(r.HubBytes), kilobytes(r.RegionBytes), figure("%.1f", r.Cost*1e6),
		judged("%.3f", r.Saving, r.Saving >= r.Target), best, figure("%.0f ms", r.StalenessMs), figure("%.1f s", r.Seconds),
	}
}

func kilobytes(n int64) string { return strconv.FormatInt((n+500)/1000, 10) }

func (b *wanBench) replay(ctx context.Context, program *headwater) (table, error) {
	t := table{labels: 2, header: []string{
		"Workload", "Strategy", "Hub's links, kB", "In the region, kB", "Cost, µ$", "Times cheaper", "At best", "Staleness", "Run",
	}}
	plot := savingsChart("Replays at full speed")
	digests := map[string]uint64{}
	for _, c := range replayCases {
		if !slices.Contains(b.parts, c.part) {
			continue
		}
		job, tried := edgeJob{c.sharing, b.keys, b.windows, wideLink, []string{"--form", c.form}}, strategies
		if c.part == "forms" {
			job.keys, job.windows, tried = b.keys/10, (b.windows+3)/4, []string{"oblivious", "auto"}
		}
		var baseline edgeRun
		var savings []float64
		for i, strategy := range tried {
			progress("replaying %s: %s", c.name, strategy)
			run, err := job.run(ctx, program, "wan", "wan.strategy="+strategy)
			if err != nil {
				return t, err
			}
			if i == 0 {
				baseline = run
			}
			if digest, ok := digests[c.part]; ok && digest != run.Digest {
				return t, fmt.Errorf("%s: %w", c.name, errStrategiesDiffer)
			}
			digests[c.part] = run.Digest
			r := replayResult{
				Workload: c.name, Strategy: strategy, bill: run.bill,
				Saving: baseline.Cost / run.Cost, Best: bestRatio(run.Partials, run.Keys, dearPrice, cheapPrice),
			}
			if strategy == "coordinated" || strategy == "auto" {
				r.Target = c.target
			}
			if c.form != "files" { // Nothing tells when a file's window has been read.
				r.StalenessMs = median(run.Staleness)
			}
			t.Results, savings = append(t.Results, r), append(savings, r.Saving)
		}
		if c.part != "forms" {
			addSavings(plot, strings.Replace(c.name, ", ", ",\n", 1), savings, bestRatio(baseline.Partials, baseline.Keys, dearPrice, cheapPrice))
		}
	}
	if plot.Groups == nil {
		return t, nil
	}
	return t, plot.Save(filepath.Join(b.plots, "wan-replay.svg"))
}

// savingsChart has a bar for each strategy, and one for the best that is possible.
func savingsChart(title string) *chart.Chart {
	c := &chart.Chart{Title: title, Y: "Times cheaper than oblivious"}
	for i, name := range append(slices.Clone(strategies), "at best") {
		c.Lines = append(c.Lines, chart.Line{Name: name, Colour: i})
	}
	return c
}

func addSavings(c *chart.Chart, group string, savings []float64, best float64) {
	c.Groups = append(c.Groups, group)
	for i, saving := range append(slices.Clone(savings), best) {
		c.Lines[i].Y = append(c.Lines[i].Y, saving)
	}
}
