package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/api"
	records "github.com/headwater/headwater/internal/fleet"
	"github.com/headwater/headwater/internal/identity"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/testing/wiretap"
)

// tap restarts a spoke with a link that ends its TLS in the test, which so sees what the hub does.
func (n *node) tap(tap *wiretap.Tap, args ...string) {
	f := n.fleet
	n.args = slices.Concat(args, []string{"--hub", n.tapWay(tap, f.hubs[0], f.hubAddresses()[0], n.credential().LinkTLS("hub"))})
	f.awaitOnline(n.kill().start())
}

// tapWay returns an address at which the node reaches another's by way of a tap.
func (n *node) tapWay(tap *wiretap.Tap, to *node, address string, client *tls.Config) string {
	f, server := n.fleet, to.credential().ServerTLS()
	server.NextProtos, client.NextProtos = []string{"headwater-link/1"}, []string{"headwater-link/1"}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	require.NoError(f, err)
	f.Cleanup(func() { listener.Close() })
	pass := func(to, from net.Conn, copied io.Writer) {
		_, _ = io.Copy(to, io.TeeReader(from, copied)) // Either end may hang up.
		to.Close()
	}
	go func() {
		for caller, err := listener.Accept(); err == nil; caller, err = listener.Accept() {
			if called, err := tls.Dial("tcp", address, client); err == nil {
				go pass(called, caller, tap.Open(n.site, to.site))
				go pass(caller, called, tap.Open(to.site, n.site))
			} else {
				caller.Close()
			}
		}
	}()
	return listener.Addr().String()
}

// The path is for a site without a rule. Row 3 of each minute fails, with a reason that quotes its name.
const clinicTable = `CREATE TABLE visits (` + wiretap.ClinicColumns + `)
	WITH ('connector' = 'filesystem', 'path' = 'in/${site}.csv', 'source.monitor-interval' = '100 ms' %s);`

const (
	byMinute    = ` FROM TUMBLE(visits, ts, INTERVAL '1' MINUTE) GROUP BY window_start, window_end`
	clinicQuery = `CREATE TABLE here (name STRING) WITH ('connector' = 'filesystem', 'path' = 'out/${site}.csv', 'scope' = 'local');
		INSERT INTO here SELECT name FROM visits;
		SELECT window_end, COUNT(name) AS n, SUM(number) AS total, COUNT(CAST(CASE ward WHEN 'ward3' THEN name END AS INT)) AS odd` + byMinute + `;`
	// Its task fails with a hint that quotes the file's header.
	clinicMistake = `CREATE TABLE visits (name STRING, number BIGINT, dose DOUBLE, absent INT) WITH ('connector' = 'filesystem', 'path' = 'in/${site}.csv' %s);
		SELECT COUNT(absent) FROM visits;`
	clinicRule = "name,number,dose"
)

