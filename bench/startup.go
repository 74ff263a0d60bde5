package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

const oneRowPipeline = `CREATE TABLE events (ts TIMESTAMP(3), device STRING, temp DOUBLE, WATERMARK FOR ts AS ts)
WITH ('connector' = 'filesystem', 'path' = 'events.jsonl', 'format' = 'json');

SELECT window_start, device, AVG(temp) AS avg_temp
FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '1' MINUTE))
GROUP BY window_start, window_end, device;
`

func startupCommand(s *settings) *cobra.Command {
	var runs int
	cmd := s.command("startup", "How long a job of one row takes, from start to exit",
		func(ctx context.Context, s *settings) (*report, error) { return startup(ctx, s, runs) })
	cmd.Flags().IntVar(&runs, "runs", 100, "timed runs with and without --data-dir")
	return cmd
}

type startupResult struct {
	State string `json:"state"`
	summary
}

func (r startupResult) cells() []string {
	return []string{r.State, figure("%.1f ms", r.Seconds*1e3), figure("%.1f ms", r.WorstSeconds*1e3), figure("%.0f MB", r.PeakMB)}
}

func startup(ctx context.Context, s *settings, runs int) (*report, error) {
	if err := positive(runs); err != nil {
		return nil, err
	}
	h, err := newHeadwater(ctx, s)
	if err != nil {
		return nil, err
	}
	r := &report{
		Method:  fmt.Sprintf("A windowed aggregate of one row, as a whole process in a fresh folder; %d runs after one to warm the page cache.", runs),
		Engines: []string{h.name()},
		table:   table{labels: 1, header: []string{"State", "Median", "Worst", "Peak memory"}},
	}
	for _, state := range storages() {
		samples := make([]sample, 1+runs)
		for i := range samples {
			if samples[i], err = runOneRow(ctx, h, state); err != nil {
				return nil, err
			}
		}
		r.Results = append(r.Results, startupResult{state.name, summarize(samples[1:])})
	}
	return r, nil
}

func runOneRow(ctx context.Context, h *headwater, state storage) (sample, error) {
	dir, err := h.project(map[string]string{
		"pipeline.sql": oneRowPipeline,
		"events.jsonl": `{"ts":"2026-01-01 00:00:00.123","device":"device-01234","temp":21.5}` + "\n",
	})
	if err != nil {
		return sample{}, err
	}
	s, out, err := h.runIn(ctx, dir, state.flags...)
	if err == nil && (strings.Count(out, "\n") != 1 || !strings.Contains(out, "21.5")) {
		err = fmt.Errorf("the job should print one row, with an average of 21.5, but printed %q", out)
	}
	return s, err
}
