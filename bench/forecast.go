package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/headwater/headwater/bench/chart"
	"github.com/headwater/headwater/internal/forecast"
	"github.com/headwater/headwater/internal/route"
)

// The prices of a byte, and the bytes of a partial and of each change to a list of keys.
const (
	forecastDear, forecastCheap = 18, 1
	forecastPartial             = 8
	forecastListing             = 2.5
)

var forecasters = []struct {
	name string
	make func() forecast.Forecaster
}{
	{"Last pane", func() forecast.Forecaster { return &forecast.Mean{History: 1} }},
	{"Weighted mean", func() forecast.Forecaster { return &forecast.Mean{History: 8, Fading: 0.8} }},
	{"Trend", func() forecast.Forecaster { return &forecast.Trend{} }},
	{"Daily", func() forecast.Forecaster { return &forecast.Daily{} }},
	{"Best of three", forecast.New},
}

type forecastBench struct {
	keys, days  int
	data, plots string
}

func forecastCommand(s *settings) *cobra.Command {
	b := &forecastBench{}
	cmd := s.command("forecast", "Forecasts of keys' rates: their error, and the cost of the routes that follow from them", b.run)
	cmd.Flags().IntVar(&b.keys, "keys", 1000, "keys of the synthetic workloads")
	cmd.Flags().IntVar(&b.days, "days", 14, "their length")
	cmd.Flags().StringVar(&b.data, "data", "", "folder with air (default ../shared/data)")
	cmd.Flags().StringVar(&b.plots, "plots", "", "folder for the plots (default docs/plots)")
	return cmd
}

// forecastScore is how one method did on one workload.
type forecastScore struct {
	Workload string  `json:"workload"`
	Error    float64 `json:"error"` // The sum of the misses, over that of the arrivals.
	Cost     float64 `json:"cost"`  // Over the minimum.
}

type forecastResult struct {
	Method string          `json:"method"`
	Scores []forecastScore `json:"scores"`
}

func (r forecastResult) cells() []string {
	cells := []string{r.Method}
	for _, s := range r.Scores {
		cells = append(cells, fmt.Sprintf("%.1f%%, %.3f", 100*s.Error, s.Cost))
	}
	return cells
}

func (b *forecastBench) run(ctx context.Context, _ *settings) (*report, error) {
	if b.keys < 1 || b.days < 2 {
		return nil, fmt.Errorf("there must be a key and two days at least, not %d and %d", b.keys, b.days)
	}
	root, err := moduleRoot(ctx)
	if err != nil {
		return nil, err
	}
	air, err := airArrivals(cmp.Or(b.data, filepath.Join(root, "..", "shared", "data")))
	if err != nil {
		return nil, fmt.Errorf("%w; name the data with --data", err)
	}
	workloads := append(syntheticArrivals(b.keys, b.days), air)
	r := &report{
		Method: "Each cell has the error, and the cost over the minimum at prices of 18 to 1, with lists counted. The first day is left out.",
		table:  table{labels: 1, header: []string{"Method"}}, Engines: []string{"a model of routing"},
	}
	errors := chart.Chart{Title: "Error of the forecast", Y: "% of arrivals"}
	for _, w := range workloads {
		r.header, errors.Groups = append(r.header, w.name), append(errors.Groups, w.name)
	}
	costs := chart.Chart{Title: "Cost of the routes", Y: "% over the minimum", Groups: errors.Groups}
	for i, method := range forecasters {
		result := forecastResult{Method: method.name}
		missed, paid := chart.Line{Name: method.name, Colour: i}, chart.Line{Name: method.name, Colour: i}
		for _, w := range workloads {
			score := w.score(method.make)
			result.Scores, missed.Y, paid.Y = append(result.Scores, score), append(missed.Y, 100*score.Error), append(paid.Y, 100*(score.Cost-1))
		}
		r.Results, errors.Lines, costs.Lines = append(r.Results, result), append(errors.Lines, missed), append(costs.Lines, paid)
	}
	present := forecastResult{Method: "Best of three, by presence"}
	for _, w := range workloads {
		w.blur()
		present.Scores = append(present.Scores, w.score(forecast.New))
	}
	r.Results = append(r.Results, present)
	plots := cmp.Or(b.plots, filepath.Join(root, "docs", "plots"))
	return r, cmp.Or(errors.Save(filepath.Join(plots, "forecast-error.svg")), costs.Save(filepath.Join(plots, "forecast-cost.svg")))
}

// arrivals is the rows of each pane, at each site of one region, for each key.
type arrivals struct {
	name   string
	pane   time.Duration
	counts [][][]float32
}

// blur leaves what a router sees unless its link is thin: whether a key came, but not how often.
func (a arrivals) blur() {
	for _, keys := range slices.Concat(a.counts...) {
		for key, count := range keys {
			keys[key] = min(count, 1)
		}
	}
}

// score routes each pane by what was registered before it, as the paper does: a key's point is the site
// where most of it is expected, and a site sends a key that it has not registered to the hub.
func (a arrivals) score(method func() forecast.Forecaster) forecastScore {
	sites, keys := len(a.counts[0]), len(a.counts[0][0])
	methods, expected, classes := make([]forecast.Forecaster, sites), make([][]float32, sites), make([][]uint8, sites)
	for site := range sites {
		methods[site], expected[site], classes[site] = method(), make([]float32, keys), make([]uint8, keys)
	}
	var missed, arrived, cost, minimum float64
	for pane, counts := range a.counts {
		end := time.Duration(pane+1) * a.pane
		if end <= 24*time.Hour+a.pane {
			missed, arrived, cost, minimum = 0, 0, 0, 0
		}
		for key := range keys {
			paid, least := priceOfKey(counts, classes, key)
			cost, minimum = cost+paid, minimum+least
		}
		for site := range sites {
			for key, count := range counts[site] {
				missed, arrived = missed+math.Abs(float64(count-expected[site][key])), arrived+float64(count)
			}
			methods[site].Next(expected[site], forecast.Step{End: end.Microseconds(), Length: a.pane}, counts[site])
			for key, rate := range expected[site] {
				if class := route.Class(rate, classes[site][key]); class != classes[site][key] {
					classes[site][key], cost = class, cost+forecastListing*forecastCheap
				}
			}
		}
	}
	return forecastScore{a.name, missed / arrived, cost / minimum}
}

func priceOfKey(counts [][]float32, classes [][]uint8, key int) (paid, least float64) {
	point, merged, holders := 0, false, 0
	for site := range classes {
		if classes[site][key] > classes[point][key] {
			point = site
		}
	}
	for site := range counts {
		if counts[site][key] == 0 {
			continue
		}
		if holders++; classes[site][key] == 0 {
			paid += forecastDear
		} else if merged = true; site != point {
			paid += forecastCheap
		}
	}
	if merged {
		paid += forecastDear
	}
	if holders > 0 {
		least = forecastDear + forecastCheap*float64(holders-1)
	}
	return forecastPartial * paid, forecastPartial * least
}
