package checkpoint

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/broker"
)

func TestAClaimFencesAtOnceAndChangesNoRecord(t *testing.T) {
	t.Parallel()
	b, err := broker.Start(broker.Config{Dir: t.TempDir(), Salvage: func(_, what string) { t.Error(what) }})
	require.NoError(t, err)
	defer b.Close()
	var want [][]byte
	var old *Log
	for round := range 6 {
		l, records, err := Claim(b, "task")
		require.NoError(t, err)
		require.Equal(t, want, records)
		require.False(t, l.Salvaged())
		if old != nil {
			require.ErrorIs(t, old.Append([]byte("stale"), true), ErrFenced)
		}
		if old = l; round%3 == 1 {
			want = append(want, []byte{byte(round)})
			require.NoError(t, l.Append([]byte{byte(round)}, round == 1))
		}
	}
}
