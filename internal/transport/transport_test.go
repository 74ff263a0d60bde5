package transport

import (
	"context"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/broker"
)

func TestFramesOfEverySizePassSmallBoxes(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink)
	r.outLimit, r.inLimit = 100, 100
	r.start()
	position, huge := uint64(0), MaxFrameBytes
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		huge /= 16 // The race detector makes each copy twenty times slower.
	}
	for i, size := range []int{0, 1, partBytes - 1, partBytes, partBytes + 1, 3 * partBytes, huge, 5} {
		frame := filled(i, size)
		position = r.append(position, frame)
		require.Equal(t, position, r.expect(frame))
		r.inbox.Release(position)
	}
	r.awaitTrim(position)
	_, err := r.outbox.Append(r.ctx, position, make([]byte, MaxFrameBytes+1))
	require.ErrorContains(t, err, "over the limit of 64 MiB")
}

func TestSenderMayStartFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink)
	r.startReceiver()
	r.startSender()
	r.append(0, []byte("early"))
	<-r.briefly().Done()
	r.openInbox(0)
	r.expect([]byte("early"))
}

func TestChannelsShareAPeerButNotALimit(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink)
	r.inLimit = 1
	r.start()
	r.append(r.append(0, []byte("fills the inbox")), []byte("waits"))

	other := *r
	other.channel.ID = "c2"
	other.openInbox(0)
	var err error
	other.outbox, err = OpenOutbox(r.sender, r.peer, other.channel, roomy)
	require.NoError(t, err)
	defer other.outbox.Close()
	other.append(0, []byte("passes"))
	other.expect([]byte("passes"))
}

func TestFullOutboxWaitsForARelease(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink)
	r.outLimit = 1500
	r.start()
	frame := filled(1, 1000)
	r.append(r.append(0, frame), frame)
	r.expect(frame)
	_, err := r.outbox.Append(r.briefly(), 2, frame)
	require.ErrorIs(t, err, context.DeadlineExceeded, "reading is not releasing")
	require.EqualValues(t, 2, r.append(1, frame), "a repeat needs no room")

	r.network.Cut("lyon")
	r.inbox.Release(1)
	<-r.briefly().Done()
	r.network.Heal("lyon")
	require.EqualValues(t, 3, r.append(2, frame))
}

func TestFullInboxLeavesFramesAtTheSender(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink)
	r.inLimit = 1500
	r.start()
	for i := range 4 {
		r.append(uint64(i), filled(i, 1000))
	}
	r.expect(filled(0, 1000))
	r.expect(filled(1, 1000))
	r.expectNothing()
	r.inbox.Release(2)
	r.expect(filled(2, 1000))
	r.expect(filled(3, 1000))
}

func TestAppendIsIdempotent(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink).onDisk().start()
	frames := [][]byte{filled(0, 10), filled(1, 2*partBytes), filled(2, 3*partBytes)}
	r.append(r.append(0, frames[0]), frames[1])
	r.expect(frames[0])
	r.inbox.Release(r.expect(frames[1]))
	r.awaitTrim(3)
	// A crash leaves one part of the third frame, which the receiver keeps to itself.
	last, _ := r.outbox.span()
	require.NoError(t, r.outbox.store(last.next(frames[2][:partBytes], true)))
	r.expectNothing()
	r.stopSender()

	r.startSender()
	require.EqualValues(t, 6, r.append(r.append(r.append(0, frames[0]), frames[1]), frames[2]))
	r.expect(frames[2])
	r.expectNothing()
	_, err := r.outbox.Append(r.ctx, 3, frames[0])
	require.ErrorContains(t, err, "differs from the one that was sent")
	_, err = r.outbox.Append(r.ctx, 7, frames[0])
	require.ErrorIs(t, err, broker.ErrDamaged)
}

