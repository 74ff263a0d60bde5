package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

type checkpoints struct{ rows, runs int }

func checkpointsCommand(s *settings) *cobra.Command {
	b := &checkpoints{}
	cmd := s.command("checkpoints", "Throughput with a checkpoint each second, and with none", b.run)
	cmd.Flags().IntVar(&b.rows, "rows", referenceRows*scaleFactor, "events in each workload; by default they take 12 GB of disk and of page cache")
	cmd.Flags().IntVar(&b.runs, "runs", 7, "timed runs of each")
	return cmd
}

// stored is Headwater with its state in some storage, and windows of some length.
type stored struct {
	*headwater
	storage storage
	window  string
}

func (s stored) name() string { return s.headwater.name() + ", " + s.storage.name }

func (s stored) run(ctx context.Context, w workload, answerDir string) (sample, error) {
	input, err := w.input(s.settings.work)
	if err != nil {
		return sample{}, err
	}
	text := strings.Replace(strings.Join(streamingSQL(w, input, answerDir), ";\n"), "'1' MINUTE", s.window, 1)
	dir, err := s.project(map[string]string{"pipeline.sql": text})
	if err != nil {
		return sample{}, err
	}
	measured, _, err := s.runIn(ctx, dir, s.storage.flags...)
	return measured, err
}

type checkpointsResult struct {
	Keys    int     `json:"keys"`
	Without summary `json:"without"`
	With    summary `json:"with"`
	Cost    float64 `json:"cost_percent"`
}

func (r checkpointsResult) cells() []string {
	return []string{
		strconv.Itoa(r.Keys), figure("%.2f", r.Without.Seconds), figure("%.2f", r.With.Seconds), fmt.Sprintf("%.1f%%", r.Cost),
		figure("%.0f MB", r.Without.PeakMB), figure("%.0f MB", r.With.PeakMB),
	}
}

func (b *checkpoints) run(ctx context.Context, s *settings) (*report, error) {
	if err := positive(b.rows, b.runs); err != nil {
		return nil, err
	}
	variants, err := findVariants([]string{"json", "million-devices"})
	if err != nil {
		return nil, err
	}
	h, err := newHeadwater(ctx, s)
	if err != nil {
		return nil, err
	}
	r := &report{
		Method:  fmt.Sprintf("The reference query in windows of a day, so that every key stays in state; whole processes in turn, median of %d.", b.runs),
		Engines: []string{h.name()},
		table:   table{labels: 1, header: []string{"Keys", "Seconds without", "With", "Throughput lost", "Peak memory without", "With"}},
	}
	for _, v := range variants {
		var trials []*trial
		for _, storage := range storages() {
			trials = append(trials, &trial{engine: stored{h, storage, "'1' DAY"}, workload: workload{variant: v, rows: b.rows}})
		}
		if err := interleave(ctx, trials, b.runs); err != nil {
			return nil, err
		}
		row := checkpointsResult{Keys: v.devices, Without: summarize(trials[0].samples), With: summarize(trials[1].samples)}
		row.Cost = 100 * (1 - row.Without.Seconds/row.With.Seconds)
		r.Results = append(r.Results, row)
	}
	return r, nil
}
