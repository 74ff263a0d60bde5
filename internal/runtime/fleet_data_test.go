package runtime_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/progress"
)

const (
	delaySeconds = 3
	firstSecond  = 1_577_836_800 // The start of 2020.
)

func atSecond(second int) progress.Time { return int64(firstSecond+second) * progress.Second }

// tally is the result for a window.
type tally struct{ N, Sum int }

// event is a good row of the table "events".
type event struct {
	site       string
	id, second int
	shown      int // The greatest second before it in its file.
}

func (e event) late(size int) bool { return e.end(size) <= e.shown-delaySeconds }

func (e event) end(size int) int { return (e.second/size + 1) * size }

// events is the input of some sites.
type events struct {
	good []event
	bad  int
}

func eventLine(second, id int) string {
	return fmt.Sprintf("%s,%d,x\n", time.UnixMicro(atSecond(second)).UTC().Format(time.DateTime), id)
}

// writeEvents gives each site a few files, whose times are somewhat out of order.
func writeEvents(t *testing.T, r *rand.Rand, dir string, sites ...string) (all events) {
	files := map[string]string{}
	for _, site := range sites {
		for file := range 1 + r.IntN(3) {
			text, clock, shown := "ts,id,note\n", 10+r.IntN(10), 0
			for range 40 + r.IntN(40) {
				if r.IntN(15) == 0 {
					text, all.bad = text+oneOf(r, "never,1,x\n", ",2,x\n", "2999-01-01 00:00:00,3,x\n"), all.bad+1
					continue
				}
				clock += r.IntN(4)
				e := event{site, len(all.good) + 1, clock - oneOf(r, 0, 0, 0, 1, 3, 9), shown}
				text += eventLine(e.second, e.id)
				all.good, shown = append(all.good, e), max(shown, e.second)
			}
			files[fmt.Sprintf("in/%s-%d.csv", site, file)] = text
		}
	}
	writeFiles(t, dir, files)
	return all
}

// windows is what one machine makes of the events that keep accepts, by the second of each end.
func (all events) windows(size int, keep func(event) bool) map[int]tally {
	windows := map[int]tally{}
	for _, e := range all.good {
		if w := windows[e.end(size)]; !e.late(size) && (keep == nil || keep(e)) {
			windows[e.end(size)] = tally{w.N + 1, w.Sum + e.id}
		}
	}
	return windows
}

// counting is a pipeline that tallies the events in windows of size seconds, and lists them at their sites.
func counting(name string, size int, where string) string {
	return fmt.Sprintf(`
CREATE TABLE events (ts TIMESTAMP(3), id BIGINT, note STRING, WATERMARK FOR ts AS ts - INTERVAL '%d' SECOND)
  WITH ('connector' = 'filesystem', 'format' = 'csv');
CREATE TABLE tallies (e TIMESTAMP(3), n BIGINT, %[5]s BIGINT) WITH ('connector' = 'filesystem', 'path' = 'out/%[2]s.json');
CREATE TABLE ids (id BIGINT) WITH ('connector' = 'filesystem', 'path' = 'ids/%[2]s-${site}.json', 'scope' = 'local');
INSERT INTO tallies SELECT window_end, COUNT(*), SUM(id) FROM TUMBLE(events, ts, INTERVAL '%[3]d' SECOND) %[4]s GROUP BY window_start, window_end;
INSERT INTO ids SELECT id FROM events;`, delaySeconds, name, size, where, "`sum`")
}

// fleetOf lists a hub and the sites that have events, of which it may be one.
func fleetOf(sites ...string) string {
	text := "sites:\n"
	hub := "- {name: hub, tier: hub}\n"
	for _, site := range sites {
		line := fmt.Sprintf("- {name: %s, tier: spoke, sources: {events: {path: 'in/%[1]s-*.csv'}}}\n", site)
		if site == "hub" {
			hub = strings.Replace(line, "spoke", "hub", 1)
		} else {
			text += line
		}
	}
	return text + hub
}

func newCountingRun(t *testing.T, r *rand.Rand, dir, pipeline string, sites ...string) *testRun {
	run := newTestRun(t, r, dir, pipeline, fleetOf(sites...))
	run.named = []string{"events"}
	return run
}

// readTallies fails if a window has two rows.
func readTallies(t *testing.T, dir, name string) map[int]tally {
	type row struct {
		E time.Time
		tally
	}
	windows := map[int]tally{}
	for _, r := range readLines[row](t, dir, "out/"+name+".json") {
		end := int(r.E.Unix() - firstSecond)
		require.NotContains(t, windows, end)
		windows[end] = r.tally
	}
	return windows
}

func readIDs(t *testing.T, dir, pattern string) (ids []int) {
	for _, row := range readLines[struct{ ID int }](t, dir, "ids/"+pattern+".json") {
		ids = append(ids, row.ID)
	}
	return ids
}
