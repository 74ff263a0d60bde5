package blackhole

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/connector"
)

func TestStateIsEmptyButNotNil(t *testing.T) {
	sink := Connector().NewSink(connector.Table{}, nil)
	require.NoError(t, sink.Open(nil))
	require.NoError(t, sink.Write(&batch.Batch{Len: 1}))
	state, err := sink.Checkpoint()
	require.NoError(t, err)
	require.Equal(t, []byte{}, state, "nil would mean a fresh start")
}
