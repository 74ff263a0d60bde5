package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/headwater/headwater/bench/chart"
	"github.com/headwater/headwater/bench/coordination"
	"github.com/headwater/headwater/internal/graph"
)

const (
	// mostOverMinimum is the target for Headwater's cost, as a multiple of the least that is possible.
	mostOverMinimum = 1.15
	// fittingBurst is the updates that may be left at a link when a window ends, in Headwater's main row.
	// The paper's oblivious method leaves about 300.
	fittingBurst = 250
)

// bursts are those of the curves. Over a link's capacity, each is a 'wan.max-staleness'.
var bursts = []float64{0, 50, 100, 125, 150, 175, fittingBurst, 350, 450, 550, 700}

type model struct {
	edges, keys, windows int
	seed                 uint64
	capacities           []float64
	plots                string
}

func coordinationCommand(s *settings) *cobra.Command {
	m := &model{}
	cmd := s.command("coordination", "The coordinated aggregation paper's experiment, on a simulated clock: cost and staleness", m.run)
	flags := cmd.Flags()
	flags.IntVar(&m.edges, "edges", 6, "sites in the region")
	flags.IntVar(&m.keys, "keys", 1000, "keys in all")
	flags.IntVar(&m.windows, "windows", 6, "windows, of which the first two are warm-up")
	flags.Uint64Var(&m.seed, "seed", 1, "seed of the workload")
	flags.Float64SliceVar(&m.capacities, "capacities", []float64{25, 5}, "updates a second that each link to the core carries")
	flags.StringVar(&m.plots, "plots", "", "folder for the plots (default docs/plots)")
	return cmd
}

type modelResult struct {
	Method   string  `json:"method"`
	Capacity float64 `json:"capacity"`
	coordination.Outcome
	OverMinimum float64 `json:"cost_over_minimum"`

	mostStaleness float64 // If not 0, the row has targets.
}

func (r modelResult) cells() []string {
	cost, staleness := figure("%.2f", r.OverMinimum), figure("%.1f s", r.Staleness)
	if r.mostStaleness > 0 {
		cost, staleness = judged("%.2f", r.OverMinimum, r.OverMinimum <= mostOverMinimum), judged("%.1f s", r.Staleness, r.Staleness <= r.mostStaleness)
	}
	count := func(n float64) string { return figure("%.0f", math.Round(n)) }
	return []string{r.Method, count(r.Updates.Core), count(r.Updates.Peers), count(r.Control.Core), count(r.Control.Peers), cost, staleness}
}

func (m *model) check() error {
	if m.edges < 2 || m.edges > 32 || m.keys < 1 || m.windows <= coordination.WarmUp || len(m.capacities) == 0 {
		return fmt.Errorf("it needs 2 to 32 edges, a key, a capacity, and more than %d windows", coordination.WarmUp)
	}
	for _, capacity := range m.capacities {
		if !(capacity >= 1) || capacity > 1e9 {
			return fmt.Errorf("--capacities must be from 1 to 1e9, not %g", capacity)
		}
	}
	return nil
}

func (m *model) run(ctx context.Context, _ *settings) (*report, error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	if m.plots == "" {
		root, err := moduleRoot(ctx)
		if err != nil {
			return nil, err
		}
		m.plots = filepath.Join(root, "docs", "plots")
	}
	w := coordination.Generate(m.seed, m.edges, m.keys, m.windows)
	unit, err := w.UpdateBytes()
	if err != nil {
		return nil, err
	}
	var tables []table
	for _, capacity := range m.capacities {
		t, err := m.measure(ctx, w, capacity)
		if err != nil {
			return nil, err
		}
		tables = append(tables, t)
	}
	return &report{table: tables[0], Further: tables[1:], Engines: []string{"a simulation, whose figures are the same on any machine"}, Method: fmt.Sprintf(
		"%d edges, %d keys, prices %d : 1; means of windows %d to %d. Headwater's control traffic is all its bytes beyond %.1f for each update, over %.1[6]f. "+
			"Its targets are %.2f times the minimum, and the staleness of oblivious plus two round trips between edges.",
		m.edges, m.keys, coordination.CorePrice, coordination.WarmUp+1, m.windows, unit, mostOverMinimum)}, nil
}

