package filesystem

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/connector"
)

func rowsOf(from, to int) *batch.Batch {
	b := batch.New(testSchema())
	for id := from; id < to; id++ {
		b.AppendRow(batch.Value{Int: int64(id)}, batch.Value{Text: "n"})
	}
	return b
}

func sinkOf(t require.TestingT, table connector.Table) connector.Sink {
	sink := Connector().NewSink(table, testSchema())
	require.NoError(t, table.Options.Err())
	return sink
}

func openSink(t require.TestingT, table connector.Table, state []byte) connector.Sink {
	sink := sinkOf(t, table)
	require.NoError(t, sink.Open(state))
	return sink
}

// runSink writes each batch in a fresh run, and returns its last state.
func runSink(t require.TestingT, table connector.Table, batches ...*batch.Batch) []byte {
	sink := openSink(t, table, nil)
	for _, b := range batches {
		require.NoError(t, sink.Write(b))
	}
	state, err := sink.Checkpoint()
	require.NoError(t, err)
	require.NoError(t, sink.Close())
	return state
}

func contents(t require.TestingT, dir string) map[string]string {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	files := map[string]string{}
	for _, e := range entries {
		text, err := os.ReadFile(filepath.Join(dir, e.Name()))
		require.NoError(t, err)
		files[e.Name()] = string(text)
	}
	return files
}

func TestEachRowIsThereOnceAfterAnyCrashes(t *testing.T) {
	for _, path := range []string{"out/a.csv", "out/a.csv.gz", "out/a.csv.zst", "out"} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			table := func() connector.Table {
				if path == "out" {
					return tableIn(dir, "path", path, "format", "csv", "sink.rolling-policy.file-size", "40")
				}
				return tableIn(dir, "path", path)
			}
			rapid.Check(t, func(t *rapid.T) {
				require.NoError(t, os.RemoveAll(filepath.Join(dir, "out")))
				written := crashRepeatedly(t, table)
				var ids []string
				for _, r := range openAll(t, tableIn(dir, "path", "out", "format", "csv")) {
					for _, line := range r.mustRest(t) {
						ids = append(ids, strings.Fields(line)[1])
					}
				}
				require.Len(t, ids, written)
				for i, id := range ids {
					require.Equal(t, strconv.Itoa(i), id)
				}
			})
		})
	}
}

// crashRepeatedly takes a sink through random steps, and returns how many rows should be there.
func crashRepeatedly(t *rapid.T, table func() connector.Table) int {
	s := openSink(t, table(), nil)
	state, err := s.Checkpoint()
	require.NoError(t, err)
	written, committed := 0, 0
	for _, step := range rapid.SliceOfN(rapid.SampledFrom([]string{"write", "write", "flush", "checkpoint", "crash"}), 0, 12).Draw(t, "steps") {
		switch step {
		case "write":
			require.NoError(t, s.Write(rowsOf(written, written+5)))
			written += 5
		case "flush":
			require.NoError(t, s.Flush())
		case "checkpoint":
			state, err = s.Checkpoint()
			require.NoError(t, err)
			committed = written
		case "crash":
			file := s.(*sink).out.file
			_, err := file.WriteString("a torn wri")
			require.NoError(t, err)
			require.NoError(t, file.Close())
			s, written = openSink(t, table(), state), committed
		}
	}
	require.NoError(t, s.Close())
	return written
}

func TestFreshRunReplacesAFile(t *testing.T) {
	dir := t.TempDir()
	runSink(t, tableIn(dir, "path", "a.csv"), rowsOf(0, 9))
	state := runSink(t, tableIn(dir, "path", "a.csv"), rowsOf(1, 2))
	require.Equal(t, map[string]string{"a.csv": "id,note\n1,n\n"}, contents(t, dir))
	require.Equal(t, "01 00 0c b4 86 b6 f7 08 b3 96 95 95 01", fmt.Sprintf("% x", state), "the stored format is pinned")
}

