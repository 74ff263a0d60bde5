package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

type throughput struct {
	engines, variants []string
	flinkVariants     []string
	rows, runs        int
	unchecked         bool
}

func throughputCommand(s *settings) *cobra.Command {
	t := &throughput{}
	cmd := s.command("throughput", "Events a second and peak memory on the reference workload, beside DuckDB and Flink", t.run)
	flags := cmd.Flags()
	flags.StringSliceVar(&t.engines, "engines", []string{"headwater", "duckdb", "flink"}, "engines to run")
	flags.StringSliceVar(&t.variants, "variants", variantNames(), "shapes of the workload")
	flags.StringSliceVar(&t.flinkVariants, "flink-variants", []string{"json-two-files", "csv-two-files"},
		"the variants that Flink runs too; it needs a file for each core, and minutes for each variant")
	flags.IntVar(&t.rows, "rows", referenceRows, "events in the workload")
	flags.IntVar(&t.runs, "runs", 5, "timed runs of each engine on each variant")
	flags.BoolVar(&t.unchecked, "no-check", false, "skip the comparison of answers")
	return cmd
}

func variantNames() (names []string) {
	for _, v := range allVariants() {
		names = append(names, v.name)
	}
	return names
}

func findVariants(names []string) ([]variant, error) {
	var found []variant
	for _, name := range names {
		i := slices.Index(variantNames(), name)
		if i < 0 {
			return nil, fmt.Errorf("there is no variant %q; choose among %s", name, strings.Join(variantNames(), ", "))
		}
		found = append(found, allVariants()[i])
	}
	return found, nil
}

// trial is one engine on one workload.
type trial struct {
	engine   engine
	workload workload
	samples  []sample
}

// interleave runs the trials in turn, again and again, so that a drift in the machine's speed
// touches all alike.
func interleave(ctx context.Context, trials []*trial, runs int) error {
	for run := range runs {
		for _, t := range trials {
			s, err := t.engine.run(ctx, t.workload, "")
			if err != nil {
				return err
			}
			t.samples = append(t.samples, s)
			progress("%s, %s, run %d of %d: %.2f s, %.0f MB", t.workload.name, t.engine.name(), run+1, runs, s.seconds, s.peakMB)
		}
	}
	return nil
}

type throughputResult struct {
	Variant string `json:"variant"`
	Engine  string `json:"engine"`
	Rows    int    `json:"rows"`
	summary
	EventsPerSecond float64 `json:"events_per_second"`
	// HeadwaterSpeedup is Headwater's rate over this engine's, on the same variant.
	HeadwaterSpeedup float64 `json:"headwater_speedup,omitempty"`
}

func (r throughputResult) cells() []string {
	return []string{
		r.Variant, r.Engine, figure("%.2f M", r.EventsPerSecond/1e6),
		fmt.Sprintf("%.2f (%.2f to %.2f)", r.Seconds, r.BestSeconds, r.WorstSeconds),
		figure("%.0f MB", r.PeakMB), figure("%.1f×", r.HeadwaterSpeedup),
	}
}

func (t *throughput) run(ctx context.Context, s *settings) (*report, error) {
	r := &report{
		Method: fmt.Sprintf("%d events; whole processes in turn, warm page cache, median of %d.", t.rows, t.runs),
		table:  table{labels: 2, header: []string{"Variant", "Engine", "Events/s", "Seconds (range)", "Peak memory", "Headwater's speed-up"}},
	}
	contests, err := t.plan(ctx, s, r)
	if err != nil {
		return nil, err
	}
	for _, trials := range contests {
		if err := interleave(ctx, trials, t.runs); err != nil {
			return nil, err
		}
		r.Results = append(r.Results, compare(trials)...)
	}
	if t.unchecked {
		r.Method += " Answers were not checked."
		return r, nil
	}
	r.Method += " In a separate run, each engine gave the expected answer, row for row."
	return r, verifyAll(ctx, s, contests)
}

// verifyAll checks the answer of each trial. Those of one contest share a workload.
func verifyAll(ctx context.Context, s *settings, contests [][]*trial) error {
	for _, trials := range contests {
		want := trials[0].workload.expected()
		for _, trial := range trials {
			if err := verify(ctx, s, trial.engine, trial.workload, want); err != nil {
				return err
			}
		}
	}
	return nil
}

// plan returns the trials of each variant that has any, and names the engines in the report.
func (t *throughput) plan(ctx context.Context, s *settings, r *report) ([][]*trial, error) {
	if err := positive(t.rows, t.runs); err != nil {
		return nil, err
	}
	variants, err := findVariants(slices.Concat(t.variants, t.flinkVariants))
	if err != nil {
		return nil, err
	}
	contests := make([][]*trial, len(t.variants))
	for _, name := range t.engines {
		e, err := newEngine(ctx, s, name)
		if err != nil {
			return nil, err
		}
		chosen := false
		for i, v := range variants[:len(t.variants)] {
			if name != "flink" || slices.Contains(t.flinkVariants, v.name) {
				contests[i], chosen = append(contests[i], &trial{engine: e, workload: workload{variant: v, rows: t.rows}}), true
			}
		}
		if !chosen {
			progress("%s is left out: none of --variants is among --flink-variants", e.name())
			continue
		}
		r.Engines = append(r.Engines, e.name())
		if name == "flink" {
			r.Method += fmt.Sprintf(" Flink's time is that of the last of %d jobs in one JVM, without planning or start-up.", flinkJobs)
		}
	}
	return slices.DeleteFunc(contests, func(trials []*trial) bool { return len(trials) == 0 }), nil
}

func compare(trials []*trial) (results []result) {
	ours := slices.IndexFunc(trials, func(t *trial) bool {
		_, ok := t.engine.(*headwater)
		return ok
	})
	for i, t := range trials {
		r := throughputResult{Variant: t.workload.name, Engine: t.engine.name(), Rows: t.workload.rows, summary: summarize(t.samples)}
		r.EventsPerSecond = float64(r.Rows) / r.Seconds
		if ours >= 0 && i != ours {
			r.HeadwaterSpeedup = r.Seconds / summarize(trials[ours].samples).Seconds
		}
		results = append(results, r)
	}
	return results
}
