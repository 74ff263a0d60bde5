// Command wan is the job that `bench wan` measures: takings by item, over edges that share items.
//
// Arguments after -- are the flags of run, whose sites must be edge-0, edge-1 and so on. It checks its
// results, and prints what it has found as JSON.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/headwater/headwater"
)

type experiment struct {
	*workload
	paced bool
	began func() time.Time

	mu              sync.Mutex
	closed, written []time.Time // For each window: when the last edge passed it, and its last result came.
	owed            uint64      // The weight of all sales, less that of the results.
	digest          uint64      // Of the results, in any order.
}

// play gives an edge's sales to emit. If paced, a window closes when it is due to, so an edge that
// is held up adds to the staleness.
func (e *experiment) play(edge int, emit func(Sale) error) error {
	var weight uint64
	var open int
	var clock time.Duration
	wait := func(until time.Duration) {
		if e.paced && until > clock {
			time.Sleep(until - time.Since(e.began()))
			clock = time.Since(e.began())
		}
	}
	pass := func() {
		wait(time.Duration(open+1) * e.window)
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.closed[open] = time.Now(); e.paced {
			e.closed[open] = e.began().Add(time.Duration(open+1) * e.window)
		}
		e.owed, weight, open = e.owed+weight, 0, open+1
	}
	start := epoch.UnixMicro()
	for a := range e.arrivals(edge) {
		for open < a.window {
			pass()
		}
		wait(a.at)
		weight += weigh(a.window, a.key, 1, a.cents)
		if err := emit(Sale{time.UnixMicro(start + a.at.Microseconds()), e.items[a.key], a.cents}); err != nil {
			return err
		}
	}
	for open < e.windows {
		pass()
	}
	return nil
}

func (e *experiment) writeFiles() error {
	for edge := range e.edges {
		file, err := os.Create(fmt.Sprintf("edge-%d.csv", edge))
		if err != nil {
			return err
		}
		out := bufio.NewWriter(file)
		fmt.Fprintln(out, "ts,item,cents")
		err = e.play(edge, func(s Sale) error {
			_, err := fmt.Fprintf(out, "%s,%s,%d\n", s.Time.UTC().Format(time.RFC3339Nano), s.Item, s.Cents)
			return err
		})
		if err := errors.Join(err, out.Flush(), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (e *experiment) openSource(_ context.Context, t headwater.TableInfo[struct{}]) (headwater.Source[bool, Sale], error) {
	edge, err := strconv.Atoi(strings.TrimPrefix(t.Site, "edge-"))
	if err != nil || edge < 0 || edge >= len(e.edges) {
		return headwater.Source[bool, Sale]{}, fmt.Errorf("the site %s is none of the %d edges", t.Site, len(e.edges))
	}
	return headwater.Source[bool, Sale]{Live: e.paced, Read: func(_ context.Context, _ string, _ bool, emit func(Sale, bool) error) error {
		return e.play(edge, func(s Sale) error { return emit(s, false) })
	}}, nil
}

func (e *experiment) write(_ context.Context, rows []Takings) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	for _, row := range rows {
		key, err := strconv.ParseUint(strings.TrimPrefix(row.Item, "item-"), 10, 32)
		if err != nil {
			return err
		}
		window := int(row.WindowStart.Sub(epoch) / e.window)
		e.owed -= weigh(window, uint32(key), row.Sales, row.Cents)
		e.digest += weigh(window, uint32(key), 1, row.Dearest)
		e.written[window] = now
	}
	return nil
}

func (e *experiment) run(form string, settings, flags []string) error {
	p := headwater.New()
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		p.Set(key, value)
	}
	headwater.RegisterSource(p, "generator", e.openSource)
	headwater.RegisterSink(p, "checker", func(context.Context, headwater.TableInfo[struct{}]) (headwater.Sink[Takings], error) {
		return headwater.Sink[Takings]{Write: e.write}, nil
	})
	takings, err := e.takings(p, form)
	if err != nil {
		return err
	}
	takings.To("takings", headwater.With{"connector": "checker"})
	if err := p.Run(context.Background(), flags...); err != nil {
		return err
	}
	if e.owed != 0 {
		return errors.New("wrong answer: the results' counts and sums are not those of the sales")
	}
	var staleness []float64
	for i, written := range e.written {
		staleness = append(staleness, written.Sub(e.closed[i]).Seconds()*1000)
	}
	partials, keys := e.updates()
	return json.NewEncoder(os.Stdout).Encode(map[string]any{"digest": e.digest, "partials": partials, "keys": keys, "staleness_ms": staleness})
}

func main() {
	edges, keys := flag.Int("edges", 6, "edges"), flag.Int("keys", 1000, "keys, over all edges")
	least, most := flag.Int("least", 1, "fewest edges that have a key"), flag.Int("most", 6, "most edges that have a key")
	windows, window := flag.Int("windows", 60, "windows"), flag.Duration("window", time.Hour, "length of each")
	rate := flag.Int("rate", 100, "most rows of a key that an edge expects in a window")
	paced := flag.Bool("paced", false, "let event time pass as the clock does")
	form := flag.String("form", "sql", "sql, over the generator; files, for the same over CSV; or go")
	var settings []string
	flag.Func("set", "a setting, as key=value", func(s string) error {
		settings = append(settings, s)
		return nil
	})
	flag.Parse()
	e := &experiment{
		workload: newWorkload(*edges, *keys, *least, *most, *rate, *windows, *window), paced: *paced, began: sync.OnceValue(time.Now),
		closed: make([]time.Time, *windows), written: make([]time.Time, *windows),
	}
	if err := e.run(*form, settings, flag.Args()); err != nil {
		log.Fatal(err)
	}
}
