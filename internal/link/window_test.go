package link

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/topology"
)

// TestWindowFillsALinkWithLittleQueue plays a link on a false clock. The window has no hint.
func TestWindowFillsALinkWithLittleQueue(t *testing.T) {
	for _, c := range []struct {
		bytesPerSecond   int
		roundTrip, queue time.Duration
		use              float64
	}{
		{8e3, 2 * time.Second, 4200 * time.Millisecond, 0.65},
		{8e3, 100 * time.Millisecond, 4200 * time.Millisecond, 0.95},
		{32e3, 600 * time.Millisecond, 2100 * time.Millisecond, 0.95},
		{250e3, 2 * time.Second, 7 * time.Second, 0.95},
		{6e6, 60 * time.Millisecond, 750 * time.Millisecond, 0.95},
		{50e6, time.Millisecond, 300 * time.Millisecond, 0.95},
	} {
		t.Run(fmt.Sprint(c.bytesPerSecond, "B/s,", c.roundTrip), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const parts = 3000
				w, each := newWindow(topology.Link{}), partBytes*time.Second/time.Duration(c.bytesPerSecond)
				w.observe(c.roundTrip)
				began, free := time.Now(), time.Now()
				for range parts {
					leave, err := w.enter(t.Context(), partBytes)
					require.NoError(t, err)
					queue := max(time.Until(free), 0) + each
					require.LessOrEqual(t, queue, c.queue)
					free = time.Now().Add(queue)
					time.AfterFunc(queue+c.roundTrip, func() { leave(true) })
				}
				require.Greater(t, float64(parts*each)/float64(free.Sub(began)), c.use)
			})
		})
	}
}
