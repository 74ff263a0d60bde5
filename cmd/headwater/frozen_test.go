//go:build unix

package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/datadir"
)

var freeze = flag.String("freeze", "", "write testdata/frozen/`NAME`.tar.gz from a run of this build")

// frozenPipeline keeps every kind of aggregate state. The print sink lets a test hold oslo in the
// middle of its file, by not reading standard output.
const frozenPipeline = `
CREATE TABLE t (ts TIMESTAMP(3), id BIGINT, pad STRING, WATERMARK FOR ts AS ts) WITH ('connector' = 'filesystem');
CREATE VIEW good AS SELECT ts, id FROM t WHERE 500 / MOD(id, 500) > 0;

CREATE TABLE near (id BIGINT) WITH ('connector' = 'filesystem', 'path' = 'out/near', 'format' = 'json', 'scope' = 'local');
INSERT INTO near SELECT id FROM good WHERE MOD(id, 100) = 1;

CREATE TABLE far (until TIMESTAMP(3), k STRING, n BIGINT, total BIGINT, mean DOUBLE, low BIGINT, high STRING, kinds BIGINT, spread DOUBLE)
WITH ('connector' = 'filesystem', 'path' = 'out/far.csv');
INSERT INTO far
SELECT window_end, k, COUNT(*), SUM(id), ROUND(AVG(id * 0.5e0), 3), MIN(id), MAX(CAST(id + 10000 AS STRING)),
  COUNT(DISTINCT MOD(id, 37)), ROUND(VAR_POP(id), 1)
FROM (SELECT *, CASE MOD(id, 2) WHEN 0 THEN 'even' ELSE 'odd' END AS k FROM TUMBLE(good, ts, INTERVAL '5' MINUTE))
GROUP BY window_start, window_end, k;

CREATE TABLE tap (pad STRING) WITH ('connector' = 'print', 'scope' = 'local');
INSERT INTO tap SELECT pad FROM t WHERE SITE() = 'oslo';
`

const frozenSites = `
sites:
  - {name: core, tier: hub, region: eu}
  - {name: oslo, tier: spoke, region: eu, sources: {t: {path: oslo.csv}}}
  - name: lyon
    tier: spoke
    region: eu
    sources:
      t:
        connector: datagen
        rows-per-second: "${RATE}"
        fields.ts.start: "2025-01-01 00:00:01"
        fields.ts.step: 1 s
        fields.id.kind: sequence
        fields.id.start: "1"
        fields.id.end: "4000"
`

// Each site reads the ids from 1 to frozenRows, a second apart. The fixtures depend on these and on
// frozenInput, which therefore never change.
const (
	frozenRows       = 4000
	frozenWindowRows = 300
)

func frozenTime(id int) string {
	return time.Date(2025, 1, 1, 0, 0, id, 0, time.UTC).Format(time.RFC3339)
}

func frozenInput() string {
	text := bytes.NewBufferString("ts,id,pad\n")
	for id := 1; id <= frozenRows; id++ {
		fmt.Fprintf(text, "%s,%d,%s\n", frozenTime(id), id, strings.Repeat("x", 1000))
	}
	return text.String()
}

// TestFrozenDataDirectories finishes each run that an earlier build left in testdata/frozen: stopped
// in mid-file and mid-window, with frames in the outbox of a site that was cut off. When a stored
// format changes, keep the fixtures of all releases and add one:
//
//	go test ./cmd/headwater -run Frozen -freeze NAME
func TestFrozenDataDirectories(t *testing.T) {
	t.Parallel()
	if *freeze != "" {
		archive := packFolder(stoppedRun(t))
		require.NoError(t, os.WriteFile(filepath.Join("testdata", "frozen", *freeze+".tar.gz"), archive, 0o666))
	}
	paths, err := filepath.Glob(filepath.Join("testdata", "frozen", "*.tar.gz"))
	require.NoError(t, err)
	var manifests string
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			f := unpackFolder(t, path)
			manifests += f.read("state/headwater.json")
			f.write("oslo.csv", frozenInput())
			p := f.command("run", "p.sql", "--topology", "sites.yaml", "--data-dir", "state", "--report", "r.json").
				env("RATE=unlimited").start().requireStatus(3)

			report := f.report("r.json")
			require.True(t, report.Resumed && report.Finished)
			require.EqualValues(t, 2*frozenRows, report.Read)
			require.Less(t, strings.Count(p.stdout.String(), "\n"), frozenRows, "oslo must not start again")
			require.Len(t, slices.Compact(f.lines("state/rejects/*")), 2*frozenRows/500)
			require.Len(t, f.lines("state/rejects/*"), 2*frozenRows/500)
			var near []string
			for id := 1; id <= frozenRows; id += 100 {
				near = append(near, fmt.Sprintf("{\"id\":%d}\n", id))
			}
			require.ElementsMatch(t, near, f.lines("out/near/part-lyon-*"))
			require.ElementsMatch(t, near, f.lines("out/near/part-oslo-*"))
			requireFrozenWindows(t, f.lines("out/far.csv"))
		})
	}
	require.Contains(t, manifests, fmt.Sprintf(`"version":%d,`, datadir.Version), "this version has no fixture")
}

