// Command reference is the reference query as a Go program, for `bench go-api` to measure.
package main

import (
	"context"
	"flag"
	"log"
	"time"

	"github.com/headwater/headwater"
)

// Event has the fields that the query needs.
type Event struct {
	Time   time.Time `headwater:"ts"`
	Device string
	Temp   float64
	Load   int
}

// WholeEvent has all the fields of the input.
type WholeEvent struct {
	Event
	Kind, Note string
}

// Result is one device's minute.
type Result struct {
	WindowStart time.Time
	Device      string
	Events      int
	AvgTemp     float64
	MaxLoad     int
}

type totals struct {
	events, maxLoad int
	sumTemp         float64
}

func (t *totals) Add(e Event) {
	t.events++
	t.sumTemp += e.Temp
	t.maxLoad = max(t.maxLoad, e.Load)
}

func (t *totals) Merge(other *totals) {
	t.events += other.events
	t.sumTemp += other.sumTemp
	t.maxLoad = max(t.maxLoad, other.maxLoad)
}

func result(device string, minute headwater.Span, t *totals) Result {
	return Result{minute.Start, device, t.events, t.sumTemp / float64(t.events), t.maxLoad}
}

func query(p *headwater.Pipeline, input headwater.With) headwater.Stream[Result] {
	events := headwater.From[Event](p, "events", input, headwater.EventTime("ts", time.Second))
	busy := events.Filter(func(e Event) bool { return e.Load > 10 })
	devices := headwater.KeyBy(busy, func(e Event) string { return e.Device })
	return headwater.Aggregate(devices, headwater.Tumbling(time.Minute), result)
}

type wholeTotals struct{ totals }

func (t *wholeTotals) Add(e WholeEvent)         { t.totals.Add(e.Event) }
func (t *wholeTotals) Merge(other *wholeTotals) { t.totals.Merge(&other.totals) }

func wholeQuery(p *headwater.Pipeline, input headwater.With) headwater.Stream[Result] {
	events := headwater.From[WholeEvent](p, "events", input, headwater.EventTime("ts", time.Second))
	busy := events.Filter(func(e WholeEvent) bool { return e.Load > 10 })
	devices := headwater.KeyBy(busy, func(e WholeEvent) string { return e.Device })
	return headwater.Aggregate(devices, headwater.Tumbling(time.Minute), func(device string, minute headwater.Span, t *wholeTotals) Result {
		return result(device, minute, &t.totals)
	})
}

func main() {
	input := flag.String("input", "", "folder of events")
	format := flag.String("format", "json", "their format")
	answer := flag.String("answer", "", "folder for the results, which are otherwise discarded")
	whole := flag.Bool("all-fields", false, "read all six fields into each row")
	flag.Parse()

	declare, sink := query, headwater.With{"connector": "blackhole"}
	if *whole {
		declare = wholeQuery
	}
	if *answer != "" {
		sink = headwater.With{"connector": "filesystem", "format": "csv", "path": *answer}
	}
	p := headwater.New()
	declare(p, headwater.With{"connector": "filesystem", "format": *format, "path": *input}).To("results", sink)
	if err := p.Run(context.Background(), flag.Args()...); err != nil {
		log.Fatal(err)
	}
}
