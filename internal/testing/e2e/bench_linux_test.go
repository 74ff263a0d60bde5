package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/api"
)

var (
	spokes   = flag.Int("spokes", 200, "how many spokes BenchmarkManySpokes runs, up to 250")
	rounds   = flag.Int("rounds", 5, "how often a benchmark repeats each fault")
	hubNodes = flag.Int("hub-nodes", 1, "how many nodes the hub has in BenchmarkIdle and BenchmarkManySpokes")
	outage   = flag.Duration("outage", 40*time.Second, "the longest outage of BenchmarkLinkReturn")
)

// benchFleet returns a fleet that runs the command as it is shipped.
func benchFleet(b *testing.B) *fleet {
	f := newFleet(b)
	f.binary = f.path("headwater")
	build := exec.Command("go", "build", "-o", f.binary, "../../../cmd/headwater")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := build.CombinedOutput()
	require.NoError(b, err, "%s", out)
	b.ReportMetric(0, "ns/op")
	return f
}

// ticks is a global result each 100 ms, in a file that the hub's nodes share.
const ticks = `CREATE TABLE ticks (window_end TIMESTAMP(3), n BIGINT) WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'ticks.jsonl');
INSERT INTO ticks SELECT window_end, COUNT(*) FROM TUMBLE(readings, ts, INTERVAL '0.1' SECOND) GROUP BY window_start, window_end;
`

func (f *fleet) ticksSize() int64 {
	info, err := os.Stat(f.path("ticks.jsonl"))
	if err != nil {
		return 0
	}
	return info.Size()
}

// untilFlowing returns how long it takes until results come, and go on coming for 5 s with no gap of a second.
func (f *fleet) untilFlowing() time.Duration {
	began, size := time.Now(), f.ticksSize()
	var first, last time.Time
	for first.IsZero() || last.Sub(first) < 5*time.Second {
		require.Less(f, time.Since(began), *patience, "no results")
		time.Sleep(5 * time.Millisecond)
		if now := f.ticksSize(); now > size {
			if time.Since(last) > time.Second {
				first = time.Now()
			}
			size, last = now, time.Now()
		}
	}
	return first.Sub(began)
}

func report(b *testing.B, name string, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds(), name+"-median-s")
	b.ReportMetric(times[len(times)-1].Seconds(), name+"-worst-s")
}

// BenchmarkFailover strikes, in turn, the hub's node that runs the global task, and its elected manager.
func BenchmarkFailover(b *testing.B) {
	f := benchFleet(b)
	f.startHub(3)
	for i := range 6 {
		f.spoke(fmt.Sprint("s", i), "--source", "readings")
	}
	f.submit("p", readings(100*long)+ticks)
	f.untilFlowing()
	for _, kind := range []linkState{"kill", "freeze"} {
		var times []time.Duration
		for round := range 2 * *rounds {
			var victim int
			f.await("a victim", func() bool {
				owner := f.status("p").Tasks[0].Node
				victim = slices.IndexFunc(f.hubs, func(n *node) bool { return round%2 == 0 && n.name == owner || round%2 == 1 && f.describe(n).Manager })
				return victim >= 0
			})
			mend := afflict(f.hubs[victim], kind)
			times = append(times, f.untilFlowing())
			mend()
			time.Sleep(10 * time.Second)
			f.untilFlowing()
		}
		report(b, string(kind), times)
	}
}

// BenchmarkLinkReturn makes its outages with nftables, on a link that the only spoke has.
func BenchmarkLinkReturn(b *testing.B) {
	if !inside(b) {
		return
	}
	f := benchFleet(b)
	f.useNamespaces()
	f.startHub(1)
	lyon := f.spoke("lyon", "--source", "readings")
	f.submit("p", readings(100*long)+ticks)
	f.untilFlowing()
	for _, state := range []linkState{cut, silent} {
		var times []time.Duration
		for round := range *rounds {
			lyon.setLink(state)
			time.Sleep(*outage*time.Duration(round+1)/time.Duration(*rounds) - rand.N(time.Second)) // Out of step with any retry.
			lyon.setLink(up)
			times = append(times, f.untilFlowing())
		}
		report(b, string(state), times)
	}
}

// megabytes returns the process's resident memory, with the pages of its program.
func (n *node) megabytes() float64 {
	status, err := os.ReadFile(fmt.Sprint("/proc/", n.command.Process.Pid, "/status"))
	require.NoError(n.fleet, err)
	_, rest, _ := strings.Cut(string(status), "VmRSS:")
	kilobytes, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
	require.NoError(n.fleet, err)
	return kilobytes * 1024 / 1e6
}

