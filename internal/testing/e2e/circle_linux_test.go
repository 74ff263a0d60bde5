package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	circleKeys = 2000
	// Its ids is a sum of squares, which a partial that is lost, repeated or left unmerged would change.
	circleQuery = `SET 'global.max-wait' = '2 s';
SET 'wan.strategy' = 'coordinated';
CREATE TABLE readings (ts TIMESTAMP(3), k BIGINT, WATERMARK FOR ts AS ts)
WITH ('connector' = 'filesystem', 'format' = 'csv', 'source.monitor-interval' = '100 ms');
SELECT window_start, SUM(n) AS n, SUM(n * n * k) AS ids, MISSING_SITES() AS missing
FROM (SELECT window_start, window_end, k, COUNT(*) AS n FROM TUMBLE(readings, ts, INTERVAL '1' MINUTE) GROUP BY window_start, window_end, k)
GROUP BY window_start, window_end;
`
)

// region is spokes that each have one row for every key in each minute.
type region struct {
	*fleet
	spokes []*node
	minute int // The open one.
}

func minuteStart(minute int) string {
	return time.Date(2025, 1, 1, 0, minute, 0, 0, time.UTC).Format(time.RFC3339)
}

// halves gives a site the second half of the open minute's rows, and the first half of the next one's.
func (r *region) halves(n *node) {
	var rows strings.Builder
	for i := circleKeys / 2; i < circleKeys*3/2; i++ {
		if minute := r.minute + i/circleKeys; minute >= 0 {
			fmt.Fprintf(&rows, "%s,%d\n", minuteStart(minute), i%circleKeys)
		}
	}
	file, err := os.OpenFile(r.path(n.site+".csv"), os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(r, err)
	defer file.Close()
	r.send(file, rows.String())
}

// awaitTotal waits for the open minute's row that lacks some sites.
func (r *region) awaitTotal(missing string) (row total) {
	r.Helper()
	r.await(fmt.Sprintf("minute %d without %q", r.minute, missing), func() bool {
		return slices.ContainsFunc(r.parse(r.results("p")), func(t total) bool {
			row = t
			return t.Start == minuteStart(r.minute) && t.Missing == missing
		})
	})
	return row
}

// awaitSaving closes minutes until one takes a single partial of each key to the hub, in place of three.
func (r *region) awaitSaving() {
	r.Helper()
	counts := func() (taken, sent int64) {
		for _, task := range r.status("p").Tasks {
			if task.Relay != nil {
				taken, sent = taken+task.Relay.Taken, sent+task.Relay.Merged+task.Relay.Resent
			}
		}
		return taken, sent
	}
	r.await("partials to be merged in the region", func() bool {
		takenBefore, sentBefore := counts()
		for _, n := range r.spokes {
			r.halves(n)
		}
		r.awaitTotal("")
		r.minute++
		taken, sent := counts()
		return taken-takenBefore == 2*circleKeys && sent-sentBefore == circleKeys
	})
}

func TestARegionMergesItsPartialsAndOutlastsItsPoints(t *testing.T) {
	r := &region{fleet: start(t), minute: -1}
	for _, site := range []string{"bern", "lyon", "oslo"} {
		r.write(site+".csv", "ts,k\n")
		n := r.join(site, "node1", "--region", "eu", "--source", "readings.path="+site+".csv")
		if site == "oslo" {
			n.token = r.token("--site", site)
		} else {
			n.args = append(n.args, "--region-listen", n.address(hubPort))
		}
		r.spokes = append(r.spokes, n.start())
		r.halves(n)
	}
	bern, lyon := r.spokes[0], r.spokes[1]
	for _, n := range r.spokes {
		r.awaitOnline(n)
	}
	r.minute++
	require.Contains(t, r.submit("p", circleQuery).Warnings[0].Hint, "sites trust oslo --region eu")
	r.must("sites", "trust", "oslo", "--region", "eu")

	for _, victim := range []*node{lyon, bern} { // A point, and then the coordinator.
		r.awaitSaving()
		for _, n := range r.spokes {
			if n != victim {
				r.halves(n)
			}
		}
		victim.kill()
		require.EqualValues(t, 2*circleKeys, r.awaitTotal(victim.site).N)
		r.halves(victim.start())
		r.awaitTotal("")
		r.minute++
	}
	r.awaitSaving()

	rows := map[total]int{}
	for _, row := range r.parse(r.results("p")) {
		change := map[string]int{"insert": 1, "delete": -1}[row.Op]
		row.Op = ""
		if rows[row] += change; rows[row] == 0 {
			delete(rows, row)
		}
	}
	want := map[total]int{}
	for minute := range r.minute {
		want[total{Start: minuteStart(minute), N: 3 * circleKeys, IDs: 9 * circleKeys * (circleKeys - 1) / 2}] = 1
	}
	require.Equal(t, want, rows)

	t.Log("A spoke's port serves no API, and no site that is no longer trusted.")
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	_, err := client.Get("https://" + bern.address(hubPort) + "/") //nolint:bodyclose // There is none.
	require.Error(t, err)
	oslo := r.spokes[2]
	oslo.signal(syscall.SIGSTOP) // Else it may hear first, and hang up by itself.
	defer oslo.signal(syscall.SIGCONT)
	r.must("sites", "distrust", "oslo")
	bern.awaitLog("node node1 of site oslo is no longer in a circle with this site")
}
