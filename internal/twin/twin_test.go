package twin

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEitherCopyIsEnough(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	_, err := Read(path)
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.NoError(t, Write(path, []byte("one\ntwo")))
	for _, damage := range []func(string) error{os.Remove, func(p string) error { return os.Truncate(p, 30) }} {
		for _, one := range Paths(path) { // Each Read mends the copy that is damaged.
			require.NoError(t, damage(one))
			data, err := Read(path)
			require.NoError(t, err)
			require.Equal(t, "one\ntwo", string(data))
		}
	}
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.Truncate(path+copySuffix, 0))
	_, err = Read(path)
	require.ErrorIs(t, err, ErrDamaged)
}

func FuzzRead(f *testing.F) {
	f.Add(sealed([]byte("text")))
	f.Add([]byte("headwater 1 0\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(path, text, 0o600))
		if data, err := readOne(path); err == nil {
			require.Equal(t, text, sealed(data))
		}
	})
}
