package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// strategies are the values of 'wan.strategy'. The first is the baseline, and the last the default.
var strategies = []string{"oblivious", "all-to-one", "coordinated", "auto"}

var wanParts = []string{"mixed", "shared", "apart", "forms", "air", "paced"}

type wanBench struct {
	parts                       []string
	keys, windows, pacedWindows int
	data, plots                 string
}

func wanCommand(s *settings) *cobra.Command {
	b := &wanBench{}
	cmd := s.command("wan", "Coordinated aggregation on the real runtime: priced bytes and staleness, for each strategy", b.run)
	flags := cmd.Flags()
	flags.StringSliceVar(&b.parts, "parts", wanParts, "parts to run")
	flags.IntVar(&b.keys, "keys", 10_000, "keys of the replays; forms and paced have a tenth as many")
	flags.IntVar(&b.windows, "windows", 60, "windows of the replays; forms has a quarter as many")
	flags.IntVar(&b.pacedWindows, "paced-windows", 7, "windows of the runs in real time")
	flags.StringVar(&b.data, "data", "", "folder with air and topologies (default ../shared/data)")
	flags.StringVar(&b.plots, "plots", "", "folder for the plots (default docs/plots)")
	return cmd
}

func (b *wanBench) check(ctx context.Context) error {
	for _, part := range b.parts {
		if !slices.Contains(wanParts, part) {
			return fmt.Errorf("there is no part %q; choose among %s", part, strings.Join(wanParts, ", "))
		}
	}
	if len(b.parts) == 0 || b.keys < 500 || b.windows < 1 || b.pacedWindows <= pacedWarmUp {
		return fmt.Errorf("there must be at least one part, 500 keys, one window, and %d paced windows", pacedWarmUp+1)
	}
	root, err := moduleRoot(ctx)
	if err != nil {
		return err
	}
	if b.plots == "" {
		b.plots = filepath.Join(root, "docs", "plots")
	}
	if b.data == "" {
		b.data = filepath.Join(root, "..", "shared", "data")
	}
	if b.data, err = filepath.Abs(b.data); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(b.data, "air")); err != nil && slices.Contains(b.parts, "air") {
		return fmt.Errorf("%w; name the data with --data, or leave air out of --parts", err)
	}
	return nil
}

func (b *wanBench) run(ctx context.Context, s *settings) (*report, error) {
	if err := b.check(ctx); err != nil {
		return nil, err
	}
	r := &report{Method: fmt.Sprintf("Replays have %d keys and %d windows. Cost is that of all bytes at the proxies, from the first handshake on. "+
		"All strategies gave the same answers. The plots are in %s.", b.keys, b.windows, b.plots)}
	for _, part := range []struct {
		names   []string
		program string
		measure func(context.Context, *headwater) (table, error)
	}{
		{[]string{"mixed", "shared", "apart", "forms"}, "bench/wan", b.replay},
		{[]string{"air"}, "cmd/headwater", b.air},
		{[]string{"paced"}, "bench/wan", b.paced},
	} {
		if !slices.ContainsFunc(part.names, func(name string) bool { return slices.Contains(b.parts, name) }) {
			continue
		}
		program, err := build(ctx, s, part.program)
		if err != nil {
			return nil, err
		}
		t, err := part.measure(ctx, program)
		if err != nil {
			return nil, err
		}
		r.Further, r.Engines = append(r.Further, t), []string{program.name()}
	}
	r.table, r.Further = r.Further[0], r.Further[1:]
	return r, nil
}

// bill is what one run's links carried.
type bill struct {
	Cost        float64 `json:"cost"`
	HubBytes    int64   `json:"hub_bytes"`    // Both ways.
	RegionBytes int64   `json:"region_bytes"` // Between spokes.
	Resent      int64   `json:"partials_resent"`
	Seconds     float64 `json:"seconds"`
	LatencyMs   float64 `json:"latency_ms"` // The report's median.
}

// readBill reads the report of a run whose hub is named hub.
func readBill(dir string) (bill, error) {
	var r struct {
		Cost    float64 `json:"wan_cost"`
		Seconds float64
		Links   []struct {
			From, To string
			Bytes    int64
		}
		Tasks   []struct{ Coordination struct{ Resent int64 } }
		Latency struct{ Global percentiles } `json:"latency_ms"`
	}
	if err := readReport(dir, &r); err != nil {
		return bill{}, err
	}
	b := bill{Cost: r.Cost, Seconds: r.Seconds, LatencyMs: r.Latency.Global.P50}
	for _, link := range r.Links {
		if link.From == "hub" || link.To == "hub" {
			b.HubBytes += link.Bytes
		} else {
			b.RegionBytes += link.Bytes
		}
	}
	for _, task := range r.Tasks {
		b.Resent += task.Coordination.Resent
	}
	return b, nil
}

// bestRatio is the cost of sending each partial to the hub, over the least that is possible: each key
// goes there once, and its other partials to a site that has it.
func bestRatio(partials, keys, dear, cheap float64) float64 {
	return partials * dear / (keys*dear + (partials-keys)*min(cheap, dear))
}

var errStrategiesDiffer = errors.New("two strategies gave different results")
