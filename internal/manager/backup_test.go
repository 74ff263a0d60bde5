package manager

import (
	"bytes"
	"io"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/fleet"
)

func FuzzReadBackup(f *testing.F) {
	f.Add([]byte(backupMagic + string(fleet.Encode(BackupHeader{Site: "hub"})) + "\nthe dump"))
	f.Add([]byte(backupMagic + `{"v":2}` + "\n"))
	packer, _ := zstd.NewWriter(nil)
	f.Fuzz(func(t *testing.T, text []byte) {
		_, dump, err := ReadBackup(bytes.NewReader(packer.EncodeAll(text, nil)))
		if err != nil {
			return
		}
		defer dump.Close()
		rest, err := io.ReadAll(dump)
		require.NoError(t, err)
		require.Equal(t, string(bytes.SplitN(text, []byte("\n"), 3)[2]), string(rest))
	})
}
