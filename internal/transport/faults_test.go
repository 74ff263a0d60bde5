package transport

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// cursor is how far a task has come: its count of frames, and the position of the last.
type cursor struct {
	frames   int
	position uint64
}

// TestExactlyOnceUnderFaults mixes cuts and restarts from disk into a transfer through small boxes.
// A restarted task goes back to its checkpoint, as it would after a crash.
func TestExactlyOnceUnderFaults(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			frames := make([][]byte, 80)
			for i := range frames {
				frames[i] = filled(i, random.IntN([]int{10, 2000, 4 * partBytes}[random.IntN(3)]))
			}
			r := newRig(t, "latency: 2ms, bandwidth: 100Mbit").onDisk()
			r.outLimit, r.inLimit = 1+random.Int64N(16*partBytes), 1+random.Int64N(16*partBytes)
			run := faultRun{rig: r.start(), frames: frames, positions: map[int]uint64{}}
			for range 24 {
				run.work(time.Duration(random.IntN(60))*time.Millisecond, random)
				switch random.IntN(4) {
				case 0:
					r.network.Cut("lyon")
					run.work(5*time.Millisecond, random)
					r.heal()
				case 1:
					r.stopSender()
					r.startSender()
					run.sent = run.senderSaved
				case 2:
					r.restartReceiver(run.receiverSaved.position)
					run.read = run.receiverSaved
				}
			}
			for run.read.frames < len(frames) || run.sent.frames < len(frames) {
				require.NoError(t, r.ctx.Err(), "stuck with %+v sent and %+v read", run.sent, run.read)
				run.work(10*time.Millisecond, random)
				run.saveReceiver()
			}
			run.saveReceiver()
			r.expectNothing()
			r.awaitTrim(run.sent.position, run.read.position)
			require.Empty(t, r.outbox.Err())
		})
	}
}

type faultRun struct {
	*rig
	frames                                 [][]byte
	positions                              map[int]uint64
	sent, senderSaved, read, receiverSaved cursor
}

// work sends a few frames and reads what comes, leaving some in flight.
func (f *faultRun) work(period time.Duration, random *rand.Rand) {
	ctx, cancel := context.WithTimeout(f.ctx, period)
	defer cancel()
	full, giveUp := context.WithCancel(f.ctx)
	giveUp()
	for n := random.IntN(12); n > 0 && f.sent.frames < len(f.frames); n-- {
		position, err := f.outbox.Append(full, f.sent.position, f.frames[f.sent.frames])
		if err != nil {
			require.ErrorIs(f, err, context.Canceled)
			break
		}
		if first, repeated := f.positions[f.sent.frames]; repeated {
			require.Equal(f, first, position)
		}
		f.positions[f.sent.frames] = position
		f.sent = cursor{f.sent.frames + 1, position}
		if random.IntN(3) == 0 {
			f.senderSaved = f.sent
		}
	}
	for n := random.IntN(16); n > 0; n-- {
		frame, position, err := f.inbox.Next(ctx)
		if err != nil {
			require.ErrorIs(f, err, context.DeadlineExceeded)
			break
		}
		require.Greater(f, position, f.read.position)
		require.Equal(f, f.frames[f.read.frames], frame)
		f.read = cursor{f.read.frames + 1, position}
		if random.IntN(2) == 0 {
			f.saveReceiver()
		}
	}
}

func (f *faultRun) saveReceiver() {
	f.receiverSaved = f.read
	f.inbox.Release(f.read.position)
}
