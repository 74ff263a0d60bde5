package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const (
	latencyHubs   = 2
	latencySpokes = 9
)

// latencyPipeline takes a rate and a number of rows. Its windows are short so that hundreds close,
// which a 99th percentile needs.
const latencyPipeline = `CREATE TABLE readings (ts TIMESTAMP(3), device STRING, id STRING, temp DOUBLE, WATERMARK FOR ts AS ts)
WITH (
  'connector' = 'datagen', 'rows-per-second' = '%d', 'number-of-rows' = '%d',
  'fields.device.cardinality' = '10', 'fields.id.length' = '36',
  'fields.temp.min' = '0', 'fields.temp.max' = '100'
);

CREATE TABLE alerts (ts TIMESTAMP(3), device STRING, temp DOUBLE)
WITH ('connector' = 'filesystem', 'path' = 'alerts/${site}.jsonl', 'format' = 'json', 'scope' = 'local');

CREATE TABLE totals (window_start TIMESTAMP(3), device STRING, readings BIGINT, avg_temp DOUBLE)
WITH ('connector' = 'filesystem', 'path' = 'totals.jsonl', 'format' = 'json');

INSERT INTO alerts SELECT ts, device, temp FROM readings WHERE temp > 90;

INSERT INTO totals
SELECT window_start, device, COUNT(*), AVG(temp)
FROM TABLE(TUMBLE(TABLE readings, DESCRIPTOR(ts), INTERVAL '0.05' SECOND))
GROUP BY window_start, window_end, device;
`

// latencyScenario is a name, and what it adds to the pipeline.
type latencyScenario struct{ name, sql string }

func latencyScenarios() []latencyScenario {
	return []latencyScenario{
		{"filter and aggregate", ""},
		{"and a growing state", `CREATE TABLE ids (n BIGINT) WITH ('connector' = 'blackhole');
INSERT INTO ids SELECT COUNT(DISTINCT id) FROM TUMBLE(readings, ts, INTERVAL '365' DAY) GROUP BY window_start, window_end;`},
		{"and every row to the hub", `CREATE TABLE copy (ts TIMESTAMP(3), temp DOUBLE) WITH ('connector' = 'filesystem', 'path' = 'copy.jsonl');
INSERT INTO copy SELECT ts, temp FROM readings;`},
	}
}

type latency struct {
	rate, seconds int
	delay         time.Duration
}

func latencyCommand(s *settings) *cobra.Command {
	l := &latency{}
	cmd := s.command("latency", "How soon local and global results are written, over an emulated WAN", l.run)
	cmd.Flags().IntVar(&l.rate, "rate", 450, "rows a second at each spoke")
	cmd.Flags().IntVar(&l.seconds, "seconds", 20, "length of each run")
	cmd.Flags().DurationVar(&l.delay, "delay", 30*time.Millisecond, "one-way delay of every link")
	return cmd
}

type percentiles struct {
	P50 float64 `json:"p50"`
	P99 float64 `json:"p99"`
}

type latencyResult struct {
	Pipeline  string `json:"pipeline"`
	State     string `json:"state"`
	RowsRead  int    `json:"rows_read"`
	RowsLate  int    `json:"rows_late"`
	LatencyMs struct {
		Local  percentiles `json:"local"`
		Global percentiles `json:"global"`
	} `json:"latency_ms"`
}

func (r latencyResult) cells() []string {
	cells := []string{r.Pipeline, r.State}
	for _, p := range []percentiles{r.LatencyMs.Local, r.LatencyMs.Global} {
		cells = append(cells, figure("%.1f ms", p.P50), figure("%.1f ms", p.P99))
	}
	return cells
}

func (l *latency) topology() string {
	var out strings.Builder
	out.WriteString("sites:\n")
	for i := range latencyHubs {
		fmt.Fprintf(&out, "  - {name: hub-%d, tier: hub, region: core}\n", i+1)
	}
	for i := range latencySpokes {
		fmt.Fprintf(&out, "  - {name: spoke-%d, tier: spoke, region: edge-%d, sources: {readings: {}}}\n", i+1, i/3+1)
	}
	fmt.Fprintf(&out, "defaults:\n  in-region: {latency: %[1]s, bandwidth: 100Mbit, cost: 0.01}\n"+
		"  cross-region: {latency: %[1]s, bandwidth: 50Mbit, cost: 0.18}\n", l.delay)
	return out.String()
}

func (l *latency) run(ctx context.Context, s *settings) (*report, error) {
	if err := positive(l.rate, l.seconds); err != nil {
		return nil, err
	}
	h, err := newHeadwater(ctx, s)
	if err != nil {
		return nil, err
	}
	r := &report{
		Method: fmt.Sprintf("%d hubs and %d spokes in one process, %d rows a second at each spoke for %d s, links of %s one way. "+
			"Local: a filter. Global: an aggregate over 50 ms windows. Both are timed from the arrival of the row "+
			"that triggers the result to the write to its file.", latencyHubs, latencySpokes, l.rate, l.seconds, l.delay),
		Engines: []string{h.name()},
		table:   table{labels: 2, header: []string{"Pipeline", "State", "Local p50", "Local p99", "Global p50", "Global p99"}},
	}
	for _, scenario := range latencyScenarios() {
		for _, state := range storages() {
			progress("running %s for %d s, %s", scenario.name, l.seconds, state.name)
			row, err := l.runOnce(ctx, h, scenario, state)
			if err != nil {
				return nil, err
			}
			r.Results = append(r.Results, row)
		}
	}
	return r, nil
}

func (l *latency) runOnce(ctx context.Context, h *headwater, scenario latencyScenario, state storage) (latencyResult, error) {
	result := latencyResult{Pipeline: scenario.name, State: state.name}
	dir, err := h.project(map[string]string{
		"pipeline.sql":  fmt.Sprintf(latencyPipeline, l.rate, l.rate*l.seconds) + scenario.sql,
		"topology.yaml": l.topology(),
	})
	if err != nil {
		return result, err
	}
	if _, _, err := h.runIn(ctx, dir, append([]string{"--topology", "topology.yaml", "--report", "report.json"}, state.flags...)...); err != nil {
		return result, err
	}
	if err := readReport(dir, &result); err != nil {
		return result, err
	}
	if want := latencySpokes * l.rate * l.seconds; result.RowsRead != want || result.RowsLate != 0 {
		return result, fmt.Errorf("the run read %d rows, %d of them late; it should read %d, none late", result.RowsRead, result.RowsLate, want)
	}
	return result, nil
}
