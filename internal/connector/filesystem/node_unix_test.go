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

	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/disk"
	"github.com/headwater/headwater/internal/disk/disktest"
)

func TestFullDiskLeavesNoTornOrDoubledRow(t *testing.T) {
	disktest.Small(t, 1<<20, func(root string) {
		for _, path := range []string{"a.csv", "a.csv.zst", "./"} {
			for _, held := range []bool{false, true} {
				for _, spare := range []int64{0, 4 << 10, 8 << 10} {
					dir, err := os.MkdirTemp(root, "")
					require.NoError(t, err)
					k := newTask(t, path).start(dir, held).write(3).commit()
					free := disktest.Fill(t, root, spare)
					require.True(t, disk.IsFull(k.writeUntilItFails()))
					_ = k.sink.Close()
					if again := sinkOf(t, k.table(dir, held)); again.Open(k.state) == nil {
						require.NoError(t, again.Close())
					}
					free()
					k.start(dir, held).write(3).commit().stop()
					require.Equal(t, upTo(k.committed), idsIn(t, dir))
					require.Empty(t, k.notices)
					require.NoError(t, os.RemoveAll(dir))
				}
			}
		}
	})
}

func (k *task) writeUntilItFails() error {
	for {
		if err := k.sink.Write(rowsOf(k.written, k.written+700)); err != nil {
			return err
		}
		k.written += 700
		state, err := k.sink.Checkpoint()
		if err != nil {
			return err
		}
		k.state, k.committed = state, k.written
		if holder, ok := k.sink.(connector.Holder); ok {
			if err := holder.Commit(); err != nil {
				return err
			}
		}
	}
}

func TestUnattendedPipeIsNotAwaitedForGood(t *testing.T) {
	eachMode(t, func(t *testing.T, dir string, held bool) {
		path := filepath.Join(dir, "a.csv")
		require.NoError(t, syscall.Mkfifo(path, 0o666))
		k := newTask(t, "a.csv")
		require.ErrorContains(t, sinkOf(t, k.table(dir, held)).Open(nil), "start the program that reads it")

		reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		require.NoError(t, err)
		defer reader.Close()
		k.start(dir, held).write(1).commit().stop()
		text, err := io.ReadAll(reader)
		require.NoError(t, err)
		require.Equal(t, "id,note\n0,n\n", string(text))
	})
}

func TestStuckReaderEndsAnUnattendedWrite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	require.NoError(t, syscall.Mkfifo(path, 0o666))
	reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	require.NoError(t, err)
	defer reader.Close()
	out, err := openStream(path, true)
	require.NoError(t, err)
	defer out.close()
	if out.patience == 0 {
		t.Skip("writes to a named pipe have no deadline here")
	}
	out.patience = time.Millisecond
	require.ErrorIs(t, out.writeText(make([]byte, 4<<20)), os.ErrDeadlineExceeded)
}

func TestSourceRestartsLeakNothingAndEndNoPipe(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, "in/a.jsonl", pack(t, zstandard, jsonRows(0, 100)))
	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "fifo"), 0o666))
	descriptors := func() int {
		entries, err := os.ReadDir("/dev/fd")
		if err != nil {
			t.Skip("descriptors cannot be counted here: ", err)
		}
		return len(entries)
	}
	before := descriptors()
	for i := range 60 {
		files := tableIn(dir, "path", "in", "format", "json")
		files.BlockBytes = 64
		file, fifo := openOne(t, files), openOne(t, tableIn(dir, "path", "fifo", "format", "json"))
		_, err := file.next(t.Context())
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		_, err = fifo.next(ctx)
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded)
		if i%2 == 0 {
			writer, err := os.OpenFile(filepath.Join(dir, "fifo"), os.O_RDWR, 0)
			require.NoError(t, err)
			_, err = writer.WriteString(jsonRows(i, i+1))
			require.NoError(t, err)
			lines, err := fifo.next(t.Context())
			require.NoError(t, err)
			require.Len(t, lines, 1)
			require.NoError(t, writer.Close())
		}
		require.NoError(t, file.Close())
		require.NoError(t, fifo.Close())
	}
	require.Eventually(t, func() bool { return descriptors() <= before }, time.Minute, time.Millisecond)
}
