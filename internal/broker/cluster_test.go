package broker

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSmoke(t *testing.T) {
	s := newSite(t, "a", "b")
	st := mustOpen(t, s.nodes["a"], "")
	require.NoError(t, st.Append(0, []byte("x")))
	s.add("c")
	require.NoError(t, s.nodes["c"].Ready(t.Context()))
	require.NoError(t, s.nodes["a"].Replicate(t.Context()))
	require.NoError(t, st.Append(1, []byte("x")))
	requireBounds(t, mustOpen(t, s.nodes["c"], ""), 1, 2)
	s.nodes["b"].Close()
	require.NoError(t, s.nodes["a"].RemoveNode(t.Context(), "b"))
	require.NoError(t, s.nodes["a"].RemoveNode(t.Context(), "b"))
	require.NoError(t, st.Append(2, []byte("x")))
}