// requireFrozenWindows works each window out from the ids. lines are sorted, so the header is last.
func requireFrozenWindows(t *testing.T, lines []string) {
	require.Len(t, lines, 2*(frozenRows/frozenWindowRows+1)+1)
	for i, line := range lines[:len(lines)-1] {
		first, parity := i/2*frozenWindowRows, i%2
		var ids []int
		var sum, squares float64
		kinds := map[int]bool{}
		for id := first + parity; id < first+frozenWindowRows && id <= frozenRows; id += 2 {
			if id%500 != 0 {
				ids, kinds[id%37] = append(ids, id), true
				sum, squares = sum+float64(id), squares+float64(id*id)
			}
		}
		n := float64(len(ids))
		fields := strings.Split(strings.TrimSpace(line), ",")
		require.Equal(t, []string{frozenTime(first + frozenWindowRows), []string{"even", "odd"}[parity]}, fields[:2])
		for j, want := range []float64{
			2 * n, 2 * sum, sum / n / 2, float64(ids[0]), float64(ids[len(ids)-1] + 10000), float64(len(kinds)), squares/n - sum*sum/n/n,
		} {
			var got float64
			_, err := fmt.Sscan(fields[2+j], &got)
			require.NoError(t, err)
			require.InDelta(t, want, got, 0.051, "column %d of %s", 3+j, line)
		}
	}
}

// stoppedRun runs the pipeline twice, first connected and then with lyon cut off, and stops it each time.
func stoppedRun(t *testing.T) folder {
	f := newFolder(t, map[string]string{
		"p.sql": frozenPipeline, "sites.yaml": frozenSites, "cut.yaml": frozenSites + lyonIsCut, "oslo.csv": frozenInput(),
	})
	// near counts the hundreds of ids that a site has begun.
	near := func(site string) int { return len(f.lines("out/near/part-" + site + "-*")) }
	for i, topology := range []string{"sites.yaml", "cut.yaml"} {
		// One core keeps the blocks that are read ahead, and that a stop must finish, few.
		p := f.command("run", "p.sql", "--topology", topology, "--data-dir", "state").env("RATE=500", "GOMAXPROCS=1")
		pipe := p.startOnPipe()
		p.await("lyon to pass some windows", func() bool { return near("lyon") >= 8*(i+1) })
		p.signal(os.Interrupt)
		time.Sleep(200 * time.Millisecond) // If the stop has not begun by then, the checks below say so.
		_, err := io.Copy(io.Discard, pipe)
		require.NoError(t, err)
		p.requireStatus(3)
	}
	written := (len(f.lines("out/far.csv")) - 1) / 2 * frozenWindowRows / 100
	require.Positive(t, written, "the hub must have closed a window")
	for _, site := range []string{"lyon", "oslo"} {
		require.Greater(t, near(site), written+2*frozenWindowRows/100, "%s must have closed windows that the hub has not", site)
		require.Less(t, near(site), frozenRows/100, "%s must be in the middle of its input", site)
	}
	require.NoError(t, errors.Join(os.Remove(filepath.Join(f.path, "oslo.csv")), os.Remove(filepath.Join(f.path, "cut.yaml"))))
	return f
}

// packFolder keeps names and contents, and no owner or time.
func packFolder(f folder) []byte {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	w := tar.NewWriter(zipped)
	err := fs.WalkDir(os.DirFS(f.path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755})
		}
		text := f.read(name)
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(text))}); err != nil {
			return err
		}
		_, err = io.WriteString(w, text)
		return err
	})
	require.NoError(f.t, errors.Join(err, w.Close(), zipped.Close()))
	return archive.Bytes()
}

func unpackFolder(t *testing.T, path string) folder {
	archive, err := os.ReadFile(path)
	require.NoError(t, err)
	zipped, err := gzip.NewReader(bytes.NewReader(archive))
	require.NoError(t, err)
	f, r := newFolder(t, nil), tar.NewReader(zipped)
	for {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return f
		}
		require.NoError(t, err)
		require.True(t, filepath.IsLocal(header.Name), header.Name)
		if header.Typeflag == tar.TypeDir {
			require.NoError(t, os.MkdirAll(filepath.Join(f.path, header.Name), 0o777))
			continue
		}
		data, err := io.ReadAll(r)
		require.NoError(t, err)
		f.write(header.Name, string(data))
	}
}
