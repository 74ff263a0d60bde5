package transport

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/broker"
)

// The other tests watch for each release to be trimmed.
func init() { trimEvery = 0 }

func TestATrimWaitsUntilItIsWorthIt(t *testing.T) {
	store, err := broker.Start(broker.Config{})
	require.NoError(t, err)
	defer store.Close()
	b, err := openBox(store, "box")
	require.NoError(t, err)
	for seq := range uint64(3) {
		require.NoError(t, b.Append(seq, []byte("x")))
	}
	lazy := trimmer{at: time.Now().Add(time.Hour)}
	for _, step := range []struct{ seq, offset, first uint64 }{{2, 99, 1}, {3, 100, 3}} {
		require.NoError(t, lazy.trim(b, step.seq, step.offset, 400))
		first, _, err := b.Bounds()
		require.NoError(t, err)
		require.Equal(t, step.first, first)
	}
}
