package demo

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/emulate"
	"github.com/headwater/headwater/internal/human"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/topology"
)

// narrator prints what happens in one run, and keeps its results.
type narrator struct {
	out  io.Writer
	stop func() // Called if out fails.

	mu      sync.Mutex
	err     error
	began   time.Time
	cut     string // The site that is cut off, if one is.
	results []string
	counted int64
}

func (n *narrator) print(format string, args ...any) {
	if n.err != nil {
		return
	}
	if _, n.err = fmt.Fprintf(n.out, format, args...); n.err != nil {
		n.stop()
	}
}

func (n *narrator) event(kind, text string) {
	n.print("  %4.1f s  %-6s  %s\n", time.Since(n.began).Seconds(), kind, text)
}

func (n *narrator) introduce(p *plan.Plan) {
	tiers := map[topology.Tier]int64{}
	for _, site := range p.Topology.Sites {
		tiers[site.Tier]++
	}
	n.print("One SQL pipeline on %s and %s. Each site has its own broker; the links are TCP, with delay.\n\n",
		human.Plural(tiers[topology.Hub], "hub"), human.Plural(tiers[topology.Spoke], "spoke"))
	n.print("WHERE EACH TASK RUNS\n\n%s\nLIVE\n\n", indent(p.Explain().String()))
	n.began = time.Now()
}

func indent(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if line != "\n" {
			out.WriteString("  ")
		}
		out.WriteString(line)
	}
	return out.String()
}

// alert takes a row of the alerts table: site, ts, machine, temp.
func (n *narrator) alert(row []batch.Value) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.results = append(n.results, fmt.Sprint(row))
	text := fmt.Sprintf("%s: the %s is shaking at %.1f °C", row[0].Text, row[2].Text, row[3].Float)
	if row[0].Text == n.cut {
		text += "  (raised while cut off)"
	}
	n.event("alert", text)
}

// global takes a row of the SELECT: window_end, readings, mean, spread.
func (n *narrator) global(row []batch.Value) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.results = append(n.results, fmt.Sprint(row))
	n.counted += row[1].Int
	n.event("GLOBAL", fmt.Sprintf("the second to %s: %s, mean %.2f °C, spread %.2f",
		time.UnixMicro(row[0].Int).UTC().Format(time.TimeOnly), human.Plural(row[1].Int, "reading"), row[2].Float, row[3].Float))
}

func (n *narrator) link(e topology.Event, cut bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if cut {
		n.cut = e.Cut
		n.event("CUT", e.Cut+" is cut off: global results wait for it, and its alerts go on")
	} else {
		n.cut = ""
		n.event("HEALED", e.Cut+" is back, and sends what its outbox kept")
	}
}

func (n *narrator) compare(o Outcome) {
	n.print("\n  Nothing was lost: the global results count %s of %s.\n", human.Count(o.Counted), human.Plural(o.Auto.Read, "reading"))
	n.print("\nBESIDE CENTRAL PLACEMENT (same data, same cut, same results)\n\n")
	const layout = "  %-28s %12s %12s\n"
	n.print(layout, "", "Headwater", "central")
	for _, line := range []struct {
		name  string
		value func(emulate.Report) string
	}{
		{"WAN bytes", func(r emulate.Report) string { return human.Bytes(r.WANBytes) }},
		{"WAN cost", func(r emulate.Report) string { return "$" + human.Number(r.WANCost) }},
		{"local latency, median", func(r emulate.Report) string { return human.Millis(r.Latency.Local.P50) }},
		{"local latency, p99", func(r emulate.Report) string { return human.Millis(r.Latency.Local.P99) }},
		{"global latency, median", func(r emulate.Report) string { return human.Millis(r.Latency.Global.P50) }},
		{"global latency, p99", func(r emulate.Report) string { return human.Millis(r.Latency.Global.P99) }},
	} {
		n.print(layout, line.name, line.value(o.Auto), line.value(o.Central))
	}
	n.print("\nThe latencies include the cut. To change the pipeline and run it yourself, from a checkout:\n")
	n.print("  go run ./cmd/headwater run examples/sensors/pipeline.sql --topology examples/sensors/topology.yaml\n")
}