func (f *fleet) extend(name, text string) {
	file, err := os.OpenFile(f.path(name), os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(f, err)
	defer file.Close()
	_, err = file.WriteString(text)
	require.NoError(f, err)
}

func (f *fleet) planOf(text string) *plan.Plan {
	g, err := new(records.Graphs).Compile(records.Text{File: "p.sql", SQL: text})
	require.NoError(f, err)
	p, err := (&records.Run{Hub: "hub", Feeds: []records.Feed{{Site: "lyon", Tables: []string{"visits"}}}}).Plan(g, nil)
	require.NoError(f, err)
	return p
}

func (f *fleet) taskError(pipeline, site string) (text string) {
	f.Helper()
	f.await(pipeline+" to fail at "+site, func() bool {
		for _, task := range f.status(pipeline).Tasks {
			if task.Site == site {
				text = task.Error
			}
		}
		return text != ""
	})
	return text
}

func TestNoBoundValueReachesTheHub(t *testing.T) {
	own := []string{"--source", "visits.path=in/lyon.csv", "--source", "visits.residency.site-columns=" + clinicRule, "--allow-sinks", "out"}
	for _, test := range []struct {
		name, rule string
		args       []string
	}{
		{"by the site's rule", "", own},
		{"by the pipeline's rule", ", 'residency.site-columns' = '" + clinicRule + "'", []string{"--source", "visits"}},
		{"but without a rule it does", "", []string{"--source", "visits"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			f, tap, ruled := start(t), new(wiretap.Tap), !strings.HasPrefix(test.name, "but")
			f.write("in/lyon.csv", wiretap.Clinic(1))
			lyon := f.spoke("lyon", test.args...)
			lyon.tap(tap, test.args...)
			good, bad := fmt.Sprintf(clinicTable, test.rule)+clinicQuery, fmt.Sprintf(clinicMistake, test.rule)
			f.submit("p", good)
			f.submit("q", bad)
			f.await("the results", func() bool {
				return len(f.results("p")) == wiretap.ClinicMinutes-1 && f.status("p").Rejected == wiretap.ClinicBad+2*wiretap.ClinicMinutes
			})

			var page api.Results
			c := f.client()
			defer c.Close()
			here := url.Values{"table": {"here"}}
			tailErr := c.Do(f.Context(), api.RouteResults, []string{"p"}, here, nil, &page)
			f.extend("in/lyon.csv", "2025-01-01 00:05:59,ward1,"+wiretap.Word+"Last,1,1,\n")
			f.await("the local sink", func() bool { return strings.Contains(f.read("out/lyon.csv"), wiretap.Word+"Last") })
			f.await("its tap", func() bool {
				here.Set("cursor", page.Cursor)
				return c.Do(f.Context(), api.RouteResults, []string{"p"}, here, nil, &page) != nil || len(page.Rows) > 0
			})
			answers := map[string]string{
				"status": f.taskError("q", "lyon"), "logs": f.must("logs", "lyon"), "rejects": f.must("rejects", "p"), "tail": fmt.Sprint(tailErr, string(records.Encode(page))),
			}
			require.Contains(t, f.replay("p"), "Replayed 4 rows.")
			require.Equal(t, "Replayed 0 rows.\n", f.replay("q"))
			contents, err := tap.Decode(func(_, _ string) bool { return true }, f.planOf(good), f.planOf(bad))
			require.NoError(t, err)
			require.NotZero(t, contents.Framed+contents.Relayed)
			found := contents.Find(wiretap.Word, wiretap.Least, wiretap.Most)
			if !ruled {
				require.Subset(t, found, []string{
					"a string in questions and answers from lyon to hub", "a number in questions and answers from lyon to hub",
					"a string in base64 in questions and answers from lyon to hub",
				})
				for name, answer := range answers {
					require.Contains(t, answer, wiretap.Word, name)
				}
				return
			}
			require.Empty(t, found)
			require.Contains(t, answers["status"], "q.sql:1:14 … the header has no column … [withheld for residency; see the node's log at lyon]")
			require.Contains(t, answers["logs"], `q: task "read visits" has failed … the header has no column … [withheld for residency`)
			require.Contains(t, answers["rejects"], "rejected at lyon, in/lyon.csv:483: column \"number\" cannot be read\n")
			require.Contains(t, answers["rejects"], "late at lyon, in/lyon.csv:482: ")
			require.Contains(t, answers["tail"], "bound to their site, so they stay at lyon")
			require.Contains(t, lyon.log(), wiretap.Word)
			whole, _, _ := f.run("", "rejects", "p", "--data-dir", lyon.data)
			require.Contains(t, whole, wiretap.Word+"Number")

			if test.rule != "" { // What was kept under a rule stays, also after a restart.
				f.submit("p", fmt.Sprintf(clinicTable, "")+clinicQuery)
				f.must("stop", "--delete", "--yes", "q")
				f.awaitOnline(lyon.kill().start())
				require.NotContains(t, f.must("rejects", "p")+f.must("logs", "lyon"), wiretap.Word)
			}
		})
	}
}

func TestNoBoundValueReachesANeighbour(t *testing.T) {
	f, tap := start(t), new(wiretap.Tap)
	var spokes []*node
	for i, site := range []string{"bern", "lyon"} {
		f.write("in/"+site+".csv", wiretap.Clinic(i))
		spokes = append(spokes, f.spoke(site, "--region", "eu", "--source", "visits.path=in/"+site+".csv", "--source", "visits.residency.site-columns="+clinicRule))
	}
	bern, port := spokes[0], spokes[0].address(hubPort)
	way := spokes[1].tapWay(tap, bern, port, spokes[1].credential().NeighbourTLS("bern", func(identity.Holder) error { return nil }))
	bern.args = append(bern.args, "--region-listen", port, "--region-advertise", way)
	f.awaitOnline(bern.kill().start())

	text := `SET 'wan.strategy' = 'all-to-one';` + fmt.Sprintf(clinicTable, "") + `SELECT ward, COUNT(name) AS n, SUM(number) AS total, AVG(dose) AS dose` + byMinute + `, ward;`
	f.submit("p", text)
	minute := wiretap.ClinicMinutes
	f.await("partials to be merged at bern", func() bool {
		for _, n := range spokes {
			f.extend("in/"+n.site+".csv", strings.Repeat(fmt.Sprintf("%s,ward17,%s,%d,%[3]d,\n", minuteStart(minute), wiretap.Word, int64(wiretap.Least)), 2))
		}
		minute++
		return slices.ContainsFunc(f.status("p").Tasks, func(t api.Task) bool {
			return t.Relay != nil && t.Relay.Taken > 0 && slices.Contains(t.Relay.Points, "bern")
		})
	})
	contents, err := tap.Decode(func(_, _ string) bool { return true }, f.planOf(text))
	require.NoError(t, err)
	require.Contains(t, contents.Find("ward17", -1, -1), "a string in a letter from lyon to bern")
	require.Empty(t, contents.Find(wiretap.Word, wiretap.Least, wiretap.Most))
}

func TestASiteEnforcesItsOwnRule(t *testing.T) {
	f, tap := start(t), new(wiretap.Tap)
	header, rows, _ := strings.Cut(wiretap.Clinic(1), "\n")
	f.write("in/lyon.csv", header+"\n")
	table := fmt.Sprintf(clinicTable, "")
	names, counts := table+`SELECT MAX(name) AS name`+byMinute+`;`, table+`SELECT COUNT(*) AS n`+byMinute+`;`
	args := []string{"--source", "visits.path=in/lyon.csv", "--region", "hub"}
	lyon := f.spoke("lyon", args...)

	// The rule comes while the hub's pipeline is under way, with frames in the outbox.
	f.submit("p", names)
	f.await("the task", func() bool {
		return slices.ContainsFunc(f.status("p").Tasks, func(t api.Task) bool { return t.Site == "lyon" && t.State == api.Running })
	})
	lyon.setLink(cut)
	f.extend("in/lyon.csv", rows)
	f.await("the rows to be read", func() bool { return len(f.lines(lyon.data+"/rejects/*/*")) >= wiretap.ClinicBad })
	args = append(args, "--source", "visits.residency.region-columns="+clinicRule)
	lyon.stop().tap(tap, args...)
	refusal := f.taskError("p", "lyon")
	require.Contains(t, refusal, `column "name" of source "visits" is bound to its region by site lyon, but would leave as the greatest value of MAX(name)`)
	require.Contains(t, refusal, "--region-hubs hub", "that the hub has the same region is only its word")
	f.await("the announcement", func() bool { return strings.Contains(f.must("sites"), "lyon: visits.dose stays within its region;") })

	for text, want := range map[string]string{
		names: "is bound to its region by site lyon",
		strings.Replace(counts, "'100 ms'", "'100 ms', 'csv.null-literal' = '${file:in/lyon.csv}'", 1): "may hold no variable",
	} {
		f.write("q.sql", text)
		require.Contains(t, f.fails(2, f.admin, "submit", "q.sql"), want)
	}
	f.submit("q", table+clinicQuery)
	require.Contains(t, f.taskError("q", "lyon"), `do not allow sink "here" to write to out/lyon.csv`)

	f.submit("p", counts)
	require.Contains(t, f.awaitAlarm(lyon, api.Loss), "version 1 breaks a residency rule, and is given up")
	f.await("the next version alone", func() bool { return len(f.results("p")) == wiretap.ClinicMinutes-1 && f.status("p").Draining == nil })
	contents, err := tap.Decode(func(_, _ string) bool { return true }, f.planOf(names), f.planOf(counts))
	require.NoError(t, err)
	require.Empty(t, contents.Find(wiretap.Word, wiretap.Least, wiretap.Most))

	lyon.args = append(lyon.args, "--region-hubs", "hub")
	lyon.stop().start()
	f.write("r.sql", names)
	f.await("the hub to hear of it", func() bool {
		_, _, status := f.run(f.admin, "submit", "r.sql")
		return status == 0
	})
	f.await("names at a hub in the region", func() bool { return strings.Contains(fmt.Sprint(f.results("r")), wiretap.Word) })
	require.Contains(t, f.must("rejects", "r"), wiretap.Word)
}
