package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/api"
)

var (
	faults    = flag.Int("faults", 30, "how many faults the chaos tests make")
	faultSeed = flag.Uint64("seed", 1, "the seed of the faults")
)

// The other sinks of the chaos test: hopping windows with keys and sets, and rows that cross the WAN as they are.
const chaosSinks = `CREATE TABLE devices (window_end TIMESTAMP(3), device STRING, n BIGINT, temps BIGINT, hottest INT)
WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'out/devices.jsonl');
INSERT INTO devices SELECT window_end, device, COUNT(*), COUNT(DISTINCT temp), MAX(temp)
FROM HOP(readings, ts, INTERVAL '2' SECOND, INTERVAL '6' SECOND) GROUP BY window_start, window_end, device;
CREATE TABLE hot (site STRING, id BIGINT) WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'out/hot.jsonl');
INSERT INTO hot SELECT SITE(), id FROM readings WHERE temp = 40;
`

func TestChaos(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a minute")
	}
	chaos(newFleet(t))
}

func TestChaosAcrossNamespaces(t *testing.T) {
	if *faults < 100 {
		t.Skip("it is for long runs: give -faults 100 or more")
	}
	if inside(t) {
		f := newFleet(t)
		f.useNamespaces()
		chaos(f)
	}
}

func chaos(f *fleet) {
	f.startHub(3)
	sites := []string{"big"}
	var members []*node
	for i := range 3 {
		members = append(members, f.member("big", fmt.Sprint("n", i+1), "--source", "readings", "--shared-sources", "readings"))
	}
	f.awaitWhole(members)
	for i := range 5 {
		sites = append(sites, f.spoke(fmt.Sprint("s", i+1), "--source", "readings").site)
	}
	text := readings(2**faults+long/10) + localTotals + chaosSinks + totals
	f.submit("p", text)
	f.awaitWritten("p", 1)

	began := time.Now()
	made := makeFaults(f, rand.New(rand.NewPCG(*faultSeed, 0)))
	took, status := time.Since(began), f.status("p")
	require.NotEqual(f, api.Finished, status.State, "the source must outlast the faults")
	during := len(f.results("p"))

	status = f.finish("p", text)
	f.requireAnswer("p", text, sites...)
	for _, files := range []string{"out/here-*", "out/devices*", "out/hot*"} {
		f.requireSame(f.lines("answer/"+files), f.lines(files))
	}
	require.Equal(f, api.Counts{Read: int64(len(sites) * (2**faults + long/10) * pace), Written: status.Written}, status.Counts)
	require.Empty(f, status.Alarms)
	f.Logf("%d faults in %s: %v; %d global windows closed meanwhile; %d rows read and %d written, each once",
		*faults, took.Round(time.Second), made, during, status.Read, status.Written)
}

type fault struct {
	node *node
	ends time.Duration
	mend func()
}

// makeFaults makes a fault about each second, of up to 8 s, and mends all before it returns. Most of
// the time it leaves each site of three a majority. The seed alone decides the schedule.
func makeFaults(f *fleet, random *rand.Rand) map[string]int {
	made, began := map[string]int{}, time.Now()
	var open []fault
	schedule := ""
	defer func() { f.write("faults.txt", schedule) }()
	mendUntil := func(now time.Duration) {
		slices.SortFunc(open, func(a, b fault) int { return int(a.ends - b.ends) })
		for ; len(open) > 0 && open[0].ends <= now; open = open[1:] {
			time.Sleep(open[0].ends - time.Since(began))
			open[0].mend()
		}
	}
	now := time.Duration(0)
	for count := 0; count < *faults; {
		now += time.Duration(random.Int64N(int64(1500 * time.Millisecond)))
		mendUntil(now)
		n, bold := f.nodes[random.IntN(len(f.nodes))], random.IntN(8) == 0
		if slices.ContainsFunc(open, func(o fault) bool { return o.node == n || o.node.site == n.site && !bold }) {
			continue
		}
		time.Sleep(now - time.Since(began))
		if n.hasEnded() {
			f.Fatalf("%s has ended by itself: %v", n, n.command.ProcessState)
		}
		kinds := append([]linkState{"kill", "freeze"}, f.network.faults(n)...)
		kind := kinds[random.IntN(len(kinds))]
		length := time.Duration(random.Int64N(int64(8 * time.Second)))
		open = append(open, fault{n, now + length, afflict(n, kind)})
		schedule += fmt.Sprintln(time.Now().UTC().Format(time.RFC3339), n, kind, length.Round(time.Millisecond))
		made[string(kind)]++
		count++
	}
	mendUntil(now + time.Hour)
	return made
}

func afflict(n *node, kind linkState) (mend func()) {
	switch kind {
	case "kill":
		n.kill()
		return func() { n.start() }
	case "freeze":
		n.signal(syscall.SIGSTOP)
		return func() { n.signal(syscall.SIGCONT) }
	default:
		n.setLink(kind)
		return func() { n.setLink(up) }
	}
}