// measure runs every method at one capacity, and plots them.
func (m *model) measure(ctx context.Context, w *coordination.Workload, capacity float64) (table, error) {
	alone, least := w.Optima()
	row := func(method string, o coordination.Outcome) modelResult {
		return modelResult{Method: method, Capacity: capacity, Outcome: o, OverMinimum: o.Cost() / least.Cost()}
	}
	paper := []modelResult{
		row("Oblivious", w.Paper(coordination.Oblivious, capacity)), row("All-to-one", w.Paper(coordination.AllToOne, capacity)),
		row("Paper, max-arrival", w.Paper(coordination.MaxArrival, capacity)), row("Paper, min-load", w.Paper(coordination.MinLoad, capacity)),
	}
	rows := append([]modelResult{row("Optimal oblivious", alone), row("Optimal coordinated", least)}, paper...)
	plot := chart.Chart{Title: fmt.Sprintf("Cost and staleness at %g updates a second", capacity), X: "Staleness, s", Y: "Cost over the minimum"}
	for i, strategy := range []graph.Strategy{graph.Automatic, graph.Oblivious} {
		name := []string{"Headwater", "Headwater, oblivious"}[i]
		ours := func(staleness time.Duration) (modelResult, error) {
			o, err := w.Headwater(graph.Settings{Strategy: strategy, MaxStaleness: staleness}, capacity)
			return row(fmt.Sprintf("%s, %g s", name, staleness.Seconds()), o), errors.Join(err, ctx.Err())
		}
		curve := chart.Line{Name: []string{"Headwater", "Headwater, alone"}[i], Colour: i, Dotted: true}
		for _, burst := range bursts {
			r, err := ours(time.Duration(burst / capacity * float64(time.Second)))
			if err != nil {
				return table{}, fmt.Errorf("%s: %w", r.Method, err)
			}
			if curve.X, curve.Y = append(curve.X, r.Staleness), append(curve.Y, r.OverMinimum); burst != fittingBurst {
				continue
			}
			if strategy == graph.Automatic {
				r.mostStaleness = paper[0].Staleness + 4*coordination.PeerLatency.Seconds()
			}
			rows = append(rows, r)
		}
		r, err := ours(graph.DefaultMaxStaleness)
		if err != nil {
			return table{}, fmt.Errorf("%s: %w", r.Method, err)
		}
		r.Method += " (default)"
		rows, plot.Lines = append(rows, r), append(plot.Lines, curve)
	}
	for i, r := range paper {
		if r.Staleness < coordination.Window.Seconds()/10 { // Else its link cannot keep up.
			plot.Lines = append(plot.Lines, chart.Line{Name: r.Method, X: []float64{r.Staleness}, Y: []float64{r.OverMinimum}, Colour: 2 + i, Dotted: true})
		}
	}
	stalest := 0.0
	for _, line := range plot.Lines {
		stalest = max(stalest, slices.Max(line.X))
	}
	for i, name := range []string{"Optimal, alone", "Optimal"} {
		cost := rows[i].OverMinimum
		plot.Lines = append(plot.Lines, chart.Line{Name: name, X: []float64{0, stalest}, Y: []float64{cost, cost}, Colour: 1 - i, Dashed: true})
	}
	header := []string{fmt.Sprintf("Method, b = %g", capacity), "Updates to the core", "To peers", "Control to the core", "To peers", "Cost over the minimum", "Staleness"}
	return table{Results: results(rows), header: header, labels: 1}, plot.Save(filepath.Join(m.plots, fmt.Sprintf("coordination-%g.svg", capacity)))
}
