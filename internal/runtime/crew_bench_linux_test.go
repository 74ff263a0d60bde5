package runtime_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/crew"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/runtime"
	"github.com/headwater/headwater/internal/sql"
	"github.com/headwater/headwater/internal/topology"
)

const (
	benchRows  = 6_000_000
	benchFiles = 6
	// benchNodeVariable makes a process a node. It has the node's name, the size of the site and the broker's URL.
	benchNodeVariable = "HEADWATER_BENCH_NODE"

	benchPipeline = `
CREATE TABLE readings (ts TIMESTAMP(3), device STRING, temp DOUBLE, WATERMARK FOR ts AS ts)
  WITH ('connector' = 'filesystem', 'path' = '*.csv');
CREATE TABLE means (device STRING, n BIGINT, temp DOUBLE) WITH ('connector' = 'blackhole');
INSERT INTO means SELECT device, COUNT(*), AVG(temp) FROM TUMBLE(readings, ts, INTERVAL '1' DAY) GROUP BY window_start, window_end, device;`
)

// BenchmarkCrew shows how CPU time and peak memory divide between the nodes of a site, each of which
// is a process. n1 owns the task and takes a checkpoint each second. This process is their broker.
func BenchmarkCrew(b *testing.B) {
	if role := strings.Fields(os.Getenv(benchNodeVariable)); len(role) > 0 {
		beNode(b, role[0], role[1], role[2])
		return
	}
	broker, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true})
	require.NoError(b, err)
	broker.Start()
	defer broker.Shutdown()
	require.True(b, broker.ReadyForConnections(stuckAfter))
	for _, keys := range []int{1000, 2_000_000} {
		dir := b.TempDir()
		writeReadings(b, dir, keys)
		for _, size := range []int{1, 3} {
			b.Run(fmt.Sprintf("keys=%d/nodes=%d", keys, size), func(b *testing.B) {
				for b.Loop() {
					runSite(b, dir, size, broker.ClientURL())
				}
			})
		}
	}
}

func writeReadings(b *testing.B, dir string, keys int) {
	r := rand.New(rand.NewPCG(1, 1))
	for i := range benchFiles {
		file, err := os.Create(filepath.Join(dir, fmt.Sprint(i, ".csv")))
		require.NoError(b, err)
		w := bufio.NewWriter(file)
		fmt.Fprintln(w, "ts,device,temp")
		for range benchRows / benchFiles {
			fmt.Fprintf(w, "2020-01-01 12:00:00,device-%d,%d.5\n", r.IntN(keys), r.IntN(40))
		}
		require.NoError(b, w.Flush())
		require.NoError(b, file.Close())
	}
}

func ownCPU(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// runSite starts the assistants and then the owner. A node leaves when its input closes.
func runSite(b *testing.B, dir string, size int, url string) {
	self, err := os.Executable()
	require.NoError(b, err)
	before := ownCPU(b)
	for i := size - 1; i >= 0; i-- {
		node := exec.CommandContext(b.Context(), self, "-test.run=^$", "-test.bench=^BenchmarkCrew$", "-test.benchtime=1x")
		node.Dir, node.Env = dir, append(os.Environ(), fmt.Sprintf("%s=%s %d %s", benchNodeVariable, allNodes[i], size, url))
		var output strings.Builder
		node.Stdout, node.Stderr = &output, &output
		input, err := node.StdinPipe()
		require.NoError(b, err)
		require.NoError(b, node.Start())
		defer func() { // The owner is the first to be waited for.
			require.NoError(b, input.Close())
			require.NoError(b, node.Wait(), &output)
			b.ReportMetric((node.ProcessState.UserTime() + node.ProcessState.SystemTime()).Seconds(), allNodes[i]+"-cpu-s")
			_, peak, _ := strings.Cut(output.String(), "VmHWM:")
			kilobytes, err := strconv.Atoi(strings.Fields(peak)[0])
			require.NoError(b, err)
			b.ReportMetric(float64(kilobytes)/1000, allNodes[i]+"-MB")
			b.ReportMetric((ownCPU(b) - before).Seconds(), "broker-cpu-s")
		}()
	}
}

type forgetfulLog struct{}

func (forgetfulLog) Append([]byte, bool) error { return nil }

// beNode plays a node, and then prints what the kernel knows of its memory.
func beNode(b *testing.B, node, size, url string) {
	g, err := sql.Compile(&diag.Source{Name: "pipeline.sql", Text: benchPipeline})
	require.NoError(b, err)
	p, err := plan.New(g, topology.Single(), plan.Auto)
	require.NoError(b, err)
	conn, err := nats.Connect(url)
	require.NoError(b, err)
	defer conn.Close()
	if node == allNodes[0] {
		n, err := strconv.Atoi(size)
		require.NoError(b, err)
		beOwner(b, p, conn, allNodes[:n])
	} else {
		stop, err := crew.Listen(conn, node, func(ctx context.Context, c *crew.Conn, hello []byte) error {
			return runtime.Assist(ctx, c, hello, p, p.Tasks[0], newBareHost(), node)
		})
		require.NoError(b, err)
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(b, err)
	fmt.Print(string(status))
}

func beOwner(b *testing.B, p *plan.Plan, conn *nats.Conn, nodes []string) {
	terms := runtime.Terms{Node: nodes[0]}
	if len(nodes) > 1 {
		terms.Crew = &runtime.Crew{
			Self: nodes[0], Nodes: nodes, Sources: map[string]runtime.CrewSource{"readings": {Nodes: nodes, Shared: true}},
			Call: func(ctx context.Context, node string, hello []byte) (runtime.Conversation, error) {
				return crew.Call(ctx, conn, node, hello)
			},
		}
	}
	task, err := runtime.NewFleetTask(p, p.Tasks[0], newBareHost(), terms)
	require.NoError(b, err)
	require.NoError(b, task.Open())
	require.NoError(b, task.Restore(runtime.Stores{Log: forgetfulLog{}, Rejects: filepath.Join(b.TempDir(), "rejects")}))
	require.NoError(b, task.Run(b.Context()))
	require.NoError(b, task.Close())
	require.EqualValues(b, benchRows, task.Status().Read)
}
