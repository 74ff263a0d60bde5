package main

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// airRegions puts the stations, as they lie around Beijing, in regions of AWS whose prices to others
// are the lowest, middling and nearly the highest.
var airRegions = []struct {
	name     string
	stations []string
}{
	{"eu-central-1", []string{"Changping", "Dingling", "Huairou", "Shunyi"}},
	{"ap-northeast-1", []string{"Gucheng", "Wanliu", "Guanyuan", "Wanshouxigong"}},
	{"sa-east-1", []string{"Aotizhongxin", "Dongsi", "Nongzhanguan", "Tiantan"}},
}

// airHub is where the hub is, or is near.
const airHub = "us-east-1"

// tariff is a placement of the hub. The price list has nothing within a region: between zones AWS
// charges 0.01 at each end, and 0.01 is the least in the list.
type tariff struct {
	name, destination string
	local             float64
}

var tariffs = []tariff{{"In AWS", airHub, 0.02}, {"Outside", "internet", 0.02}, {"Outside, 0.01 in a region", "internet", 0.01}}

type airQuery struct{ name, key, window string }

// airBand is the level of China's index of air quality for PM2.5.
const airBand = "CASE WHEN pm <= 35 THEN 1 WHEN pm <= 75 THEN 2 WHEN pm <= 115 THEN 3 WHEN pm <= 150 THEN 4 WHEN pm <= 250 THEN 5 WHEN pm > 250 THEN 6 END"

var airQueries = []airQuery{
	{"wind, daily", "wd", "DAY"}, {"wind, hourly", "wd", "HOUR"}, {"band, daily", airBand, "DAY"}, {"band, hourly", airBand, "HOUR"},
	{"station, daily", "station", "DAY"},
}

// sql returns a pipeline that selects some columns for each window and key, and perhaps for more.
func (q airQuery) sql(strategy, columns, more string) string {
	return fmt.Sprintf(`SET 'wan.strategy' = '%s';
CREATE TABLE air (year INT, month INT, day INT, hour INT, `+"`PM2.5` DOUBLE, pm AS `PM2.5`"+`, wd STRING, station STRING,
  ts AS MAKE_TIMESTAMP(year, month, day, hour, 0, 0), WATERMARK FOR ts AS ts - INTERVAL '1' HOUR
) WITH ('connector' = 'filesystem', 'format' = 'csv', 'csv.null-literal' = 'NA');
CREATE VIEW readings AS SELECT ts, %s AS k, pm, REGION() AS region, SITE() AS site FROM air;
SELECT window_start, k, %s FROM TUMBLE(readings, ts, INTERVAL '1' %s) GROUP BY window_start, window_end, k%s;
`, strategy, q.key, columns, q.window, more)
}

// lookUp returns a column's number in the row of a CSV file that starts with two values.
func lookUp(path, from, to string, column int) (float64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	for _, row := range rows {
		if len(row) > column && row[0] == from && row[1] == to {
			return strconv.ParseFloat(row[column], 64)
		}
	}
	return 0, fmt.Errorf("%s has no row from %s to %s", path, from, to)
}

// topology also returns each region's price to the hub.
func (t tariff) topology(data string) (string, map[string]float64, error) {
	sites, links, prices := "sites:\n  - {name: hub, tier: hub}\n", "links:\n", map[string]float64{}
	for _, region := range airRegions {
		price, err := lookUp(filepath.Join(data, "topologies", "aws-transfer-prices.csv"), region.name, t.destination, 2)
		if err != nil {
			return "", nil, err
		}
		roundTrip, err := lookUp(filepath.Join(data, "topologies", "cloud-rtt.csv"), "aws:"+region.name, "aws:"+airHub, 3)
		if err != nil {
			return "", nil, err
		}
		prices[region.name] = price
		for _, station := range region.stations {
			sites += fmt.Sprintf("  - {name: %s, tier: spoke, region: %s, sources: {air: {path: %q}}}\n", station, region.name, filepath.Join(data, "air", station+".csv.gz"))
			links += fmt.Sprintf("  - {between: [%s, hub], latency: %.0fms, cost: %g}\n", station, roundTrip/2, price)
		}
	}
	return sites + links + fmt.Sprintf("defaults:\n  in-region: {cost: %g}\n", t.local), prices, nil
}

// airRow is a result of either pipeline.
type airRow struct {
	airGroup
	Mean float64
}

