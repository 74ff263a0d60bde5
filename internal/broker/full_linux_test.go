package broker

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/disk"
)

func smallDisk(t *testing.T, dir string) {
	require.NoError(t, os.MkdirAll(dir, 0o700))
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=2m"); err != nil {
		t.Skipf("a full disk needs the right to mount a tmpfs: %v", err)
	}
	t.Cleanup(func() { require.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
}

// fillDisk leaves so many bytes free, until free is called.
func fillDisk(t *testing.T, dir string, leave int64) (free func()) {
	path := filepath.Join(dir, "filler")
	require.True(t, disk.IsFull(os.WriteFile(path, make([]byte, 2<<20+1), 0o600)))
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.NoError(t, os.Truncate(path, max(info.Size()-leave, 0)))
	return func() { require.NoError(t, os.Remove(path)) }
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	for leave := int64(0); leave <= 40<<10; leave += 4 << 10 {
		var told losses
		c := Config{Dir: t.TempDir(), Salvage: told.add}
		smallDisk(t, c.Dir)
		b := start(t, c)
		s := named(t, b, "s")
		require.NoError(t, s.Append(0, payload(1)))
		free := fillDisk(t, c.Dir, leave)
		fine := func(err error) bool {
			require.True(t, err == nil || disk.IsFull(err), "%d bytes left: %v", leave, err)
			return err == nil
		}
		if leave%(8<<10) == 0 {
			_, err := local(t, b).OpenStream("other")
			fine(err)
		}
		acknowledged := uint64(1)
		for fine(s.Append(acknowledged, payload(acknowledged+1))) {
			acknowledged++
		}
		fine(s.Append(acknowledged, payload(acknowledged+1)))
		fine(s.TrimBefore(min(2, acknowledged)))
		b.Close()
		if b, err := Start(c); fine(err) {
			_, err = open(b)
			fine(err)
			b.Close()
		}

		free()
		b = start(t, c)
		s = named(t, b, "s")
		for seq := min(2, acknowledged); seq <= acknowledged; seq++ {
			data, err := s.Read(seq)
			require.NoError(t, err)
			require.Equal(t, payload(seq), data)
		}
		_, last, err := s.Bounds()
		require.NoError(t, err)
		require.NoError(t, s.Append(last, nil))
		require.NoError(t, named(t, b, "other").Append(0, nil))
		require.Empty(t, told.take())
		b.Close()
	}
}

func TestFullDiskOfOneNode(t *testing.T) {
	t.Parallel()
	site := planSite(t, "a", "b", "c")
	dir := filepath.Join(site.dir, "a")
	smallDisk(t, dir)
	site.start("a", "b", "c")
	s := named(t, site.nodes["b"], "s")
	makeLeader(t, s, "a")
	free := fillDisk(t, dir, 8<<10)
	appendNumbers(t, s, 1, 200)
	require.True(t, disk.IsFull(<-site.nodes["a"].Failed()))
	site.stop("a")
	free()
	site.start("a")
	site.awaitRefill("a", "s", 200)
	makeLeader(t, s, "a")
	requireNumbers(t, s, 1, 200)
	require.Empty(t, site.losses.take())
}
