//go:build unix

package main

import (
	"bufio"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// livePipeline copies standard input to a local file, and sums each minute in a global one.
const livePipeline = `
CREATE TABLE t (ts TIMESTAMP(3), n INT, WATERMARK FOR ts AS ts) WITH ('connector' = 'filesystem', 'path' = '-', 'format' = 'csv');
CREATE TABLE near (n INT) WITH ('connector' = 'filesystem', 'path' = 'local.csv', 'scope' = 'local');
CREATE TABLE far (total BIGINT) WITH ('connector' = 'filesystem', 'path' = 'global.csv');
INSERT INTO near SELECT n FROM t;
INSERT INTO far SELECT SUM(n) FROM TUMBLE(t, ts, INTERVAL '1' MINUTE) GROUP BY window_start, window_end;
`

const (
	oneSpoke = `
sites:
  - {name: core, tier: hub, region: eu}
  - {name: lyon, tier: spoke, region: eu, sources: {t: {}}}
`
	lyonIsCut = "events: [{at: 0s, cut: lyon, for: 24h}]\n"

	// firstRows close one window and leave one open, to which laterRows add.
	firstRows = "ts,n\n2025-01-01 00:00:10,1\n2025-01-01 00:00:20,2\n2025-01-01 00:01:10,10\n"
	laterRows = "ts,n\n2025-01-01 00:01:20,20\n"
)

func liveFolder(t *testing.T) folder {
	return newFolder(t, map[string]string{"p.sql": livePipeline, "sites.yaml": oneSpoke, "cut.yaml": oneSpoke + lyonIsCut})
}

// feedFirstRows returns once the process has read them all, and waits on a quiet pipe.
func feedFirstRows(f folder, p *process) {
	p.feed(firstRows)
	p.await("the local results", func() bool { return f.read("local.csv") == "n\n1\n2\n10\n" })
}

// requireCarriesOn finishes a run that was interrupted after firstRows.
func requireCarriesOn(f folder, args ...string) {
	p := f.command(args...).start()
	p.feed(laterRows)
	require.NoError(f.t, p.stdin.Close())
	p.requireStatus(0)
	require.Regexp(f.t, `^Carrying on from the checkpoints in state\.\nDone in .*: 4 rows read, 0 late, 0 rejected, 6 written\.\n`, p.stderr.String())
	require.Equal(f.t, "n\n1\n2\n10\n20\n", f.read("local.csv"))
	require.Equal(f.t, "total\n3\n30\n", f.read("global.csv"))
}

func TestSignalStopsCleanlyAndRerunCarriesOn(t *testing.T) {
	t.Parallel()
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		for _, mode := range modes() {
			t.Run(signal.String()+"/"+mode.name, func(t *testing.T) {
				t.Parallel()
				f := liveFolder(t)
				args := append([]string{"run", "p.sql", "--data-dir", "state", "--report", "r.json"}, mode.flags...)
				p := f.command(args...).start()
				feedFirstRows(f, p)
				p.await("the closed window", func() bool { return f.read("global.csv") == "total\n3\n" })
				p.signal(signal)
				p.requireStatus(0)
				require.Regexp(t, `^Stopped in .*: 3 rows read, 0 late, 0 rejected, 4 written\.\n`, p.stderr.String())
				require.Contains(t, p.stderr.String(), "Run the same command again to carry on.\n")
				require.Empty(t, p.stdout.String())
				require.False(t, f.report("r.json").Finished)
				require.Equal(t, "total\n3\n", f.read("global.csv"), "a stop must leave the open window open")
				requireCarriesOn(f, args...)
			})
		}
	}
}

func TestStopWithoutDataDirSaysWhatIsLost(t *testing.T) {
	t.Parallel()
	f := liveFolder(t)
	p := f.command("run", "p.sql").start()
	feedFirstRows(f, p)
	p.signal(os.Interrupt)
	p.requireStatus(0)
	require.Regexp(t, `^Stopped in .*\nWindows that were still open were not written\. With --data-dir`, p.stderr.String())
	require.Equal(t, "total\n3\n", f.read("global.csv"))
}

func TestCutLinkHoldsOnlyGlobalResults(t *testing.T) {
	t.Parallel()
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			f := liveFolder(t)
			p := f.command("run", "p.sql", "--topology", "cut.yaml", "--data-dir", "state", "--report", "r.json").start()
			feedFirstRows(f, p)
			p.signal(signal)
			p.requireStatus(0)
			require.Regexp(t, `^lyon is cut off for 24h.*\nStopped in .*: 3 rows read, 0 late, 0 rejected, 3 written\.\n`, p.stderr.String())
			require.Equal(t, "total\n", f.read("global.csv"))

			// The first window's partial exists only in lyon's outbox: a pipe cannot be read again.
			requireCarriesOn(f, "run", "p.sql", "--topology", "sites.yaml", "--data-dir", "state")
		})
	}
}

