//go:build unix

package main

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func (f folder) rename(from, to string) {
	require.NoError(f.t, os.Rename(filepath.Join(f.path, from), filepath.Join(f.path, to)))
}

func (f folder) makeFIFO(name string) {
	require.NoError(f.t, os.MkdirAll(filepath.Dir(filepath.Join(f.path, name)), 0o777))
	require.NoError(f.t, syscall.Mkfifo(filepath.Join(f.path, name), 0o666))
}

// sendTo writes text to a named pipe once that has a reader, and closes it.
func (f folder) sendTo(name, text string) {
	go func() { _ = os.WriteFile(filepath.Join(f.path, name), []byte(text), 0o666) }() // The results show a failure.
}

func TestStopLosesNoLineOfABusyPipe(t *testing.T) {
	t.Parallel()
	f := newFolder(t, map[string]string{"p.sql": `
		CREATE TABLE t (n BIGINT) WITH ('connector' = 'filesystem', 'path' = '-', 'format' = 'csv');
		CREATE TABLE o (n BIGINT) WITH ('connector' = 'filesystem', 'path' = 'o.csv');
		INSERT INTO o SELECT n FROM t;`})
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	go func() {
		defer w.Close()
		out := bufio.NewWriterSize(w, 1<<20) // Its writes end in the middle of lines.
		_, err := out.WriteString("n\n")
		for n := 1; err == nil; n++ {
			_, err = fmt.Fprintln(out, n)
		}
	}()
	p := f.command("run", "p.sql", "--report", "stop.json")
	p.cmd.Stdin = r
	require.NoError(t, p.cmd.Start())
	started := eventually(func() bool { return len(f.read("o.csv")) > len("n\n") })
	p.signal(os.Interrupt)
	_ = p.cmd.Wait() // A slow writer may leave a line unfinished, and that one is rejected.
	require.True(t, started)

	report, left := f.report("stop.json"), bufio.NewReader(r)
	require.LessOrEqual(t, report.Rejected, int64(1))
	if report.Rejected == 1 {
		_, err = left.ReadString('\n')
		require.NoError(t, err)
	}
	var next int64
	_, err = fmt.Fscanln(left, &next)
	require.NoError(t, err)
	require.Equal(t, report.Read+1, next)
	require.True(t, strings.HasSuffix(f.read("o.csv"), fmt.Sprintln(report.Written)))
	require.Equal(t, report.Read, report.Written+report.Rejected)
}

// minuteCounts has room for the state of only a small share of the rows that the tests give it.
const minuteCounts = `
SET 'state.max-memory' = '4 mb';
CREATE TABLE t (ts TIMESTAMP(3), k STRING, WATERMARK FOR ts AS ts - INTERVAL '1' MINUTE)
	WITH ('connector' = 'filesystem', 'path' = 'in/*.csv');
CREATE TABLE o (n BIGINT) WITH ('connector' = 'blackhole');
INSERT INTO o SELECT COUNT(*) FROM TUMBLE(t, ts, INTERVAL '1' MINUTE) GROUP BY window_start, window_end, k;
`

const keysPerMinute = 500

func minuteRows(from, to int) string {
	var text strings.Builder
	for minute := from; minute < to; minute++ {
		at := time.Date(2020, 1, 1, 0, minute, 0, 0, time.UTC).Format(time.DateTime)
		for k := range keysPerMinute {
			fmt.Fprintf(&text, "%s,device-%d\n", at, k)
		}
	}
	return text.String()
}

func TestStateDoesNotGrowWithTheNumberOfFiles(t *testing.T) {
	t.Parallel()
	const files = 400
	f := newFolder(t, map[string]string{"p.sql": minuteCounts})
	for i := range files { // Names run against time, and a bad row comes first.
		f.write(fmt.Sprintf("in/%03d.csv", files-i), "ts,k\nnever,"+strings.Repeat("x", i)+"\n"+minuteRows(i, i+1))
	}
	p := f.command("run", "p.sql").start().requireStatus(3)
	require.Contains(t, p.stderr.String(), "200,400 rows read, 0 late, 400 rejected, 200,000 written")
}

func TestPeekingMakesNoRowLate(t *testing.T) {
	t.Parallel()
	f := newFolder(t, map[string]string{
		"p.sql":    minuteCounts,
		"in/a.csv": "ts,k\n2020-01-01 00:10:00,a\n2020-01-01 00:09:00,b\n2020-01-01 00:08:59,late\n",
		"in/b.csv": "ts,k\n2999-01-01 00:00:00,future\n2020-01-01 00:01:00,c\n",
		"in/c.csv": "ts,k\n",
	})
	p := f.command("run", "p.sql").start().requireStatus(3)
	require.Contains(t, p.stderr.String(), "5 rows read, 1 late, 1 rejected, 3 written")
}

func TestALeadingPipeWaitsForItsSibling(t *testing.T) {
	t.Parallel()
	f := newFolder(t, map[string]string{"p.sql": strings.Replace(minuteCounts, "4 mb", "16 mb", 1)})
	f.makeFIFO("in/a.csv")
	f.makeFIFO("in/b.csv")
	rows := "ts,k\n" + minuteRows(0, 1500)
	p := f.command("run", "p.sql").start()
	f.sendTo("in/a.csv", rows)
	time.Sleep(500 * time.Millisecond) // Time enough to exhaust the budget, if a.csv were not held back.
	f.sendTo("in/b.csv", rows)
	p.requireStatus(0)
	require.Contains(t, p.stderr.String(), "1,500,000 rows read, 0 late, 0 rejected, 750,000 written")
}

// A named pipe keeps the table from ending, so that each run is stopped and the next carries on.
func TestAFinishedFileIsNeverReadAgain(t *testing.T) {
	t.Parallel()
	f := newFolder(t, map[string]string{
		"p.sql": `CREATE TABLE t (ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ('connector' = 'filesystem', 'path' = 'in/*.csv');
			CREATE TABLE o (n BIGINT) WITH ('connector' = 'filesystem', 'path' = 'o.csv');
			INSERT INTO o SELECT COUNT(*) FROM TUMBLE(t, ts, INTERVAL '1' MINUTE) GROUP BY window_start, window_end;`,
		"in/a.csv": "ts\n2020-01-01 00:00:00\n",
	})
	f.makeFIFO("in/live.csv")
	args := []string{"run", "p.sql", "--data-dir", "state", "--report", "stop.json"}
	runs := 0
	// Each run closes one more window, which it can do only once a.csv has ended.
	runAndStop := func() {
		runs++
		live, err := os.OpenFile(filepath.Join(f.path, "in/live.csv"), os.O_RDWR, 0)
		require.NoError(t, err)
		defer live.Close()
		_, err = fmt.Fprintf(live, "ts\n2020-01-01 00:%02d:00\n", runs)
		require.NoError(t, err)
		p := f.command(args...).start()
		p.await("a window", func() bool { return f.read("o.csv") == "n\n"+strings.Repeat("1\n", runs) })
		p.signal(os.Interrupt)
		p.requireStatus(0)
		require.EqualValues(t, 1+runs, f.report("stop.json").Read)
	}
	runAndStop()
	f.rename("in/a.csv", "away.csv")
	runAndStop()

	f.rename("away.csv", "in/a.1.csv")
	p := f.command(args...).start().requireStatus(2)
	require.Contains(t, p.stderr.String(), "in/a.1.csv has the size and the beginning of in/a.csv")

	f.rename("in/a.1.csv", "in/a.csv")
	runAndStop()
}
