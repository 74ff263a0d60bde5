//go:build unix

package filesystem

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// requireWaits checks that a Read has nothing to return, and gives up when its context ends.
func requireWaits(t *testing.T, r *reading) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := r.next(ctx)
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestPipeDeliversRecordsAsTheyArrive(t *testing.T) {
	for _, kind := range []compression{plain, gzipped, zstandard} {
		stdin, writer, err := os.Pipe()
		require.NoError(t, err)
		defer stdin.Close()
		send := func(text string) {
			_, err := writer.Write(pack(t, kind, text))
			require.NoError(t, err)
		}
		table := tableIn("", "path", "-", "format", "csv")
		table.Stdin = stdin
		require.True(t, sourceOf(t, table).Live())
		r := openOne(t, table)
		require.EqualValues(t, -1, r.Size())

		requireWaits(t, r)
		send("\n")
		requireWaits(t, r)
		before := time.Now()
		send("id,note\n1,a\n2,")
		lines, err := r.next(t.Context())
		require.NoError(t, err)
		require.Equal(t, []string{`stdin:3 1 "a"`}, lines)
		require.WithinRange(t, r.last.Arrived, before, time.Now())

		send("half")
		requireWaits(t, r)
		send(" and half\n3,c")
		require.NoError(t, writer.Close())
		require.Equal(t, []string{`stdin:4 2 "half and hal"`, `stdin:5 3 "c"`}, r.mustRest(t))
	}
}

func TestResumedPipeReadsOn(t *testing.T) {
	var position []byte
	for range 2 {
		stdin, writer := io.Pipe()
		go func() {
			_, err := io.WriteString(writer, "id,note\n1,a\n")
			writer.CloseWithError(err)
		}()
		table := tableIn("", "path", "-", "format", "csv")
		table.Stdin = stdin
		r := openOne(t, table)
		if position != nil {
			require.NoError(t, r.Resume(position))
		}
		require.Equal(t, []string{`stdin:2 1 "a"`}, r.mustRest(t))
		position = r.last.Position
	}
}

func TestNamedPipeJoinsASinkToASource(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "fifo"), 0o666))
	table := tableIn(dir, "path", "fifo", "format", "csv")
	require.True(t, sourceOf(t, table).Live())
	r := openOne(t, table)
	requireWaits(t, r)

	sink := openSink(t, table, nil)
	require.NoError(t, sink.Write(rowsOf(1, 2)))
	state, err := sink.Checkpoint()
	require.NoError(t, err)
	require.Equal(t, []byte{}, state)
	lines, err := r.next(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{`fifo:2 1 "n"`}, lines)
	require.NoError(t, sink.Close())
	require.Empty(t, r.mustRest(t))
}

func TestGivingUpOnANamedPipeEndsItsOpenCall(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	require.NoError(t, syscall.Mkfifo(path, 0o666))
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	file, err := openWhenWritten(ctx, path, false)
	require.NoError(t, err)
	require.NoError(t, file.Close())
}

func TestFolderFollowsLinksButNotInCircles(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, "elsewhere/a.csv", nil)
	put(t, dir, "in/b.csv", nil)
	require.NoError(t, os.Symlink("../elsewhere", filepath.Join(dir, "in", "link")))
	require.NoError(t, os.Symlink(".", filepath.Join(dir, "in", "self")))
	readings := openAll(t, tableIn(dir, "path", "in", "format", "csv"))
	require.Len(t, readings, 2)
	require.Equal(t, "in/link/a.csv", readings[1].Name())
}

func TestFailedWriteIsNeverCheckpointed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	require.NoError(t, syscall.Mkfifo(path, 0o666))
	reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	require.NoError(t, err)
	sink := openSink(t, tableIn("", "path", path, "format", "json"), nil)
	require.NoError(t, reader.Close())
	require.NoError(t, sink.Write(rowsOf(0, 1)))
	require.ErrorIs(t, sink.Flush(), syscall.EPIPE)
	_, err = sink.Checkpoint()
	require.ErrorContains(t, err, "cannot write "+path)
	require.ErrorIs(t, sink.Close(), syscall.EPIPE)
}
