package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/api"
)

// pace is how many rows each site reads in a second, both by the clock and in event time.
const pace = 200

// readings declares a source that lasts so many seconds, and has the same rows after any restart.
func readings(seconds int) string {
	return fmt.Sprintf(`CREATE TABLE readings (ts TIMESTAMP(3), id BIGINT, device STRING, temp INT, WATERMARK FOR ts AS ts - INTERVAL '0.5' SECOND)
WITH ('connector' = 'datagen', 'rows-per-second' = '%d', 'number-of-rows' = '%d', 'splits' = '3',
  'fields.ts.start' = '2025-01-01 00:00:00', 'fields.ts.step' = '5 ms', 'fields.ts.max-past' = '400 ms',
  'fields.id.kind' = 'sequence', 'fields.id.start' = '0', 'fields.id.end' = '1000000000',
  'fields.device.cardinality' = '12', 'fields.temp.min' = '0', 'fields.temp.max' = '40');
`, pace, seconds*pace)
}

// long is more seconds than any test waits. A test that needs the end hurries its source.
const long = 600

const (
	totals = `SELECT window_start, COUNT(*) AS n, SUM(id) AS ids, SUM(temp) AS heat, MISSING_SITES() AS missing
FROM TUMBLE(readings, ts, INTERVAL '1' SECOND) GROUP BY window_start, window_end;
`
	localTotals = `CREATE TABLE here (site STRING, window_start TIMESTAMP(3), n BIGINT, ids BIGINT)
WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'out/here-${site}.jsonl', 'scope' = 'local');
INSERT INTO here SELECT SITE(), window_start, COUNT(*), SUM(id) FROM TUMBLE(readings, ts, INTERVAL '1' SECOND) GROUP BY window_start, window_end;
`
)

func hurried(text string) string {
	return strings.Replace(text, fmt.Sprintf("'rows-per-second' = '%d'", pace), "'rows-per-second' = 'unlimited'", 1)
}

// finish lets a pipeline read the rest of its source at full speed, which keeps its state, and waits for its end.
func (f *fleet) finish(name, text string) api.Status {
	f.Helper()
	require.Equal(f, api.StateKept, f.submit(name, hurried(text)).Effect)
	return f.awaitState(name, api.Finished)
}

// answer returns the sorted rows of the bare SELECT when one process has all rows of some sites.
// Its files are in the folder answer.
func (f *fleet) answer(text string, sites ...string) []string {
	f.Helper()
	f.writeSites(sites)
	f.write("answer/p.sql", hurried(text))
	return slices.Sorted(strings.Lines(f.must("run", "answer/p.sql", "--topology", "answer/sites.yaml", "--placement", "central")))
}

func (f *fleet) writeSites(sites []string) {
	topology := "sites:\n  - {name: hub, tier: hub}\n"
	for _, site := range sites {
		topology += fmt.Sprintf("  - {name: %s, tier: spoke, sources: {readings: {}}}\n", site)
	}
	f.write("answer/sites.yaml", topology+"defaults:\n  cross-region: {latency: 0ms, bandwidth: 10Gbit}\n")
}

// requireAnswer demands that a finished pipeline has given every row of the answer once, and no other.
func (f *fleet) requireAnswer(name, text string, sites ...string) {
	f.Helper()
	f.requireSame(f.answer(text, sites...), slices.Sorted(strings.Lines(f.must("tail", name, "--all"))))
}

func (f *fleet) requireSame(want, got []string) {
	f.Helper()
	require.NotEmpty(f, want)
	surplus := map[string]int{}
	for _, line := range want {
		surplus[line]--
	}
	for _, line := range got {
		surplus[line]++
	}
	var wrong []string
	for line, count := range surplus {
		if count != 0 {
			wrong = append(wrong, fmt.Sprintf("%s %+d\n", strings.TrimSpace(line), count))
		}
	}
	if slices.Sort(wrong); len(wrong) > 0 {
		f.Fatalf("%d of %d rows are lost (-) or too many (+):\n%s\n%s", len(wrong), len(want), strings.Join(wrong[:min(len(wrong), 20)], ""), f.overview())
	}
}

// total is a row of totals.
type total struct {
	Start   string `json:"window_start"`
	N, IDs  int64
	Missing string
	Op      string `json:"_op"`
}

func (f *fleet) parse(lines []string) []total {
	rows := make([]total, len(lines))
	for i, line := range lines {
		require.NoError(f, json.Unmarshal([]byte(line), &rows[i]))
	}
	return rows
}

func sum(rows []total) (all total) {
	for _, row := range rows {
		all.N, all.IDs = all.N+row.N, all.IDs+row.IDs
	}
	return all
}

// whole returns the sum of totals over all rows of some sites.
func whole(sites, seconds int64) total {
	rows := seconds * pace
	return total{N: sites * rows, IDs: sites * rows * (rows - 1) / 2}
}
