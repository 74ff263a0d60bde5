package main

import (
	"compress/gzip"
	"encoding/csv"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

// syntheticArrivals has six sites and hourly panes. Equal shares of the keys are at one to six sites, with
// Poisson arrivals at peak rates of 1 to 100, of which a shape gives the part that arrives at an hour.
func syntheticArrivals(keys, days int) (all []arrivals) {
	const sites = 6
	for _, w := range []struct {
		name  string
		shape func(hour, phase float64) float64
	}{
		{"Steady", func(float64, float64) float64 { return 1 }},
		// A key rises and falls over 61 hours, and is gone for as long.
		{"Trending", func(hour, phase float64) float64 { return max(1-math.Abs(4*math.Mod(hour/122+phase, 1)-2), 0) }},
		// A key is awake for half of each day.
		{"Daily", func(hour, phase float64) float64 { return max(math.Sin(2*math.Pi*(hour/24+phase)), 0) }},
	} {
		random := rand.New(rand.NewPCG(1, 2))
		a := arrivals{name: w.name, pane: time.Hour, counts: noArrivals(24*days, sites, keys)}
		for key := range keys {
			phase := random.Float64()
			for _, site := range random.Perm(sites)[:key%sites+1] {
				peak := 1 + 99*random.Float64()
				for hour, counts := range a.counts {
					for left := peak*w.shape(float64(hour), phase) - random.ExpFloat64(); left > 0; left -= random.ExpFloat64() {
						counts[site][key]++
					}
				}
			}
		}
		all = append(all, a)
	}
	return all
}

func noArrivals(panes, sites, keys int) [][][]float32 {
	counts := make([][][]float32, panes)
	for pane := range counts {
		for range sites {
			counts[pane] = append(counts[pane], make([]float32, keys))
		}
	}
	return counts
}

// airArrivals counts the hourly readings of one region's stations by the wind's direction, in panes of six hours.
func airArrivals(data string) (arrivals, error) {
	const hours, wind, directions = 6, 15, 17 // One stands for none.
	a, keys := arrivals{name: "Air", pane: hours * time.Hour}, map[string]int{}
	stations := airRegions[len(airRegions)-1].stations
	for site, station := range stations {
		path := filepath.Join(data, "air", station+".csv.gz")
		rows, err := readZippedCSV(path)
		if err != nil {
			return a, err
		}
		if len(rows) <= 48 || len(rows[0]) <= wind {
			return a, fmt.Errorf("%s does not hold two days of readings", path)
		}
		if site == 0 {
			a.counts = noArrivals((len(rows)-1)/hours, len(stations), directions)
		}
		for hour, row := range rows[1:min(len(rows), 1+hours*len(a.counts))] {
			if _, ok := keys[row[wind]]; !ok {
				keys[row[wind]] = len(keys) % directions
			}
			a.counts[hour/hours][site][keys[row[wind]]]++
		}
	}
	return a, nil
}

func readZippedCSV(path string) ([][]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return csv.NewReader(text).ReadAll()
}
