package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"
)

const (
	// wideLink is far more than any spoke needs.
	wideLink = "50Mbit"
	// A source's payload needs 1.08 Mbit/s under auto placement, and 1.8 under central.
	thinLink = "1.5Mbit"
	// thinSources gives no spoke two, so that every link in use is between those needs.
	thinSources = 8
)

type spanEdge struct {
	sources                      []int
	warmUp, seconds, thinSeconds int
	plots                        string
}

func spanEdgeCommand(s *settings) *cobra.Command {
	e := &spanEdge{}
	cmd := s.command("spanedge", "The SpanEdge paper's experiment: WAN bytes and latency, against central placement", e.run)
	flags := cmd.Flags()
	flags.IntSliceVar(&e.sources, "sources", []int{4, 8, 12, 16}, "numbers of sources")
	flags.IntVar(&e.warmUp, "warm-up", 2, "seconds at the start of each run whose latencies are left out")
	flags.IntVar(&e.seconds, "seconds", 10, "length of each run after that")
	flags.IntVar(&e.thinSeconds, "thin-seconds", 20, "length of the runs over thin links")
	flags.StringVar(&e.plots, "plots", "", "folder for the plots (default docs/plots)")
	return cmd
}

// both runs the two placements in turn.
func both(ctx context.Context, program *headwater, sources, seconds int, bandwidth string) (auto, central spanEdgeRun, err error) {
	if auto, err = runSpanEdge(ctx, program, "auto", sources, seconds, bandwidth); err == nil {
		central, err = runSpanEdge(ctx, program, "central", sources, seconds, bandwidth)
	}
	if err == nil && auto.digest != central.digest {
		err = errors.New("the two placements gave different results")
	}
	return auto, central, err
}

func (e *spanEdge) measure(ctx context.Context, program *headwater) (*findings, error) {
	f, length := &findings{}, e.warmUp+e.seconds
	warm := func(timings []timing) delays { return delaysBetween(timings, e.warmUp, length) }
	carried := func(run spanEdgeRun) traffic {
		return traffic{float64(run.wanBytes) / float64(length), 100 * float64(run.wanBytes-run.payloadBytes) / float64(run.payloadBytes)}
	}
	for _, n := range e.sources {
		auto, central, err := both(ctx, program, n, length, wideLink)
		if err != nil {
			return nil, err
		}
		f.bytes = append(f.bytes, bytesResult{n, carried(auto), carried(central)})
		f.local = append(f.local, delayResult{"local", n, warm(auto.local), warm(central.local)})
		f.global = append(f.global, delayResult{"global", n, warm(auto.global), warm(central.global)})
	}
	auto, central, err := both(ctx, program, thinSources, e.thinSeconds, thinLink)
	if err != nil {
		return nil, err
	}
	bySecond := func(timings []timing) (means []float64) {
		for second := range e.thinSeconds {
			means = append(means, delaysBetween(timings, second, second+1).Mean)
		}
		return means
	}
	f.thin = []thinResult{
		{"local", "central", bySecond(central.local)}, {"global", "central", bySecond(central.global)},
		{"global", "auto", bySecond(auto.global)}, {"local", "auto", bySecond(auto.local)},
	}
	return f, nil
}

func (e *spanEdge) check() error {
	if e.warmUp < 0 {
		return errors.New("--warm-up cannot be negative")
	}
	for _, n := range e.sources {
		if n < 2 || n > maxSources {
			return fmt.Errorf("--sources must be from 2 to %d, not %d: there are two types, and a spoke has at most one of each", maxSources, n)
		}
	}
	return positive(e.seconds, e.thinSeconds, len(e.sources))
}

func (e *spanEdge) run(ctx context.Context, s *settings) (*report, error) {
	if err := e.check(); err != nil {
		return nil, err
	}
	if e.plots == "" {
		root, err := moduleRoot(ctx)
		if err != nil {
			return nil, err
		}
		e.plots = filepath.Join(root, "docs", "plots")
	}
	program, err := build(ctx, s, "bench/spanedge")
	if err != nil {
		return nil, err
	}
	f, err := e.measure(ctx, program)
	if err != nil {
		return nil, err
	}
	r := &report{
		Method: fmt.Sprintf("2 hubs and %d spokes in one process; %d tuples of %d random bytes a second from each source. "+
			"Bytes cover runs of %d s, and latencies their last %d s. Both placements gave the same, expected results, tuple for tuple. The plots are in %s.",
			len(spokeDelays), tupleRate, tupleBytes, e.warmUp+e.seconds, e.seconds, e.plots),
		Engines: []string{program.name()},
	}
	r.table, r.Further = f.tables()
	return r, f.plot(e.plots)
}
