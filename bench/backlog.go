package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
)

const (
	backlogLink = "1Mbit"
	// backlogLead is how long the link works before it is cut.
	backlogLead = time.Second
)

var backlogQueries = []struct{ name, text string }{
	{"Windows of 1 s", "SELECT device, SUM(n) FROM TUMBLE(readings, ts, INTERVAL '1' SECOND) GROUP BY window_start, window_end, device"},
	{"Updating `GROUP BY`", "SELECT device, SUM(n) FROM readings GROUP BY device"},
	{"Updating local view", "SELECT * FROM totals"},
	{"Latest row of each key", "SELECT device, n FROM readings QUALIFY ROW_NUMBER() OVER (PARTITION BY device ORDER BY ts DESC) = 1"},
	{"Filtered rows", "SELECT device, n FROM readings WHERE n < 10"},
}

type backlogBench struct {
	seconds, rate, keys int
	before              string
}

func backlogCommand(s *settings) *cobra.Command {
	b := &backlogBench{}
	cmd := s.command("backlog", "Bytes and time to catch up after an outage", b.run)
	flags := cmd.Flags()
	flags.IntVar(&b.seconds, "seconds", 90, "length of the outage")
	flags.IntVar(&b.rate, "rate", 2000, "rows a second")
	flags.IntVar(&b.keys, "keys", 200, "different keys")
	flags.StringVar(&b.before, "before", "", "another headwater program to compare with")
	return cmd
}

// recovery is what one run's link carried, and how long after its return the last result came.
type recovery struct {
	Bytes   int64   `json:"bytes"`
	Seconds float64 `json:"catch_up_seconds"`
}

type backlogResult struct {
	Query  string   `json:"query"`
	Before recovery `json:"before,omitzero"`
	After  recovery `json:"after"`
	AtOnce int64    `json:"at_once_bytes"`
}

func (r backlogResult) cells() []string {
	kB := func(n int64) string { return figure("%.1f", float64(n)/1000) }
	return []string{r.Query, kB(r.Before.Bytes), kB(r.After.Bytes), kB(r.AtOnce), figure("%.2f s", r.Before.Seconds), figure("%.2f s", r.After.Seconds)}
}

func (b *backlogBench) run(ctx context.Context, s *settings) (*report, error) {
	if err := positive(b.seconds, b.rate, b.keys); err != nil {
		return nil, err
	}
	program, err := newHeadwater(ctx, s)
	if err != nil {
		return nil, err
	}
	r := &report{
		Engines: []string{program.name()},
		Method: fmt.Sprintf("A site with a data directory reads %d rows a second, of %d keys. Its link of %s is cut after %s, for %d s, and the input ends as that returns. "+
			"Bytes are all that the proxies carried. At once is the same rows read at full speed, with no cut.", b.rate, b.keys, backlogLink, backlogLead, b.seconds),
		table: table{labels: 1, header: []string{"Query", "Before, kB", "Merged, kB", "At once, kB", "Catch-up before", "Merged"}},
	}
	programs := []*headwater{program}
	if b.before != "" {
		binary, err := filepath.Abs(b.before)
		if err != nil {
			return nil, err
		}
		programs = append(programs, &headwater{settings: s, binary: binary})
	}
	progress("running for %d s", b.seconds)
	n := len(backlogQueries)
	runs := make([]recovery, 2*n)
	err = sideBySide(len(programs)*n, func(i int) (err error) {
		runs[i], err = b.measure(ctx, programs[i/n], i, true)
		return err
	})
	for i := 0; i < n && err == nil; i++ {
		var atOnce recovery
		atOnce, err = b.measure(ctx, program, i, false)
		r.Results = append(r.Results, backlogResult{backlogQueries[i].name, runs[n+i], runs[i], atOnce.Bytes})
	}
	return r, err
}

// measure runs a query in a folder of its own. Runs take the queries in turn.
func (b *backlogBench) measure(ctx context.Context, h *headwater, run int, live bool) (recovery, error) {
	dir, err := h.settings.freshFolder(fmt.Sprint("backlog-", run))
	if err != nil {
		return recovery{}, err
	}
	span := backlogLead + time.Duration(b.seconds)*time.Second
	rate, events := "unlimited", ""
	if live {
		rate, events = fmt.Sprint(b.rate), fmt.Sprintf("events: [{at: %s, cut: edge, for: %ds}]", backlogLead, b.seconds)
	}
	sites := fmt.Sprintf(`sites: [{name: hub, tier: hub}, {name: edge, tier: spoke, sources: {readings: {}}}]
links: [{between: [edge, hub], latency: 30ms, bandwidth: %s}]
%s`, backlogLink, events)
	pipeline := fmt.Sprintf(`CREATE TABLE readings (ts TIMESTAMP(6), device STRING, n BIGINT, WATERMARK FOR ts AS ts) WITH (
  'connector' = 'datagen', 'rows-per-second' = '%s', 'number-of-rows' = '%d', 'fields.device.cardinality' = '%d',
  'fields.n.min' = '0', 'fields.n.max' = '99', 'fields.ts.start' = '2025-01-01 00:00:00', 'fields.ts.step' = '%d us');
CREATE LOCAL VIEW totals AS SELECT device, SUM(n) AS n FROM readings GROUP BY device;
CREATE TABLE results (device STRING, n BIGINT) WITH ('connector' = 'blackhole');
INSERT INTO results %s;`, rate, b.rate*int(span.Seconds()), b.keys, max(1_000_000/b.rate, 1), backlogQueries[run%len(backlogQueries)].text)
	err = errors.Join(os.WriteFile(filepath.Join(dir, "sites.yaml"), []byte(sites), 0o666), os.WriteFile(filepath.Join(dir, "pipeline.sql"), []byte(pipeline), 0o666))
	if err == nil {
		_, _, err = h.runIn(ctx, dir, "--topology", "sites.yaml", "--data-dir", "state", "--report", "report.json")
	}
	if err != nil {
		return recovery{}, err
	}
	got, err := readBill(dir)
	return recovery{got.HubBytes, got.Seconds - span.Seconds()}, err
}
