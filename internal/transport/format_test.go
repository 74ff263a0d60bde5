package transport

import (
	"encoding/hex"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFormatIsFixed(t *testing.T) {
	first := point{}.next([]byte("ab"), true, false)
	second := first.next([]byte("c"), false, false)
	require.Equal(t, "02010182016162000000009106615c", hex.EncodeToString(first.encoded))
	require.Equal(t, "0200028302639106615c855eb490", hex.EncodeToString(second.encoded))
	require.True(t, second.follows(first.point))
	require.False(t, second.follows(point{seq: 1}))
	require.Equal(t, 32<<10, partBytes)

	record := encodeRecord(7, []message{first, second})
	require.Equal(t, "02070f02010182016162000000009106615c0e0200028302639106615c855eb490", hex.EncodeToString(record))
	entries, err := parseRecord(record, 3)
	require.NoError(t, err)
	require.Equal(t, place{3<<26 | 1<<18 | uint64(second.sum)&0x3ffff, 7 + 2*128 + 3, second.point}, entries[1].place)

	require.Equal(t, []byte{2, 0, 0, 0, 0x80, 1}, control{limit: 128}.encode())
	require.Equal(t, []byte{2, 1, 1, 2, 3, 4, 5}, control{true, 1, 2, 3, 4, 5}.encode())

	_, err = parseMessage([]byte{3, 0, 0, 0, 0, 0, 0})
	require.ErrorContains(t, err, "it has format 3")
	_, err = parseControl([]byte{3, 1})
	require.ErrorContains(t, err, "it has format 3")
	_, err = parseRecord([]byte{3, 1}, 1)
	require.ErrorContains(t, err, "it has format 3")
}

func FuzzFormats(f *testing.F) {
	m := point{}.next([]byte("ab"), true, false)
	f.Add(m.encoded)
	f.Add(encodeRecord(5, []message{m, voidMessage()}))
	f.Add(control{true, 1, 2, 3, 4, 5}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := parseControl(data); err == nil {
			again, err := parseControl(c.encode())
			require.NoError(t, err)
			require.Equal(t, c, again)
		}
		if m, err := parseMessage(data); err == nil {
			again := point{}.next(m.data, m.first, m.more)
			parsed, err := parseMessage(again.encoded)
			require.NoError(t, err)
			require.Equal(t, again, parsed)
			require.True(t, parsed.follows(point{}))
		}
		if entries, err := parseRecord(data, 9); err == nil {
			require.EqualValues(t, 9, recordOf(entries[len(entries)-1].position))
		}
	})
}