// wanBytes returns all that has passed a namespace's interface, both ways, with Ethernet's headers.
func (n *node) wanBytes() (sum float64) {
	table, err := os.ReadFile(fmt.Sprint("/proc/", n.command.Process.Pid, "/net/dev"))
	require.NoError(n.fleet, err)
	_, counters, _ := strings.Cut(string(table), "eth0:")
	for _, column := range []int{0, 8} {
		bytes, err := strconv.ParseFloat(strings.Fields(counters)[column], 64)
		require.NoError(n.fleet, err)
		sum += bytes
	}
	return sum
}

// BenchmarkIdle measures a spoke with no pipeline, one whose pipeline has fallen quiet, and their hub.
func BenchmarkIdle(b *testing.B) {
	if !inside(b) {
		return
	}
	f := benchFleet(b)
	f.useNamespaces()
	f.startHub(*hubNodes)
	pipe := f.pipe("lyon.pipe")
	nodes := map[string]*node{"bare": f.spoke("bare"), "quiet": f.spoke("lyon", "--source", "readings.path=lyon.pipe")}
	f.submit("p", piped+totals)
	for i := range 1000 {
		f.feed(pipe, time.Date(2025, 1, 1, 0, 0, i, 0, time.UTC))
	}
	f.await("results", func() bool { return len(f.results("p")) == 999 })
	time.Sleep(30 * time.Second)
	const minutes = 3
	before := map[string]float64{}
	for name, n := range nodes {
		before[name] = n.wanBytes()
	}
	time.Sleep(minutes * time.Minute)
	for name, n := range nodes {
		b.ReportMetric((n.wanBytes()-before[name])/minutes, name+"-B/min")
		b.ReportMetric(n.megabytes(), name+"-MB")
	}
	b.ReportMetric(f.hubMegabytes(), "hub-MB")
}

// hubMegabytes returns the resident memory of the hub's largest node.
func (f *fleet) hubMegabytes() (most float64) {
	for _, n := range f.hubs {
		most = max(most, n.megabytes())
	}
	return most
}

// BenchmarkManySpokes runs each spoke as a process, behind a proxy of its own, with a row a second.
func BenchmarkManySpokes(b *testing.B) {
	f := benchFleet(b)
	f.startHub(*hubNodes)
	token := f.token("--uses", fmt.Sprint(*spokes))
	var nodes []*node
	var sites []string
	timed := func(name string, work func()) {
		began := time.Now()
		work()
		b.ReportMetric(time.Since(began).Seconds(), name+"-s")
	}
	allOnline := func() {
		f.await("all to be online", func() bool {
			all := get[api.Sites](f, api.RouteSites, nil).Sites
			return len(all) == *spokes+1 && !slices.ContainsFunc(all, func(s api.Site) bool { return s.State != api.Online })
		})
	}
	timed("enrol", func() {
		for i := range *spokes {
			n := f.add(fmt.Sprintf("s%03d", i), "node1", "--source", "readings")
			n.token, n.args = token, append(n.args, "--hub", f.network.reach(f, n))
			nodes, sites = append(nodes, n.start()), append(sites, n.site)
		}
		allOnline()
	})
	text := strings.NewReplacer("'5 ms'", "'1 s'", fmt.Sprintf("'%d', 'number", pace), "'1', 'number", "'splits' = '3'", "'splits' = '1'").
		Replace(readings(5)) + strings.Replace(totals, "'1' SECOND", "'2' SECOND", 1)
	timed("first-result", func() {
		f.submit("p", text)
		f.awaitWritten("p", 1)
	})
	timed("status", func() { require.Len(b, f.status("p").Tasks, *spokes+1) })
	setLinks := func(state linkState) {
		for _, n := range nodes {
			n.setLink(state)
		}
	}
	for name, fault := range map[string]func() func(){
		"after-cut":         func() func() { setLinks(cut); return func() { setLinks(up) } },
		"after-hub-restart": func() func() { return f.afflictHub() },
	} {
		f.awaitWritten("p", 2)
		written := len(f.results("p"))
		mend := fault()
		time.Sleep(20 * time.Second)
		timed(name, func() {
			mend()
			f.await("results to catch up", func() bool { return len(f.results("p")) >= written+8 })
		})
		allOnline()
	}
	b.ReportMetric(f.hubMegabytes(), "hub-MB")
	text = strings.Replace(text, "'rows-per-second' = '1'", fmt.Sprintf("'rows-per-second' = '%d'", pace), 1)
	f.finish("p", text)
	f.requireAnswer("p", text, sites...)
}

// afflictHub kills all of the hub's nodes.
func (f *fleet) afflictHub() (mend func()) {
	for _, n := range f.hubs {
		n.signal(syscall.SIGKILL)
	}
	return func() {
		for _, n := range f.hubs {
			n.kill().start()
		}
	}
}