// airGroup is all of a result that must be exactly the same.
type airGroup struct {
	Start  string `json:"window_start"`
	K      any
	Region string
	N      int
	Peak   float64
}

// runAir returns the mean of each group, which is one of an answer's rows.
func runAir(ctx context.Context, program *headwater, topology, pipeline string) (map[airGroup]float64, bill, error) {
	dir, err := program.project(map[string]string{"topology.yaml": topology, "pipeline.sql": pipeline})
	if err != nil {
		return nil, bill{}, err
	}
	_, out, err := program.runIn(ctx, dir, "--topology", "topology.yaml", "--report", "report.json")
	if err != nil {
		return nil, bill{}, err
	}
	means := map[airGroup]float64{}
	for line := range strings.Lines(out) {
		var row airRow
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			return nil, bill{}, fmt.Errorf("cannot read the result %q: %w", line, err)
		}
		if _, ok := means[row.airGroup]; ok {
			return nil, bill{}, fmt.Errorf("the result %q is repeated", line)
		}
		means[row.airGroup] = row.Mean
	}
	b, err := readBill(dir)
	return means, b, err
}

// bestAir is bestRatio over the regions, given the number of sites that have each key in each.
func bestAir(groups map[airGroup]float64, prices map[string]float64, local float64) float64 {
	var oblivious, least float64
	for g := range groups {
		cost := float64(g.N) * prices[g.Region]
		oblivious, least = oblivious+cost, least+cost/bestRatio(float64(g.N), 1, prices[g.Region], local)
	}
	return oblivious / least
}

type airResult struct {
	Query string  `json:"query"`
	Hub   string  `json:"hub"`
	Best  float64 `json:"times_cheaper_at_best"`
	Bills []bill  `json:"bills"` // As strategies.
}

func (r airResult) savings() []float64 {
	return each(r.Bills, func(b bill) float64 { return r.Bills[0].Cost / b.Cost })
}

func (r airResult) cells() []string {
	first, last := r.Bills[0], r.Bills[len(r.Bills)-1]
	cells := []string{r.Query, r.Hub, kilobytes(first.HubBytes), figure("%.1f", first.Cost*1e6)}
	for _, saving := range append(r.savings()[1:], r.Best) {
		cells = append(cells, figure("%.2f", saving))
	}
	return append(cells, figure("%.0f ms", first.LatencyMs), figure("%.0f ms", last.LatencyMs))
}

func (b *wanBench) air(ctx context.Context, program *headwater) (table, error) {
	t := table{labels: 2, header: []string{
		"Key and window", "Hub", "`oblivious`, kB", "Cost, µ$", "Times cheaper: `all-to-one`", "`coordinated`", "`auto`", "At best", "Latency, `oblivious`", "`auto`",
	}}
	plot := savingsChart("Air stations, with the hub outside AWS")
	near := func(a, b float64) bool { return math.Abs(a-b) <= tolerance*max(math.Abs(a), 1) }
	for _, q := range airQueries {
		var sharers, want map[airGroup]float64
		for i, tariff := range tariffs {
			progress("air stations by %s; hub: %s", q.name, tariff.name)
			topology, prices, err := tariff.topology(b.data)
			if err == nil && i == 0 {
				sharers, _, err = runAir(ctx, program, topology, q.sql(strategies[0], "region, COUNT(DISTINCT site) AS n", ", region"))
			}
			if err != nil {
				return t, err
			}
			r := airResult{Query: q.name, Hub: tariff.name, Best: bestAir(sharers, prices, tariff.local)}
			for _, strategy := range strategies {
				got, paid, err := runAir(ctx, program, topology, q.sql(strategy, "COUNT(*) AS n, AVG(pm) AS mean, MAX(pm) AS peak", ""))
				if err != nil {
					return t, err
				}
				if want == nil {
					want = got
				}
				if !maps.EqualFunc(want, got, near) {
					return t, fmt.Errorf("%s, %s: %w", q.name, strategy, errStrategiesDiffer)
				}
				r.Bills = append(r.Bills, paid)
			}
			if t.Results = append(t.Results, r); i == 1 {
				addSavings(plot, strings.Replace(q.name, ", ", ",\n", 1), r.savings(), r.Best)
			}
		}
	}
	return t, plot.Save(filepath.Join(b.plots, "wan-air.svg"))
}
