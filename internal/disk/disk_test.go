package disk_test

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/disk"
	"github.com/headwater/headwater/internal/disk/disktest"
)

func TestWriteFileReplacesAndNamesItsPath(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a")
	require.NoError(t, disk.WriteFile(path, []byte("first"), 0o600))
	require.NoError(t, disk.WriteFile(path, []byte("next"), 0o600))
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "next", string(text))

	path = filepath.Join(t.TempDir(), "gone", "a")
	err = disk.WriteFile(path, nil, 0o600)
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.ErrorContains(t, err, "write "+path+": ")
	require.False(t, disk.IsFull(err))
}

func TestWriteFileOnAFullDiskKeepsTheOldOne(t *testing.T) {
	disktest.Small(t, 1<<20, func(dir string) {
		path := filepath.Join(dir, "a")
		require.NoError(t, disk.WriteFile(path, []byte("old"), 0o600))
		require.True(t, disk.IsFull(disk.WriteFile(path, make([]byte, 2<<20), 0o600)))
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, "old", string(text))
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.Len(t, entries, 1)
	})
}

func TestWatchTellsOnceEachWayAndGivesUpItsBallast(t *testing.T) {
	const size = 10 << 20
	disktest.Small(t, size, func(dir string) {
		synctest.Test(t, func(t *testing.T) {
			const reserve = size / 10 // However much is asked for.
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			changes := make(chan bool, 100)
			go disk.Watch(ctx, dir, 1<<30, func(full bool, _ int64) { changes <- full })
			settle := func() (told []bool) {
				time.Sleep(5 * time.Minute)
				synctest.Wait()
				for len(changes) > 0 {
					told = append(told, <-changes)
				}
				return told
			}
			ballast := filepath.Join(dir, "ballast")
			require.Empty(t, settle())
			require.FileExists(t, ballast)

			free := disktest.Fill(t, dir, 0)
			require.Equal(t, []bool{true}, settle())
			require.NoError(t, disk.WriteFile(filepath.Join(dir, "checkpoint"), make([]byte, reserve/8), 0o600))

			free()
			free = disktest.Fill(t, dir, reserve*5/4)
			require.Empty(t, settle(), "just above the reserve is not enough")
			require.NoFileExists(t, ballast)

			free()
			require.Equal(t, []bool{false}, settle())
			require.FileExists(t, ballast)
		})
	})
}

func TestRoomyDiskHasNoBallast(t *testing.T) {
	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	disk.Watch(ctx, dir, 4096, func(bool, int64) { t.Error("the disk is not full") })
	require.NoFileExists(t, filepath.Join(dir, "ballast"))
}