func TestWipedSenderIsAnError(t *testing.T) {
	t.Parallel()
	for rewritten, want := range []string{"ahead of the outbox", "other frames than the outbox"} {
		r := newRig(t, fastLink).start()
		r.append(0, []byte("old"))
		r.expect([]byte("old"))
		r.stopSender()
		r.network.Cut("lyon")
		r.startSender()
		for i := range 2 * rewritten {
			r.append(uint64(i), []byte("new"))
		}
		r.network.Heal("lyon")
		require.ErrorContains(t, r.failure(), want)
		_, err := r.outbox.Append(r.ctx, 0, nil)
		require.ErrorIs(t, err, broker.ErrDamaged)
		r.expectNothing()
	}
}

func TestWipedReceiverIsAnError(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink).start()
	r.append(r.append(0, nil), nil)
	r.expect(nil)
	r.inbox.Release(r.expect(nil))
	r.inbox.Close() // Its last word is the release.
	r.awaitTrim(2)
	_, err := OpenInbox(r.receiver, r.channel, 1, roomy)
	require.ErrorContains(t, err, "trimmed to 2 but the receiver resumes at 1")

	r.restartReceiver(0)
	require.ErrorContains(t, r.failure(), "behind the outbox's trim at 2")
	_, err = OpenInbox(r.receiver, r.channel, 2, roomy)
	require.ErrorContains(t, err, "ends at 0 but the receiver had reached 2")
}

func TestShipperRecoversFromARefusal(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink).start()
	r.append(0, []byte("one"))
	r.expect([]byte("one"))
	// An earlier connection's copy of the next message gets in first.
	last, _ := r.outbox.span()
	require.NoError(t, r.inbox.stream.Append(1, last.next([]byte("two"), false).encoded))
	r.append(r.append(1, []byte("two")), []byte("three"))
	r.expect([]byte("two"))
	r.expect([]byte("three"))
	r.expectNothing()
}

func TestDamagedMessageIsAnError(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink)
	r.startReceiver()
	r.openInbox(0)
	m := point{}.next([]byte("frame"), false)
	m.data[0] ^= 1
	require.NoError(t, r.inbox.stream.Append(0, m.encoded))
	_, _, err := r.inbox.Next(r.ctx)
	require.ErrorIs(t, err, broker.ErrDamaged)
}

func TestWrongCredentialIsAnError(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink)
	r.startReceiver()
	r.cred.Password = "wrong"
	r.startSender()
	require.ErrorContains(t, r.failure(), "refuses the credential of site lyon")
}

func TestEndsWakeWhoeverWaits(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink)
	r.outLimit = 1
	r.start()
	r.append(0, nil)
	r.expect(nil)
	go r.outbox.Close()
	_, err := r.outbox.Append(r.ctx, 1, nil)
	require.ErrorIs(t, err, ErrClosed)
	r.peer.Close()
	go r.receiver.Close()
	_, _, err = r.inbox.Next(r.ctx)
	require.ErrorIs(t, err, broker.ErrClosed)
}

func TestMisuseIsAnError(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink).start()
	_, err := OpenOutbox(r.sender, r.peer, Channel{"a.>", "lyon", "hub"}, roomy)
	require.ErrorContains(t, err, "a stream's name")
	_, err = OpenInbox(r.receiver, Channel{"c2", "lyon", "hub"}, 0, 0)
	require.ErrorContains(t, err, "limit must be positive")
	r.inbox.Release(1)
	_, _, err = r.inbox.Next(r.ctx)
	require.ErrorContains(t, err, "only 0 has been read")
}

func TestThinLink(t *testing.T) {
	t.Parallel()
	r := newRig(t, "latency: 100ms, bandwidth: 64kbit").start()
	for i := range 4 {
		r.append(uint64(i), filled(i, 1000))
	}
	for i := range 4 {
		r.expect(filled(i, 1000))
	}
}

func TestProtocolCostsFewBytes(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink).start()
	const frames, size, handshake, perFrame = 10, 1100, 1300, 150
	for i := range frames {
		r.append(uint64(i), filled(i, size))
		r.inbox.Release(r.expect(filled(i, size)))
	}
	r.awaitTrim(frames)
	busy := r.wanBytes()
	require.Less(t, busy, int64(handshake+frames*(size+perFrame)))
	r.expectNothing()
	require.Equal(t, busy, r.wanBytes(), "an idle link is quiet")
}
