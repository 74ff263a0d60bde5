package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/headwater/headwater/bench/chart"
)

const (
	pacedWindow = 20 * time.Second
	// pacedWarmUp is the windows whose staleness is left out. Their bytes count.
	pacedWarmUp = 2
)

// pacedUplinks carry about 90,000 and 18,000 partials in a window, as the paper's capacities of 25 and 5 do.
var pacedUplinks = []string{"300kbit", "60kbit"}

// stalenesses are values of 'wan.max-staleness'. The first is the default, at which nothing leaves early.
var stalenesses = []string{"1 s", "300 ms", "100 ms", "30 ms"}

type pacedResult struct {
	Uplink       string `json:"uplink"`
	Strategy     string `json:"strategy"`
	MaxStaleness string `json:"max_staleness"`
	bill
	Relative float64 `json:"cost_over_oblivious"`
	MedianMs float64 `json:"median_staleness_ms"`
	WorstMs  float64 `json:"worst_staleness_ms"`
}

func (r pacedResult) cells() []string {
	return []string{
		r.Uplink, "`" + r.Strategy + "`", r.MaxStaleness, kilobytes(r.HubBytes), kilobytes(r.RegionBytes), figure("%.1f", r.Cost*1e6),
		figure("%.2f", r.Relative), figure("%.0f ms", r.MedianMs), figure("%.0f ms", r.WorstMs),
	}
}

// paced runs all settings side by side, as each needs little of a core. Their windows end in turn.
func (b *wanBench) paced(ctx context.Context, program *headwater) (table, error) {
	t := table{labels: 3, header: []string{
		"Uplinks", "Strategy", "`wan.max-staleness`", "Hub's links, kB", "In the region, kB", "Cost, µ$", "Against the first", "Staleness, median", "Worst",
	}}
	var rows []pacedResult
	for _, uplink := range pacedUplinks {
		for _, strategy := range []string{"oblivious", "auto"} {
			for _, staleness := range stalenesses {
				rows = append(rows, pacedResult{Uplink: uplink, Strategy: strategy, MaxStaleness: staleness})
			}
		}
	}
	progress("running in real time for %s", time.Duration(b.pacedWindows+1)*pacedWindow)
	runs, errs := make([]edgeRun, len(rows)), make([]error, len(rows))
	var running sync.WaitGroup
	for i, r := range rows {
		running.Go(func() {
			time.Sleep(pacedWindow * time.Duration(i) / time.Duration(len(rows)))
			job := edgeJob{mixed, b.keys / 10, b.pacedWindows, r.Uplink, []string{"--paced", "--window", pacedWindow.String()}}
			runs[i], errs[i] = job.run(ctx, program, fmt.Sprint("wan-", i), "wan.strategy="+r.Strategy, "wan.max-staleness="+r.MaxStaleness)
		})
	}
	running.Wait()
	if err := errors.Join(errs...); err != nil {
		return t, err
	}
	for i, run := range runs {
		if run.Digest != runs[0].Digest {
			return t, errStrategiesDiffer
		}
		r, warm := &rows[i], run.Staleness[pacedWarmUp:]
		r.bill, r.Relative, r.MedianMs, r.WorstMs = run.bill, run.Cost/runs[0].Cost, median(warm), slices.Max(warm)
	}
	t.Results = results(rows)
	plot := chart.Chart{Title: "Cost and staleness on thin links", X: "Median staleness, ms", Y: "Cost, µ$"}
	for line := range slices.Chunk(rows, len(stalenesses)) {
		first := line[0]
		plot.Lines = append(plot.Lines, chart.Line{
			Name: first.Strategy + ", " + first.Uplink, Colour: slices.Index(strategies, first.Strategy), Dashed: first.Uplink != pacedUplinks[0], Dotted: true,
			X: each(line, func(r pacedResult) float64 { return r.MedianMs }), Y: each(line, func(r pacedResult) float64 { return r.Cost * 1e6 }),
		})
	}
	return t, plot.Save(filepath.Join(b.plots, "wan-paced.svg"))
}
