package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
)

// report is a benchmark's result, as JSON shows it and as a table.
type report struct {
	Benchmark string   `json:"benchmark"`
	Method    string   `json:"method"`
	Hardware  string   `json:"hardware"`
	Engines   []string `json:"engines"`
	table
	Further []table `json:"further,omitempty"`
}

type table struct {
	Results []result `json:"results"`

	header []string
	labels int // How many columns at the left hold words.
}

// result is a row of the table.
type result interface{ cells() []string }

func (r *report) print(w io.Writer, asJSON bool) error {
	if asJSON {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(r)
	}
	var out strings.Builder
	line := func(cells []string) { fmt.Fprintf(&out, "| %s |\n", strings.Join(cells, " | ")) }
	for _, t := range append([]table{r.table}, r.Further...) {
		line(t.header)
		out.WriteString(strings.Repeat("|---", t.labels) + strings.Repeat("|--:", len(t.header)-t.labels) + "|\n")
		for _, row := range t.Results {
			line(row.cells())
		}
		out.WriteString("\n")
	}
	fmt.Fprintf(&out, "%s\n\nHardware: %s.\nEngines: %s.\n", r.Method, r.Hardware, strings.Join(r.Engines, ", "))
	_, err := io.WriteString(w, out.String())
	return err
}

// figure formats a measurement, or a dash for zero, which stands for one that was not taken.
func figure(format string, value float64) string {
	if value == 0 {
		return "–"
	}
	return fmt.Sprintf(format, value)
}

// judged formats a measurement that has a target.
func judged(format string, value float64, met bool) string {
	if !met {
		format += " (missed)"
	}
	return fmt.Sprintf(format, value)
}

func describeHardware(cores int) string {
	parts := []string{fmt.Sprintf("%d of %d cores", min(cores, runtime.NumCPU()), runtime.NumCPU())}
	if model := procValue("/proc/cpuinfo", "model name"); model != "" {
		parts[0] += " of " + model
	}
	if kb, err := strconv.ParseFloat(strings.TrimSuffix(procValue("/proc/meminfo", "MemTotal"), " kB"), 64); err == nil {
		parts = append(parts, fmt.Sprintf("%.0f GiB of memory", kb/(1<<20)))
	}
	return strings.Join(append(parts, runtime.GOOS+"/"+runtime.GOARCH, runtime.Version()), ", ")
}

// procValue returns the first "key: value" of one of Linux's status files, or "".
func procValue(path, key string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if name, value, ok := strings.Cut(line, ":"); ok && strings.TrimSpace(name) == key {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