func TestFreshRunLeavesEarlierPartsAlone(t *testing.T) {
	dir := t.TempDir()
	table := tableIn(dir, "path", ".", "format", "csv", "sink.rolling-policy.file-size", "1")
	put(t, dir, "part-lyon-2-000007.csv", []byte("another site's"))
	first := runSink(t, table, rowsOf(0, 1), rowsOf(1, 2))
	second := runSink(t, table, rowsOf(2, 3))
	require.ErrorContains(t, sinkOf(t, table).Open(first), "another run has since written to the folder")
	require.NoError(t, openSink(t, table, second).Close())
	require.Equal(t, map[string]string{
		"part-lyon-000000.csv":    "id,note\n0,n\n",
		"part-lyon-000001.csv":    "id,note\n1,n\n",
		".part-lyon-000002.start": "",
		"part-lyon-000002.csv":    "id,note\n2,n\n",
		"part-lyon-2-000007.csv":  "another site's",
	}, contents(t, dir))
	require.Equal(t, []string{filepath.Join(dir, "part-lyon-000000.csv")}, sinkOf(t, table).(connector.Files).Paths())
}

func TestSiteNameStaysInTheFolder(t *testing.T) {
	dir := t.TempDir()
	table := tableIn(dir, "path", "out.d/", "format", "json")
	table.Site = "../a"
	runSink(t, table)
	require.Equal(t, map[string]string{"part-..%2Fa-000000.jsonl": ""}, contents(t, filepath.Join(dir, "out.d")))
}

func TestResumeRefusesAChangedFile(t *testing.T) {
	dir := t.TempDir()
	table := tableIn(dir, "path", "a.csv")
	state := runSink(t, table, rowsOf(0, 2))
	for text, want := range map[string]string{
		"id,note\n":                "it has 8 bytes, though an earlier run wrote 16",
		"id,note\n7,n\n8,n\n9,n\n": "it no longer holds what an earlier run wrote",
	} {
		put(t, dir, "a.csv", []byte(text))
		require.ErrorContains(t, sinkOf(t, table).Open(state), "a.csv: "+want)
		require.Equal(t, text, contents(t, dir)["a.csv"])
	}
	require.NoError(t, os.Remove(filepath.Join(dir, "a.csv")))
	require.ErrorContains(t, sinkOf(t, table).Open(state), "a.csv: it is gone")
}

func TestGzipIsReadableAfterFlushAndWhenEmpty(t *testing.T) {
	dir := t.TempDir()
	unzip := func() (string, error) {
		r, err := gzip.NewReader(strings.NewReader(contents(t, dir)["a.jsonl.gz"]))
		require.NoError(t, err)
		text, err := io.ReadAll(r)
		return string(text), err
	}
	table := tableIn(dir, "path", "a.jsonl.gz")
	require.NoError(t, openSink(t, table, nil).Close())
	text, err := unzip()
	require.NoError(t, err)
	require.Empty(t, text)

	sink := openSink(t, table, nil)
	defer sink.Close()
	require.NoError(t, sink.Write(rowsOf(0, 2)))
	require.NoError(t, sink.Flush())
	text, _ = unzip()
	require.Equal(t, jsonRows(0, 2), text)
}

func TestStandardOutputAndNull(t *testing.T) {
	for path, want := range map[string]string{"-": "id,note\n0,n\n", "/dev/stdout": "id,note\n0,n\n", os.DevNull: ""} {
		var stdout bytes.Buffer
		table := tableIn("", "path", path, "format", "csv")
		table.Stdout = &stdout
		require.Equal(t, []byte{}, runSink(t, table, rowsOf(0, 1)))
		require.Equal(t, want, stdout.String())
	}
}

func TestPathOfTheWrongKind(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, "a.csv/file", nil)
	require.ErrorContains(t, sinkOf(t, tableIn(dir, "path", "a.csv")).Open(nil), "it is a folder")
	require.ErrorContains(t, sinkOf(t, tableIn(dir, "path", "a.csv/file", "format", "csv")).Open(nil), "it is a file")
	require.ErrorContains(t, sinkOf(t, tableIn(dir, "path", "a.csv/file/b.csv")).Open(nil), "cannot write "+dir)

	table := tableIn(dir, "path", "b.csv", "sink.rolling-policy.file-size", "1 mb")
	Connector().NewSink(table, testSchema())
	require.ErrorContains(t, table.Options.Err(), "needs a folder")
}
