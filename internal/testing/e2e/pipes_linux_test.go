package e2e

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/api"
)

const (
	csvReadings = `CREATE TABLE readings (id BIGINT, temp INT) WITH ('connector' = 'filesystem', 'format' = 'csv');
`
	everyID = "SELECT id FROM readings;\n"
)

// writer opens the pipe of a pipedFleet as a producer does, so that it breaks if the node lets go of it.
func (f *fleet) writer() (file *os.File) {
	f.await("the pipe's reader", func() bool {
		var err error
		file, err = os.OpenFile(f.path("in.pipe"), os.O_WRONLY|syscall.O_NONBLOCK, 0)
		return err == nil
	})
	f.Cleanup(func() { file.Close() })
	return file
}

func (f *fleet) send(pipe *os.File, text string) {
	_, err := pipe.WriteString(text)
	require.NoError(f, err)
}

// awaitIDs waits for a pipeline's results to be the ids from 1 to last.
func (f *fleet) awaitIDs(pipeline string, last int) {
	f.Helper()
	var want []string
	for id := 1; id <= last; id++ {
		want = append(want, fmt.Sprintf(`{"id":%d}`+"\n", id))
	}
	f.await(fmt.Sprint(last, " rows"), func() bool { return len(f.results(pipeline)) >= last })
	require.Equal(f, want, f.results(pipeline))
	require.Zero(f, f.status(pipeline).Rejected)
}

func (f *fleet) stopPipeline(name string) {
	f.must("stop", name)
	f.await("the tasks to stop", func() bool {
		return !slices.ContainsFunc(f.status(name).Tasks, func(task api.Task) bool { return task.State != api.Stopped })
	})
}

func pipedFleet(t *testing.T) (*fleet, *node) {
	f := start(t)
	require.NoError(t, syscall.Mkfifo(f.path("in.pipe"), 0o600))
	return f, f.spoke("lyon", "--source", "readings.path=in.pipe")
}

func TestAPipeHasOneReader(t *testing.T) {
	f, lyon := pipedFleet(t)
	f.submit("p", csvReadings+everyID)
	pipe := f.writer()
	f.submit("second", csvReadings+everyID)
	lyon.awaitLog(`p.sql is reading it on this node`)
	f.awaitState("second", api.Failing)
	f.send(pipe, "id,temp\n1,0\n2,0\n")
	f.awaitIDs("p", 2)
	require.Empty(t, f.results("second"))

	t.Log("The other takes over, with the header, once the first has stopped.")
	f.stopPipeline("p")
	f.send(pipe, "1,0\n")
	f.awaitIDs("second", 1)
}

func TestAPipeOutlastsItsTasks(t *testing.T) {
	f, lyon := pipedFleet(t)
	text := csvReadings + everyID
	f.submit("p", text)
	pipe := f.writer()
	f.send(pipe, "temp,id\n0,1\n0")
	f.awaitIDs("p", 1)

	text = strings.Replace(text, "readings;", "readings WHERE temp >= 0;", 1)
	require.Equal(t, api.StateKept, f.submit("p", text).Effect)
	f.send(pipe, ",2\n0,")
	f.awaitIDs("p", 2)

	f.stopPipeline("p")
	f.send(pipe, "3\n0,")
	f.submit("p", text)
	f.awaitIDs("p", 3)

	f.submit("p", csvReadings+"CREATE TABLE ids (id BIGINT) WITH ('connector' = 'filesystem', 'path' = 'ids.jsonl', 'scope' = 'local');\n"+
		"INSERT INTO ids SELECT id FROM readings;\n")
	f.await("the switch", func() bool { s := f.status("p"); return s.State == api.Running && len(s.Draining) == 0 })
	f.send(pipe, "4\n")
	f.await("the row", func() bool { return slices.Equal(f.lines("ids*.jsonl"), []string{`{"id":4}` + "\n"}) })
	require.NotContains(t, lyon.log(), "has failed")

	t.Log("The header also outlasts the node.")
	lyon.stop().start()
	f.send(f.writer(), "0,5\n")
	f.await("the next row", func() bool { return slices.Contains(f.lines("ids*.jsonl"), `{"id":5}`+"\n") })
	require.Empty(t, f.describe(lyon).Alarms)
}

