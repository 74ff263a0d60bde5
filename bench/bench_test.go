package main

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type parsedEvent struct {
	TS, Device, Kind, Note string
	Temp                   float64
	Load                   int
}

func parseFile(t *testing.T, path, format string) (events []parsedEvent) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	if format == "json" {
		for line := range bytes.Lines(text) {
			var e parsedEvent
			require.NoError(t, json.Unmarshal(line, &e))
			events = append(events, e)
		}
		return events
	}
	records, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	require.NoError(t, err)
	require.Equal(t, []string{"ts", "device", "kind", "temp", "load", "note"}, records[0])
	for _, r := range records[1:] {
		temp, err := strconv.ParseFloat(r[3], 64)
		require.NoError(t, err)
		load, err := strconv.Atoi(r[4])
		require.NoError(t, err)
		events = append(events, parsedEvent{r[0], r[1], r[2], r[5], temp, load})
	}
	return events
}

func TestEveryVariantSpellsItsEvents(t *testing.T) {
	for _, v := range allVariants() {
		t.Run(v.name, func(t *testing.T) {
			w := workload{variant: v, rows: logRows + 100}
			dir, err := w.input(t.TempDir())
			require.NoError(t, err)
			var files [][]parsedEvent
			for i := range w.fileCount() {
				files = append(files, parseFile(t, w.path(dir, i), w.format))
			}
			for row, e := range w.events() {
				want := parsedEvent{e.time.Format(time.DateTime + ".000"), fmt.Sprintf("device-%05d", e.device), e.kind, e.note, e.temp(), e.load}
				if v.spelling == escaped {
					want.Note = `"` + e.note + "\"\n°C\\"
				}
				file := &files[w.fileOf(row)]
				require.Equal(t, want, (*file)[0])
				*file = (*file)[1:]
			}
			require.Empty(t, slices.Concat(files...))
		})
	}
}

func TestWorkloadIsPinned(t *testing.T) {
	sum := crc32.NewIEEE()
	for _, v := range allVariants() {
		require.NoError(t, workload{variant: v, rows: 1000}.write(slices.Repeat([]io.Writer{sum}, 2)))
	}
	require.Equal(t, "1 de9b9135", fmt.Sprintf("%d %08x", workloadVersion, sum.Sum32()), "new bytes need a new workloadVersion")

	var text bytes.Buffer
	require.NoError(t, workload{variant: allVariants()[0], rows: 10_000}.write([]io.Writer{&text}))
	require.InDelta(t, 123, float64(text.Len())/10_000, 1)
}

func TestCheckFolder(t *testing.T) {
	minute := time.Date(2026, 1, 1, 0, 1, 0, 0, time.UTC).Unix()
	want := answer{{minute, "a"}: {2, 20.5, 57}, {minute, "b"}: {1, -3, 11}}
	const a, b = "2026-01-01T00:01:00Z,a,2,20.5,57\n", "\"2026-01-01 00:01:00.000\",b,1,-3.0000000000001,11\n"
	for name, c := range map[string]struct{ text, problem string }{
		"equal":         {"window_start,device,events,avg_temp,max_load\n" + b + a, ""},
		"missing":       {a, "lacks 1 of 2 rows, such as that of b at 2026-01-01 00:01:00"},
		"repeated":      {a + b + a, "repeated"},
		"wrong window":  {b + strings.Replace(a, "00:01", "00:02", 1), "should not be there"},
		"wrong count":   {b + strings.Replace(a, ",2,", ",3,", 1), "count:3"},
		"wrong average": {b + strings.Replace(a, "20.5", "20.50001", 1), "avgTemp:20.50001"},
		"no average":    {b + strings.Replace(a, "20.5", "NaN", 1), "avgTemp:NaN"},
		"wrong maximum": {b + strings.Replace(a, "57", "56", 1), "maxLoad:56"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.WriteFile(filepath.Join(dir, "part"), []byte(c.text), 0o666))
			if err := checkFolder(dir, want); c.problem == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.problem)
			}
		})
	}
}

func TestSummaryTakesMedians(t *testing.T) {
	require.Equal(t, summary{Seconds: 2, BestSeconds: 1, WorstSeconds: 9, PeakMB: 20}, summarize([]sample{{9, 10}, {1, 20}, {2, 90}}))
	require.Equal(t, 2.5, median([]float64{4, 1, 2, 3}))
}
