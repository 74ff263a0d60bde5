package main

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strconv"

	"github.com/headwater/headwater/bench/chart"
)

// The targets. The payload alone would save 62.5%.
const (
	leastSavingPercent  = 60
	mostOverheadPercent = 10
	leastLocalRatio     = 20
	mostGlobalGapMs     = 20
	// steadyMs is how far a latency may rise over a run and not be said to grow.
	steadyMs = 20
)

type bytesResult struct {
	Sources int     `json:"sources"`
	Auto    traffic `json:"auto"`
	Central traffic `json:"central"`
}

type traffic struct {
	BytesPerSecond  float64 `json:"wan_bytes_per_second"`
	OverheadPercent float64 `json:"overhead_percent"`
}

func (r bytesResult) cells() []string {
	saving := 100 * (1 - r.Auto.BytesPerSecond/r.Central.BytesPerSecond)
	return []string{
		strconv.Itoa(r.Sources), figure("%.2f MB/s", r.Auto.BytesPerSecond/1e6), figure("%.2f MB/s", r.Central.BytesPerSecond/1e6),
		judged("%.1f%%", saving, saving >= leastSavingPercent),
		judged("%.1f%%", r.Auto.OverheadPercent, r.Auto.OverheadPercent <= mostOverheadPercent), figure("%.1f%%", r.Central.OverheadPercent),
	}
}

type delayResult struct {
	Scope   string `json:"scope"`
	Sources int    `json:"sources"`
	Auto    delays `json:"auto_ms"`
	Central delays `json:"central_ms"`
}

func (r delayResult) cells() []string {
	cells := []string{r.Scope, strconv.Itoa(r.Sources)}
	for _, d := range []delays{r.Auto, r.Central} {
		cells = append(cells, figure("%.1f ms", d.Mean), figure("%.1f ms", d.P50), figure("%.1f ms", d.P99))
	}
	if r.Scope == "local" {
		ratio := r.Central.Mean / r.Auto.Mean
		return append(cells, judged("%.0f× lower", ratio, ratio >= leastLocalRatio), fmt.Sprintf("at least %d×", leastLocalRatio))
	}
	gap := r.Auto.Mean - r.Central.Mean
	return append(cells, judged("%+.1f ms", gap, math.Abs(gap) <= mostGlobalGapMs), fmt.Sprintf("within %d ms", mostGlobalGapMs))
}

type thinResult struct {
	Scope     string    `json:"scope"`
	Placement string    `json:"placement"`
	MeanMs    []float64 `json:"mean_ms"` // Of the tuples created in each second.
}

func (r thinResult) cells() []string {
	first, last := r.MeanMs[0], r.MeanMs[len(r.MeanMs)-1]
	grows, shouldGrow, target := last-first > steadyMs, r.Placement == "central", "steady"
	if shouldGrow {
		target = "grows"
	}
	return []string{r.Scope, "`" + r.Placement + "`", figure("%.1f ms", first), judged("%.1f ms", last, grows == shouldGrow), target}
}

// findings is all that the experiment measures.
type findings struct {
	bytes         []bytesResult
	local, global []delayResult
	thin          []thinResult
}

func (f *findings) tables() (table, []table) {
	bytes := table{Results: results(f.bytes), header: []string{
		"Sources", "WAN, `auto`", "`central`", "Saving (target: about 62%)",
		fmt.Sprintf("Overhead, `auto` (target: at most %d%%)", mostOverheadPercent), "`central`",
	}}
	return bytes, []table{
		{Results: append(results(f.local), results(f.global)...), labels: 1, header: []string{
			"Result", "Sources", "`auto`, mean", "p50", "p99", "`central`, mean", "p50", "p99", "Means compared", "Target",
		}},
		{Results: results(f.thin), labels: 2, header: []string{"Result, thin links", "Placement", "Mean in the first second", "In the last", "Target"}},
	}
}

func results[R result](rows []R) (all []result) {
	for _, row := range rows {
		all = append(all, row)
	}
	return all
}

// line gives each placement one colour, in every plot.
func line(scope, placement string, x, y []float64) chart.Line {
	l := chart.Line{Name: placement, X: x, Y: y, Dashed: scope == "global"}
	if scope != "" {
		l.Name += ", " + scope
	}
	if placement == "central" {
		l.Colour = 1
	}
	return l
}

func (f *findings) plot(dir string) error {
	sources := each(f.bytes, func(r bytesResult) float64 { return float64(r.Sources) })
	bytes := chart.Chart{Title: "WAN traffic", X: "Sources", Y: "MB/s", XTicks: sources, Lines: []chart.Line{
		line("", "central", sources, each(f.bytes, func(r bytesResult) float64 { return r.Central.BytesPerSecond / 1e6 })),
		line("", "auto", sources, each(f.bytes, func(r bytesResult) float64 { return r.Auto.BytesPerSecond / 1e6 })),
	}}
	central, auto := func(r delayResult) float64 { return r.Central.Mean }, func(r delayResult) float64 { return r.Auto.Mean }
	latency := chart.Chart{Title: "Mean latency, from a tuple's creation to its result", X: "Sources", Y: "ms", XTicks: sources, Lines: []chart.Line{
		line("local", "central", sources, each(f.local, central)), line("global", "central", sources, each(f.global, central)),
		line("global", "auto", sources, each(f.global, auto)), line("local", "auto", sources, each(f.local, auto)),
	}}
	thin := chart.Chart{Title: "Mean latency over thin links", X: "Second in which the tuple was created", Y: "ms", Log: true}
	for _, r := range f.thin {
		seconds := make([]float64, len(r.MeanMs))
		for i := range seconds {
			seconds[i] = float64(i + 1)
		}
		thin.Lines = append(thin.Lines, line(r.Scope, r.Placement, seconds, r.MeanMs))
	}
	for second := 5; second <= len(f.thin[0].MeanMs); second += 5 {
		thin.XTicks = append(thin.XTicks, float64(second))
	}
	return errors.Join(
		bytes.Save(filepath.Join(dir, "spanedge-bytes.svg")),
		latency.Save(filepath.Join(dir, "spanedge-latency.svg")),
		thin.Save(filepath.Join(dir, "spanedge-thin.svg")))
}

func each[R any](rows []R, value func(R) float64) (values []float64) {
	for _, row := range rows {
		values = append(values, value(row))
	}
	return values
}
