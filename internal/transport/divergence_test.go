package transport

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// newFleetRig is a rig whose stores salvage, as a node's do. losses gets what they are told.
func newFleetRig(t *testing.T) (r *rig, losses chan string) {
	t.Parallel()
	r, losses = newRig(t, fastLink).onDisk(), make(chan string, 1000)
	r.salvage = func(_, what string) { losses <- what }
	return r, losses
}

func (r *rig) copyOf(dir string) string {
	saved := r.TempDir()
	require.NoError(r, os.CopyFS(saved, os.DirFS(dir)))
	return saved
}

func (r *rig) backUpSender() string {
	r.stopSender()
	defer r.startSender()
	return r.copyOf(r.senderDir)
}

// replaceSender gives it another store, and leaves it cut off.
func (r *rig) replaceSender(dir string) {
	r.stopSender()
	r.network.Cut("lyon")
	r.senderDir = dir
	r.startSender()
}

func (r *rig) rebase() uint64 {
	position, err := r.outbox.Rebase()
	require.NoError(r, err)
	return position
}

func (r *rig) punch(b box, seq uint64) {
	stream, err := b.account.JetStream().Stream(r.ctx, b.name)
	require.NoError(r, err)
	require.NoError(r, stream.DeleteMsg(r.ctx, seq))
}

func TestWipedSenderStartsOver(t *testing.T) {
	t.Parallel()
	for count := 1; count <= 3; count++ { // Fewer frames than before, as many, and more.
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			r, _ := newFleetRig(t)
			r.inLimit = 200 // What is left of the old life fills it.
			r.start().send(0, "old1", "old2")
			r.replaceSender(t.TempDir())
			_, err := r.outbox.Append(r.ctx, 2, nil)
			require.ErrorIs(t, err, ErrDiverged)
			sent, frames := r.rebase(), []string{"a", "b", "c"}[:count]
			for _, frame := range frames {
				sent = r.append(sent, []byte(frame))
			}
			r.heal()
			r.inbox.Release(r.read("old1", "old2"))
			for _, frame := range frames {
				r.inbox.Release(r.read(frame))
			}
			r.settle(0)
			r.expectNothing()
		})
	}
}

func TestRestoredSenderStartsOver(t *testing.T) {
	r, _ := newFleetRig(t)
	r.start().send(0, "a", "b")
	backup := r.backUpSender()
	r.send(2, "c", "d")
	r.settle(r.read("a", "b", "c", "d"))
	r.replaceSender(backup)
	r.append(2, []byte("other c"))
	r.heal()
	r.settle(r.read("a", "b", "other c"))
	r.expectNothing()
}

func TestWipedReceiverGetsWhatTheSenderHolds(t *testing.T) {
	r, _ := newFleetRig(t)
	r.start().send(0, "a", "b", "c")
	checkpoint := r.read("a", "b")
	r.inbox.Release(checkpoint)
	r.awaitTrim(2, checkpoint)
	r.receiverDir = t.TempDir()
	r.restartReceiver(checkpoint)
	r.inbox.Release(checkpoint)
	require.Less(t, r.read("b"), checkpoint)
	r.send(3, "d")

	// The stream has grown past the checkpoint, which still is not a place in it.
	r.restartReceiver(checkpoint)
	last := r.read("b", "c", "d")
	r.inbox.Release(checkpoint)
	r.settle(last)
}

func TestRestoredReceiverGoesOn(t *testing.T) {
	r, _ := newFleetRig(t)
	r.start().send(0, "a", "b")
	checkpoint := r.read("a")
	r.stopReceiver()
	backup := r.copyOf(r.receiverDir)
	r.restartReceiver(checkpoint)
	r.send(2, "c", "d")

	r.receiverDir = r.copyOf(backup)
	r.restartReceiver(checkpoint)
	r.settle(r.read("b", "c", "d"))

	r.receiverDir = backup
	r.restartReceiver(checkpoint)
	r.send(4, "e")
	r.settle(r.read("b", "d", "e")) // Nobody has c any more.
}

func TestCheckpointBehindTheTrimIsReported(t *testing.T) {
	r, losses := newFleetRig(t)
	r.start().send(0, "a", "b", "c")
	early := r.read("a")
	r.settle(r.read("b", "c"))
	for _, checkpoint := range []uint64{early, 0} {
		r.restartReceiver(checkpoint)
		require.Empty(t, losses, "the task may have been replaced")
		r.inbox.ReportGap()
		require.Contains(t, <-losses, "frames from site lyon that the checkpoint does not cover")
		r.read("c")
	}
}

