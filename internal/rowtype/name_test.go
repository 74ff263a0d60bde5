package rowtype

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestColumnsMatchByName(t *testing.T) {
	have := []string{"device_id", "a_b", "ab", "Time"}
	require.Equal(t, []int{0, 2, 1, -1, 3, -1}, Match(have, []string{"DeviceID", "ab", "a_b", "AB", "time", "other"}))
	require.Equal(t, []int{0}, Match([]string{"n"}, []string{"value"}))
	require.Equal(t, []int{-1, 0}, Match([]string{"n"}, []string{"value", "n"}))
	require.Equal(t, -1, Find([]string{"n"}, "value"))
}