func TestAPipeOutlastsItsWriters(t *testing.T) {
	f, _ := pipedFleet(t)
	f.submit("p", csvReadings+everyID)
	for i, text := range []string{"id,temp\n1,0\n", "id,temp\n2,0", "temp,id\n0,3\n", "0,4\n"} {
		pipe := f.writer()
		f.send(pipe, text)
		require.NoError(t, pipe.Close())
		f.awaitIDs("p", i+1)
	}
	f.awaitState("p", api.Running)
}

func TestATableThatIsMendedGetsTheRowsOfItsPipe(t *testing.T) {
	f, lyon := pipedFleet(t)
	f.submit("p", strings.Replace(csvReadings, "temp", "heat", 1)+everyID)
	f.send(f.writer(), "id,temp\n1,0\n2,0\n")
	lyon.awaitLog(`the header has no column`)
	f.submit("p", csvReadings+everyID)
	f.awaitIDs("p", 2)
}

func TestAFinishedTaskNeedsItsFilesNoMore(t *testing.T) {
	f := start(t)
	f.write("in/a.csv", "id,temp\n1,0\n2,0\n")
	lyon := f.spoke("lyon", "--source", "readings.path=in/*.csv")
	f.submit("p", csvReadings+everyID)
	f.awaitState("p", api.Finished)
	restart := func() {
		before := strings.Count(lyon.stop().log(), "has finished")
		lyon.start()
		f.await("the task to finish again", func() bool { return strings.Count(lyon.log(), "has finished") > before })
		f.await("its counts", func() bool { s := f.status("p"); return s.State == api.Finished && s.Read == 2 })
	}
	require.NoError(t, os.RemoveAll(f.path("in")))
	restart()
	require.Empty(t, f.describe(lyon).Alarms)

	f.write("in/b.csv", "id,temp\n3,0\n")
	restart()
	require.Contains(t, f.awaitAlarm(lyon, api.Loss), "in/b.csv is not read")
	require.NotContains(t, lyon.log(), "has failed")
	f.awaitIDs("p", 2)
}

func TestABusyPipeLosesNoRowToChanges(t *testing.T) {
	f, lyon := pipedFleet(t)
	text := func(version int) string {
		return fmt.Sprintf(`CREATE TABLE readings (ts TIMESTAMP(3), id BIGINT, WATERMARK FOR ts AS ts) WITH ('connector' = 'filesystem', 'format' = 'csv');
SELECT COUNT(*) AS n, SUM(id) AS ids FROM TUMBLE(readings, ts, INTERVAL '%d' HOUR) WHERE id > -%d GROUP BY window_start, window_end;
`, 1+version/2, version+1)
	}
	f.submit("p", text(0))
	out := bufio.NewWriter(f.writer()) // Its writes end in the middle of lines.
	changed, written := make(chan struct{}), make(chan total)
	go func() {
		var all total
		fmt.Fprintln(out, "ts,id")
		for {
			select {
			case <-changed:
				fmt.Fprintln(out, "2025-02-01 00:00:00,0")
				out.Flush()
				written <- all
				return
			default:
				all.N, all.IDs = all.N+1, all.IDs+all.N%1000
				fmt.Fprintf(out, "2025-01-01 00:00:00,%d\n", (all.N-1)%1000)
			}
		}
	}()
	for version := 1; version <= 4; version++ {
		f.submit("p", text(version))
		f.await("the change", func() bool {
			s := f.status("p")
			return s.State == api.Running && !slices.ContainsFunc(s.Tasks, func(task api.Task) bool { return task.Version != version+1 })
		})
	}
	close(changed)
	want := <-written
	f.await("all rows", func() bool { return sum(f.parse(f.results("p"))).N >= want.N })
	require.Equal(t, want, sum(f.parse(f.results("p"))))
	require.NotContains(t, lyon.log(), "has failed")
}
