// Package demo runs the sensors example under both placements at once, and narrates it.
package demo

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/headwater/headwater/examples/sensors"
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/catalog"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/emulate"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/sql"
	"github.com/headwater/headwater/internal/topology"
)

// Outcome compares the two placements.
type Outcome struct {
	Auto    emulate.Report `json:"auto"`
	Central emulate.Report `json:"central"`
	// Counted is how many readings the global results of auto placement account for.
	Counted int64 `json:"readings_counted"`
	// Same says that the two gave the same alerts and global results.
	Same bool `json:"same_results"`
}

// Run tells the story on out as it happens. It fails if a reading is lost or the placements differ.
func Run(ctx context.Context, out io.Writer) (Outcome, error) {
	rejects, err := os.MkdirTemp("", "headwater-demo-")
	if err != nil {
		return Outcome{}, err
	}
	defer os.RemoveAll(rejects)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	story := &narrator{out: out, stop: stop}
	auto, err := prepare(plan.Auto, story, rejects)
	if err != nil {
		return Outcome{}, err
	}
	central, err := prepare(plan.Central, &narrator{out: io.Discard}, rejects)
	if err != nil {
		return Outcome{}, errors.Join(err, auto.Close())
	}

	story.introduce(auto.plan)
	var centralErr error
	var running sync.WaitGroup
	running.Go(func() { centralErr = central.Execute(ctx) })
	err = auto.Execute(ctx)
	running.Wait()
	if err := errors.Join(err, centralErr, auto.Close(), central.Close()); err != nil {
		return Outcome{}, err
	}

	slices.Sort(story.results)
	slices.Sort(central.story.results)
	outcome := Outcome{Auto: auto.Report(), Central: central.Report(), Counted: story.counted, Same: slices.Equal(story.results, central.story.results)}
	if !outcome.Auto.Finished || !outcome.Central.Finished {
		story.print("\nStopped before the end, so there is nothing to compare.\n")
		return outcome, story.err
	}
	if !outcome.Same || outcome.Counted != outcome.Auto.Read {
		return outcome, errors.New("the demo's results are wrong, which is a bug in Headwater; please report it")
	}
	story.compare(outcome)
	return outcome, story.err
}

// trial is the example under one placement.
type trial struct {
	*emulate.Run
	plan  *plan.Plan
	story *narrator
}

func prepare(placement plan.Placement, story *narrator, rejects string) (*trial, error) {
	g, err := sql.Compile(&diag.Source{Name: "pipeline.sql", Text: sensors.Pipeline})
	if err != nil {
		return nil, err
	}
	sites, err := topology.Parse(&diag.Source{Name: "topology.yaml", Text: sensors.Topology})
	if err != nil {
		return nil, err
	}
	p, err := plan.New(g, sites, placement)
	if err != nil {
		return nil, err
	}
	host := catalog.NewHost(nil, io.Discard, os.LookupEnv)
	host.Results = func(batch.Schema, *time.Location, bool) connector.Sink { return rowSink(story.global) }
	host.Connectors = slices.Insert(host.Connectors, 0, connector.Connector{
		Name:    "print",
		NewSink: func(connector.Table, batch.Schema) connector.Sink { return rowSink(story.alert) },
	})
	run, err := emulate.Prepare(p, emulate.Options{Host: host, RejectsDir: rejects, OnLink: story.link})
	return &trial{run, p, story}, err
}

// rowSink hands each row to a function.
type rowSink func([]batch.Value)

func (s rowSink) Write(b *batch.Batch) error {
	for row := range b.Len {
		s(b.Row(row))
	}
	return nil
}

func (rowSink) Open([]byte) error           { return nil }
func (rowSink) Flush() error                { return nil }
func (rowSink) Checkpoint() ([]byte, error) { return []byte{}, nil }
func (rowSink) Sync() error                 { return nil }
func (rowSink) Close() error                { return nil }
