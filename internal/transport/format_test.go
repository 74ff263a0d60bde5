package transport

import (
	"encoding/hex"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFormatIsFixed(t *testing.T) {
	first := point{}.next([]byte("ab"), true)
	second := first.next([]byte("c"), false)
	require.Equal(t, "010182016162a31536de", hex.EncodeToString(first.encoded))
	require.Equal(t, "01008302634c1aa191", hex.EncodeToString(second.encoded))
	require.True(t, second.follows(first.point))
	require.False(t, second.follows(point{}))
	require.Equal(t, 32<<10, partBytes)

	require.Equal(t, []byte{1, 1, 0, 7, 0x80, 1}, control{kind: kindHello, nonce: 7, limit: 128}.encode())
	require.Equal(t, []byte{1, 2, 1, 2, 3, 4, 5}, control{kindStatus, 1, 2, 3, 4, 5}.encode())
	require.Equal(t, []byte{1, 3}, control{kind: kindOpened}.encode())
	require.Equal(t, []byte{1, 4, 9}, control{kind: kindReleased, released: 9}.encode())

	_, err := parseMessage([]byte{2, 0, 0, 0, 0, 0, 0}, 1)
	require.ErrorContains(t, err, "it has format 2")
	_, err = parseControl([]byte{2, 1})
	require.ErrorContains(t, err, "it has format 2")
}

func FuzzFormats(f *testing.F) {
	f.Add(point{}.next([]byte("ab"), true).encoded)
	f.Add(control{kindStatus, 1, 2, 3, 4, 5}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := parseControl(data); err == nil {
			again, err := parseControl(c.encode())
			require.NoError(t, err)
			require.Equal(t, c, again)
		}
		if m, err := parseMessage(data, 1); err == nil {
			again := point{}.next(m.data, m.more)
			parsed, err := parseMessage(again.encoded, 1)
			require.NoError(t, err)
			require.Equal(t, again, parsed)
			require.True(t, parsed.follows(point{}))
		}
	})
}
