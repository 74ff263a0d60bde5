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
	pacedWindow = 6 * time.Second
	// pacedUplink takes about a second for an edge's partials of a thousand keys' workload.
	pacedUplink = "32kbit"
	// pacedWarmUp is the windows whose staleness is left out. Their bytes count.
	pacedWarmUp = 3
)

// stalenesses are values of 'wan.max-staleness'. The first is so long that nothing leaves early.
var stalenesses = []string{"1 min", "1 s", "500 ms", "200 ms", "50 ms"}

type pacedResult struct {
	Strategy     string `json:"strategy"`
	MaxStaleness string `json:"max_staleness"`
	bill
	Relative float64 `json:"cost_over_oblivious"`
	MedianMs float64 `json:"median_staleness_ms"`
	WorstMs  float64 `json:"worst_staleness_ms"`
}

func (r pacedResult) cells() []string {
	return []string{
		"`" + r.Strategy + "`", r.MaxStaleness, kilobytes(r.HubBytes), kilobytes(r.RegionBytes), figure("%.1f", r.Cost*1e6),
		figure("%.2f", r.Relative), figure("%.0f ms", r.MedianMs), figure("%.0f ms", r.WorstMs),
	}
}

// paced runs the settings of a strategy side by side, as each needs little of a core. Their windows end in turn.
func (b *wanBench) paced(ctx context.Context, program *headwater) (table, error) {
	t := table{labels: 2, header: []string{
		"Strategy", "`wan.max-staleness`", "Hub's links, kB", "In the region, kB", "Cost, µ$", "Against the first", "Staleness, median", "Worst",
	}}
	plot := chart.Chart{Title: "Cost and staleness on thin links", X: "Median staleness, ms", Y: "Cost, µ$"}
	job := edgeJob{mixed, b.keys / 10, b.pacedWindows, pacedUplink, []string{"--paced", "--window", pacedWindow.String()}}
	var baseline edgeRun
	for _, strategy := range []string{"oblivious", "auto"} {
		progress("running in real time for %s: %s", time.Duration(b.pacedWindows)*pacedWindow, strategy)
		runs, errs := make([]edgeRun, len(stalenesses)), make([]error, len(stalenesses))
		var running sync.WaitGroup
		for i, staleness := range stalenesses {
			running.Go(func() {
				time.Sleep(pacedWindow * time.Duration(i) / time.Duration(len(stalenesses)))
				runs[i], errs[i] = job.run(ctx, program, fmt.Sprint("wan-", i), "wan.strategy="+strategy, "wan.max-staleness="+staleness)
			})
		}
		running.Wait()
		if err := errors.Join(errs...); err != nil {
			return t, err
		}
		if t.Results == nil {
			baseline = runs[0]
		}
		line := chart.Line{Name: strategy, Colour: slices.Index(strategies, strategy), Dotted: true}
		for i, run := range runs {
			if run.Digest != baseline.Digest {
				return t, errStrategiesDiffer
			}
			warm := run.Staleness[pacedWarmUp:]
			r := pacedResult{strategy, stalenesses[i], run.bill, run.Cost / baseline.Cost, median(warm), slices.Max(warm)}
			t.Results, line.X, line.Y = append(t.Results, r), append(line.X, r.MedianMs), append(line.Y, r.Cost*1e6)
		}
		plot.Lines = append(plot.Lines, line)
	}
	return t, plot.Save(filepath.Join(b.plots, "wan-paced.svg"))
}
