package transport

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheLastFrameOfAnOutboxCanBeSeen(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink)
	r.startReceiver()
	r.startSender()
	var position uint64
	for i, size := range []int{0, 5, 2*partBytes + 1, partBytes} {
		var want []byte
		if size > 0 {
			want = filled(i, size)
			position = r.append(position, want)
		}
		last, err := LastFrame(r.sender, r.channel)
		require.NoError(t, err)
		require.Equal(t, want, last)
	}
}
