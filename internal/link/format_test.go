package link

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFormatIsFixed(t *testing.T) {
	require.Equal(t, "\x01boot", string(encodeHello("boot")))
	require.Equal(t, "\x00\x01bxy", string(step{verb: "b", data: []byte("xy")}.encode()))
	require.Equal(t, "\x02\x07\x00\x00\x00\x00\x00\x00\x00\x09\x00\x00\x00\x01v", string(step{stepHeld, 7, 9, "v", nil}.encode()))
	require.Equal(t, "\x00ok", string(encodeReply([]byte("ok"), nil)))
	require.Equal(t, "\x01no", string(encodeReply(nil, errors.New("no"))))
	require.Equal(t, "\x02\x01cwhy", string(encodeReply(nil, fmt.Errorf("wrapped: %w", &Refusal{"c", "why"}))))
	require.Empty(t, encodeReply(nil, ErrNotConnected))

	_, err := parseHello([]byte{2})
	refusal, _ := errors.AsType[*Refusal](err)
	require.Equal(t, &Refusal{"version", "the node speaks version 2 of the link, and the hub version 1: upgrade the older"}, refusal)
}

func FuzzFormats(f *testing.F) {
	f.Add(step{stepPut, 7, 9, "v", []byte("data")}.encode())
	f.Add(encodeReply(nil, &Refusal{"code", "why"}))
	f.Add(encodeHello("boot"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, err := parseStep(data); err == nil {
			require.Equal(t, data, s.encode())
			require.LessOrEqual(t, s.offset, MaxBodyBytes)
		}
		if boot, err := parseHello(data); err == nil {
			require.Equal(t, data, encodeHello(boot))
		}
		if reply, err := parseReply(data); err == nil {
			require.Equal(t, data, encodeReply(reply, nil))
		}
	})
}