func TestUnfinishedFrameIsVoid(t *testing.T) {
	r, _ := newFleetRig(t)
	r.outLimit, r.inLimit = 100, 100
	r.start()
	require.NoError(t, r.outbox.store(point{}.next(filled(0, partBytes), true, true)))
	r.awaitSent()
	for after := range uint64(2) {
		_, err := r.outbox.Append(r.ctx, after, []byte("a"))
		require.ErrorIs(t, err, ErrDiverged)
	}
	sent := r.append(r.rebase(), []byte("a"))
	r.settle(r.read("a"))

	require.NoError(t, r.outbox.store(r.outbox.last.next(filled(0, partBytes), true, true)))
	r.awaitSent()
	r.replaceSender(t.TempDir())
	r.heal()
	require.Less(t, r.append(0, []byte("b")), sent)
	r.settle(r.read("b"))
}

func TestHoleInTheOutboxIsSkipped(t *testing.T) {
	t.Parallel()
	frames := [][]byte{[]byte("a"), filled(1, 3*partBytes), []byte("c"), []byte("d")}
	for hole, frame := range []int{0, 1, 1, 1, 2, 3} {
		t.Run(fmt.Sprint(hole), func(t *testing.T) {
			r, _ := newFleetRig(t)
			r.inLimit = 100
			r.network.Cut("lyon")
			r.start()
			var sent uint64
			for _, frame := range frames {
				sent = r.append(sent, frame)
			}
			r.outbox.Close()
			r.punch(r.outbox.stream, uint64(hole+1))
			r.openOutbox()
			r.append(r.rebase(), []byte("e"))
			r.heal()
			for _, want := range append(slices.Delete(slices.Clone(frames), frame, frame+1), []byte("e")) {
				r.inbox.Release(r.expect(want))
			}
			r.settle(0)
		})
	}
}

func TestHoleInTheInboxIsFilled(t *testing.T) {
	t.Parallel()
	for hole := range 4 {
		t.Run(fmt.Sprint(hole), func(t *testing.T) {
			r, _ := newFleetRig(t)
			r.inLimit = 4 * int64(cost([]byte("a")))
			frames := []string{"a", "b", "c", "d"}
			r.start().send(0, frames...)
			r.inbox.Close()
			r.punch(r.inbox.stream, uint64(hole+1))
			r.openInbox(0)
			for len(frames) > 0 {
				frame, position, err := r.inbox.Next(r.ctx)
				require.NoError(t, err)
				require.LessOrEqual(t, string(frame), frames[0])
				if r.inbox.Release(position); string(frame) == frames[0] {
					frames = frames[1:]
				}
			}
			r.settle(0)
		})
	}
}

// TestNothingBlocksUnderDivergence replaces either store at random. All that the outbox is given
// after that must arrive in order, and be released.
func TestNothingBlocksUnderDivergence(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			r, _ := newFleetRig(t)
			random := rand.New(rand.NewPCG(seed, 1))
			r.inLimit = 1 + random.Int64N(4*partBytes)
			r.start()
			senders, receivers, checkpoints := []string{t.TempDir()}, []string{t.TempDir()}, []uint64{0}
			for round := range 12 {
				for range random.IntN(4) {
					r.append(r.rebase(), filled(random.IntN(3), random.IntN(3*partBytes)))
				}
				checkpoint := checkpoints[random.IntN(len(checkpoints))]
				if random.IntN(2) == 0 {
					r.stopSender()
					senders = append(senders, r.senderDir)
					r.senderDir = r.copyOf(senders[random.IntN(len(senders))])
					r.startSender()
				} else {
					r.stopReceiver()
					receivers = append(receivers, r.receiverDir)
					r.receiverDir = r.copyOf(receivers[random.IntN(len(receivers))])
					r.restartReceiver(checkpoint)
				}
				due := [][]byte{filled(100+round, 2*partBytes), filled(200+round, 50)}
				r.append(r.append(r.rebase(), due[0]), due[1])
				for len(due) > 0 {
					frame, position, err := r.inbox.Next(r.ctx)
					require.NoError(t, err)
					if slices.Equal(frame, due[0]) {
						due = due[1:]
					}
					r.inbox.Release(position)
					checkpoints = append(checkpoints, position)
				}
			}
			r.settle(0)
		})
	}
}
