package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/headwater/headwater/internal/human"
	"github.com/headwater/headwater/internal/pause"
	"github.com/headwater/headwater/internal/topology"
)

const (
	probeBytes   = 200
	probeSpacing = 130 * time.Millisecond
)

type budgets struct{ seconds int }

func budgetsCommand(s *settings) *cobra.Command {
	b := &budgets{}
	cmd := s.command("budgets", "How closely a link keeps to its cap and its budget, and how long what is urgent waits behind a backlog", b.run)
	cmd.Flags().IntVar(&b.seconds, "seconds", 20, "length of each measurement")
	return cmd
}

// limitResult is in bits a second for a cap, and in bytes for a budget.
type limitResult struct {
	Setting string  `json:"setting"`
	Limit   int64   `json:"limit"`
	Carried float64 `json:"carried"`

	format func(int64) string
}

func (r limitResult) cells() []string {
	return []string{r.Setting, r.format(r.Limit), r.format(int64(r.Carried)), fmt.Sprintf("%.1f%%", 100*r.Carried/float64(r.Limit))}
}

// waitResult has the median and the longest of each wait, in milliseconds.
type waitResult struct {
	Link   string     `json:"link"`
	Idle   [2]float64 `json:"idle_ask_ms"`
	Ask    [2]float64 `json:"ask_ms"`
	High   [2]float64 `json:"high_frame_ms"`
	Normal [2]float64 `json:"normal_frame_ms"`
}

func (r waitResult) cells() []string {
	cells := []string{r.Link}
	for _, ms := range [][2]float64{r.Idle, r.Ask, r.High, r.Normal} {
		cells = append(cells, fmt.Sprintf("%s (%s)", human.Millis(ms[0]), human.Millis(ms[1])))
	}
	return cells
}

func (b *budgets) run(ctx context.Context, _ *settings) (*report, error) {
	if err := positive(b.seconds); err != nil {
		return nil, err
	}
	r := &report{
		Method: fmt.Sprintf("Real outboxes, links and brokers, with a proxy of 20 ms each way and an endless backlog of normal priority; %d s each. "+
			"The proxy counts both directions. An ask is a round trip, and a frame of %d bytes goes from another pipeline's outbox to its inbox. "+
			"Waits are the median, and the longest.", b.seconds, probeBytes),
		Engines: []string{"this checkout"},
		table:   table{labels: 1, header: []string{"Setting", "Limit", "At the proxy", "Share"}},
	}
	limits := []topology.Allowance{{RateCap: 64e3}, {RateCap: 1e6}, {RateCap: 20e6}, {DailyBudget: 1e6}, {DailyBudget: 50e6}}
	links := []topology.Link{
		{BitsPerSecond: 10e3}, {BitsPerSecond: 64e3}, {BitsPerSecond: 2e6}, {BitsPerSecond: 100e6, Allowance: topology.Allowance{RateCap: 64e3}},
	}
	waits := table{labels: 1, header: []string{"Link", "Ask, idle", "Ask", "Frame, high", "Frame, normal"}}
	r.Results, waits.Results = make([]result, len(limits)), make([]result, len(links))
	progress("caps and budgets, and then waits")
	err := errors.Join(
		sideBySide(len(limits), func(i int) (err error) {
			r.Results[i], err = b.limit(ctx, limits[i])
			return err
		}),
		sideBySide(len(links), func(i int) (err error) {
			waits.Results[i], err = b.wait(ctx, links[i])
			return err
		}))
	r.Further = []table{waits}
	return r, err
}

// sideBySide takes n measurements at once. It is for those that mostly wait.
func sideBySide(n int, measure func(i int) error) error {
	errs := make([]error, n)
	var running sync.WaitGroup
	for i := range n {
		running.Go(func() { errs[i] = measure(i) })
	}
	running.Wait()
	return errors.Join(errs...)
}

func (b *budgets) span() time.Duration { return time.Duration(b.seconds) * time.Second }

func (b *budgets) limit(ctx context.Context, a topology.Allowance) (limitResult, error) {
	line, err := openLine(ctx, topology.Link{BitsPerSecond: 100e6, Allowance: a})
	if err != nil {
		return limitResult{}, err
	}
	defer line.close()
	began, before := time.Now(), line.carried()
	backlog := line.flood()
	if a.RateCap > 0 {
		pause.For(ctx, b.span())
		return limitResult{"rate-cap", a.RateCap, 8 * (line.carried() - before) / time.Since(began).Seconds(), human.Rate}, context.Cause(line.ctx)
	}
	for !backlog.Gauge().Down && pause.For(line.ctx, probeSpacing) { //nolint:revive // It only waits.
	}
	pause.For(ctx, time.Second) // For what is on its way.
	return limitResult{"daily-budget", a.DailyBudget, line.carried(), human.Bytes}, context.Cause(line.ctx)
}

func (b *budgets) wait(ctx context.Context, l topology.Link) (r waitResult, err error) {
	if r.Link = human.Rate(l.BitsPerSecond); l.Allowance.RateCap > 0 {
		r.Link += ", capped at " + human.Rate(l.Allowance.RateCap)
	}
	line, err := openLine(ctx, l)
	if err != nil {
		return r, err
	}
	defer line.close()
	sample := func(span time.Duration, probe func() error) [2]float64 {
		var ms []float64
		for began := time.Now(); len(ms) == 0 || time.Since(began) < span && pause.For(line.ctx, probeSpacing); {
			sent := time.Now()
			if err := probe(); err != nil {
				line.fail(err)
			}
			ms = append(ms, time.Since(sent).Seconds()*1000)
		}
		slices.Sort(ms)
		return [2]float64{ms[len(ms)/2], ms[len(ms)-1]}
	}
	r.Idle = sample(b.span()/10, line.ask)
	line.flood()
	pause.For(ctx, b.span()/4)
	r.Ask = sample(b.span(), line.ask)
	r.High = sample(b.span(), line.channels[1].carry(line.ctx))
	r.Normal = sample(b.span(), line.channels[2].carry(line.ctx))
	return r, context.Cause(line.ctx)
}