func TestResultAppearsBeforeInputEnds(t *testing.T) {
	t.Parallel()
	for _, mode := range modes() {
		t.Run(mode.name, func(t *testing.T) {
			t.Parallel()
			f := liveFolder(t)
			f.write("p.sql", `CREATE TABLE t (n INT) WITH ('connector' = 'filesystem', 'path' = '-', 'format' = 'json');
				SELECT n + 1 AS m FROM t;`)
			p := f.command(append([]string{"run", "p.sql"}, mode.flags...)...).start()
			p.feed("{\"n\":1}\n{\"n\":")
			p.await("the first result", func() bool { return p.stdout.String() == "{\"m\":2}\n" })
			p.feed("2}\n")
			p.await("the second result", func() bool { return p.stdout.String() == "{\"m\":2}\n{\"m\":3}\n" })
			require.NoError(t, p.stdin.Close())
			p.requireStatus(0)
		})
	}
}

func TestIdleTimeoutClosesWindowOverQuietInput(t *testing.T) {
	t.Parallel()
	for _, mode := range modes() {
		t.Run(mode.name, func(t *testing.T) {
			t.Parallel()
			f := liveFolder(t)
			f.write("p.sql", strings.NewReplacer("MINUTE", "SECOND",
				"'csv'", "'csv', 'scan.watermark.idle-timeout' = '50 ms', 'scan.watermark.max-future' = '1 d'").Replace(livePipeline))
			p := f.command(append([]string{"run", "p.sql"}, mode.flags...)...).start()
			// An idle split that has shown no row goes by the clock. A row that is ahead of the clock
			// is not late, however slowly the process starts.
			p.feed("ts,n\n" + time.Now().Add(time.Hour).UTC().Format(time.DateTime) + ".9,7\n")
			p.await("the window", func() bool { return f.read("global.csv") == "total\n7\n" })
			require.NoError(t, p.stdin.Close())
			p.requireStatus(0)
			require.Contains(t, p.stderr.String(), "1 row read, 0 late, 0 rejected, 2 written")
		})
	}
}

// endlessPipeline writes to standard output for as long as anything reads it.
const endlessPipeline = `
CREATE TABLE t (n BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = 'unlimited');
SELECT n FROM t;
`

func TestClosedPipeEndsQuietly(t *testing.T) {
	t.Parallel()
	calls := map[string][]string{
		"run":      {"run", "p.sql"},
		"data-dir": {"run", "p.sql", "--data-dir", "state"},
		"central":  {"run", "p.sql", "--topology", "sites.yaml", "--placement", "central"},
		"demo":     {"demo"},
	}
	for name, args := range calls {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newFolder(t, map[string]string{"p.sql": endlessPipeline, "sites.yaml": oneSpoke}).command(args...)
			pipe := p.startOnPipe()
			_, err := bufio.NewReader(pipe).ReadString('\n')
			require.NoError(t, err)
			require.NoError(t, pipe.Close())
			p.requireStatus(0)
			require.Empty(t, p.stderr.String())
		})
	}
}

func TestClosedPipeThatCutsAFileShortIsAFailure(t *testing.T) {
	t.Parallel()
	p := newFolder(t, map[string]string{"p.sql": endlessPipeline + `
		CREATE TABLE o (n BIGINT) WITH ('connector' = 'filesystem', 'path' = 'o.csv');
		INSERT INTO o SELECT n FROM t;`}).command("run", "p.sql")
	require.NoError(t, p.startOnPipe().Close())
	p.requireStatus(1)
	require.Contains(t, p.stderr.String(), "before its other sinks were complete")
}

func TestSecondSignalEndsStopThatCannotFinish(t *testing.T) {
	t.Parallel()
	// The one row is longer than a pipe's buffer, so writing it blocks while nothing reads.
	p := newFolder(t, map[string]string{"p.sql": `
		CREATE TABLE t (s STRING) WITH ('connector' = 'datagen', 'number-of-rows' = '1', 'fields.s.length' = '1000000');
		SELECT s, s AS again FROM t;`}).command("run", "p.sql")
	_, err := p.startOnPipe().Read(make([]byte, 1))
	require.NoError(t, err)
	p.awaitOrEnd("a signal to end it", func() bool {
		p.signal(syscall.SIGTERM)
		return false
	})
	p.requireStatus(signalled)
}
