package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
)

const scaleFactor = 10

type scale struct {
	variants   []string
	rows, runs int
}

func scaleCommand(s *settings) *cobra.Command {
	b := &scale{}
	cmd := s.command("scale", "Time and peak memory with ten times the rows, and so ten times the windows", b.run)
	cmd.Flags().StringSliceVar(&b.variants, "variants", []string{"json", "csv-small-files"}, "shapes of the workload")
	cmd.Flags().IntVar(&b.rows, "rows", referenceRows, "events in the smaller workload; by default the larger ones take 9 GB of disk and of page cache")
	cmd.Flags().IntVar(&b.runs, "runs", 5, "timed runs at each size")
	return cmd
}

type scaleResult struct {
	Variant string `json:"variant"`
	Rows    int    `json:"rows"`
	summary
	TimeRatio   float64 `json:"time_ratio"`
	MemoryRatio float64 `json:"memory_ratio,omitempty"`
}

func (r scaleResult) cells() []string {
	return []string{
		r.Variant, strconv.Itoa(r.Rows), figure("%.2f", r.Seconds), figure("%.2f×", r.TimeRatio),
		figure("%.0f MB", r.PeakMB), figure("%.2f×", r.MemoryRatio),
	}
}

func (b *scale) run(ctx context.Context, s *settings) (*report, error) {
	if err := positive(b.rows, b.runs); err != nil {
		return nil, err
	}
	variants, err := findVariants(b.variants)
	if err != nil {
		return nil, err
	}
	h, err := newHeadwater(ctx, s)
	if err != nil {
		return nil, err
	}
	r := &report{
		Method:  fmt.Sprintf("The reference query at the same rate of events; whole processes in turn, warm page cache, median of %d.", b.runs),
		Engines: []string{h.name()},
		table:   table{labels: 1, header: []string{"Variant", "Events", "Seconds", "Time ratio", "Peak memory", "Memory ratio"}},
	}
	for _, v := range variants {
		trials := []*trial{
			{engine: h, workload: workload{variant: v, rows: b.rows}},
			{engine: h, workload: workload{variant: v, rows: b.rows * scaleFactor}},
		}
		if err := interleave(ctx, trials, b.runs); err != nil {
			return nil, err
		}
		base := summarize(trials[0].samples)
		for _, t := range trials {
			row := scaleResult{Variant: v.name, Rows: t.workload.rows, summary: summarize(t.samples)}
			row.TimeRatio = row.Seconds / base.Seconds
			if base.PeakMB > 0 {
				row.MemoryRatio = row.PeakMB / base.PeakMB
			}
			r.Results = append(r.Results, row)
		}
	}
	return r, nil
}
