package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
)

// leastGoShare is the target for the Go program's speed, as a share of SQL's.
const leastGoShare = 0.5

// goProgram is the engine that bench/reference is.
type goProgram struct {
	*headwater
	allFields bool
}

func (g goProgram) name() string {
	if g.allFields {
		return "Go with all fields"
	}
	return "Go"
}

func (g goProgram) run(ctx context.Context, w workload, answerDir string) (sample, error) {
	input, err := w.input(g.settings.work)
	if err != nil {
		return sample{}, err
	}
	s, _, err := g.execute(ctx, g.settings.work,
		"--input", input, "--format", w.format, "--answer", answerDir, "--all-fields="+strconv.FormatBool(g.allFields))
	return s, err
}

type goAPI struct {
	variants   []string
	rows, runs int
}

func goAPICommand(s *settings) *cobra.Command {
	g := &goAPI{}
	cmd := s.command("go-api", "The reference workload as a Go program, beside the same in SQL", g.run)
	cmd.Flags().StringSliceVar(&g.variants, "variants", []string{"json", "json-two-files", "csv", "csv-two-files", "million-devices"}, "shapes of the workload")
	cmd.Flags().IntVar(&g.rows, "rows", referenceRows, "events in the workload")
	cmd.Flags().IntVar(&g.runs, "runs", 7, "timed runs of each program on each variant")
	return cmd
}

type goAPIResult struct {
	Variant   string  `json:"variant"`
	Rows      int     `json:"rows"`
	SQL       summary `json:"sql"`
	Go        summary `json:"go"`
	AllFields summary `json:"go_all_fields"`
}

func (r goAPIResult) cells() []string {
	rate := func(s summary) string { return figure("%.1f M", float64(r.Rows)/s.Seconds/1e6) }
	share := r.SQL.Seconds / r.Go.Seconds
	return []string{
		"`" + r.Variant + "`", rate(r.SQL), rate(r.Go), judged("%.2f", share, share >= leastGoShare),
		rate(r.AllFields), figure("%.2f", r.SQL.Seconds/r.AllFields.Seconds), figure("%.0f MB", r.SQL.PeakMB), figure("%.0f MB", r.Go.PeakMB),
	}
}

func (g *goAPI) run(ctx context.Context, s *settings) (*report, error) {
	if err := positive(g.rows, g.runs); err != nil {
		return nil, err
	}
	variants, err := findVariants(g.variants)
	if err != nil {
		return nil, err
	}
	sql, err := newHeadwater(ctx, s)
	if err != nil {
		return nil, err
	}
	program, err := build(ctx, s, "bench/reference")
	if err != nil {
		return nil, err
	}
	r := &report{
		Method: fmt.Sprintf("%d events; whole processes in turn, warm page cache, median of %d. "+
			"In a separate run, all three gave the same, expected answer, row for row.", g.rows, g.runs),
		Engines: []string{sql.name()},
		table: table{labels: 1, header: []string{
			"Input", "SQL, events/s", "Go", fmt.Sprintf("Ratio (target: at least %g)", leastGoShare), "Go, all six fields", "Ratio", "SQL, peak memory", "Go",
		}},
	}
	var contests [][]*trial
	for _, v := range variants {
		w := workload{variant: v, rows: g.rows}
		trials := []*trial{{engine: sql, workload: w}, {engine: goProgram{program, false}, workload: w}, {engine: goProgram{program, true}, workload: w}}
		if err := interleave(ctx, trials, g.runs); err != nil {
			return nil, err
		}
		contests = append(contests, trials)
		r.Results = append(r.Results, goAPIResult{v.name, g.rows, summarize(trials[0].samples), summarize(trials[1].samples), summarize(trials[2].samples)})
	}
	return r, verifyAll(ctx, s, contests)
}
