package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// tolerance is how far two averages may differ, as engines add in different orders.
const tolerance = 1e-9

// answer is the result of the reference query.
type answer map[group]totals

type group struct {
	window int64 // Seconds since the Unix epoch.
	device string
}

func (g group) String() string {
	return g.device + " at " + time.Unix(g.window, 0).UTC().Format(time.DateTime)
}

type totals struct {
	count   int
	avgTemp float64
	maxLoad int
}

// expected works the answer out from the events themselves, sharing no code with any engine.
func (w workload) expected() answer {
	sums := answer{}
	for _, e := range w.events() {
		if e.load > 10 {
			g := group{e.time.Truncate(time.Minute).Unix(), e.deviceName()}
			t := sums[g]
			sums[g] = totals{t.count + 1, t.avgTemp + e.temp(), max(t.maxLoad, e.load)}
		}
	}
	for g, t := range sums {
		t.avgTemp /= float64(t.count)
		sums[g] = t
	}
	return sums
}

// checker ticks off the rows of an answer.
type checker struct{ unseen answer }

// checkFolder fails unless the CSV files in dir hold each row of want once, and no other.
func checkFolder(dir string, want answer) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	c := checker{maps.Clone(want)}
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), ".") {
			continue
		}
		file, err := os.Open(filepath.Join(dir, e.Name()))
		if err != nil {
			return err
		}
		if err := errors.Join(c.read(file), file.Close()); err != nil {
			return fmt.Errorf("%s: %w", file.Name(), err)
		}
	}
	for g := range c.unseen {
		return fmt.Errorf("%s lacks %d of %d rows, such as that of %s", dir, len(c.unseen), len(want), g)
	}
	return nil
}

func (c checker) read(r io.Reader) error {
	records := csv.NewReader(r)
	records.FieldsPerRecord, records.ReuseRecord = 5, true
	for {
		record, err := records.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if record[0] == "window_start" {
			continue
		}
		g, got, err := parseRow(record)
		if err != nil {
			return err
		}
		want, ok := c.unseen[g]
		if !ok {
			return fmt.Errorf("the row of %s is repeated, or should not be there", g)
		}
		near := math.Abs(got.avgTemp-want.avgTemp) <= tolerance*max(math.Abs(want.avgTemp), 1)
		if got.count != want.count || got.maxLoad != want.maxLoad || !near {
			return fmt.Errorf("the row of %s has %+v, not %+v", g, got, want)
		}
		delete(c.unseen, g)
	}
}

func parseRow(record []string) (group, totals, error) {
	window, timeErr := time.Parse(time.DateTime, strings.Replace(strings.TrimSuffix(record[0], "Z"), "T", " ", 1))
	count, countErr := strconv.Atoi(record[2])
	avgTemp, tempErr := strconv.ParseFloat(record[3], 64)
	maxLoad, loadErr := strconv.Atoi(record[4])
	return group{window.Unix(), record[1]}, totals{count, avgTemp, maxLoad}, errors.Join(timeErr, countErr, tempErr, loadErr)
}
