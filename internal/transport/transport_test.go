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
	position, read, huge := uint64(0), uint64(0), MaxFrameBytes
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		huge /= 16 // The race detector makes each copy twenty times slower.
	}
	for i, size := range []int{0, 1, partBytes - 1, partBytes, partBytes + 1, 3 * partBytes, huge, 5} {
		frame := filled(i, size)
		position = r.append(position, frame)
		read = r.expect(frame)
		r.inbox.Release(read)
	}
	r.awaitTrim(position, read)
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
	read := r.expect(frame)
	require.EqualValues(t, 2*cost(frame), r.outbox.Backlog())
	_, err := r.outbox.Append(r.briefly(), 2, frame)
	require.ErrorIs(t, err, context.DeadlineExceeded, "reading is not releasing")
	require.EqualValues(t, 2, r.append(1, frame), "a repeat needs no room")

	r.network.Cut("lyon")
	r.inbox.Release(read)
	<-r.briefly().Done()
	r.heal()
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
	read := r.expect(filled(1, 1000))
	r.expectNothing()
	require.True(t, r.outbox.Unsent())
	r.inbox.Release(read)
	r.expect(filled(2, 1000))
	r.expect(filled(3, 1000))
}

func TestAppendIsIdempotent(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink).onDisk().start()
	frames := [][]byte{filled(0, 10), filled(1, 2*partBytes), filled(2, 3*partBytes)}
	r.append(r.append(0, frames[0]), frames[1])
	r.expect(frames[0])
	read := r.expect(frames[1])
	r.inbox.Release(read)
	r.awaitTrim(3, read)
	// A crash leaves one part of the third frame, which the receiver keeps to itself.
	last, _ := r.outbox.span()
	require.NoError(t, r.outbox.store(last.next(frames[2][:partBytes], true, true)))
	r.expectNothing()
	r.stopSender()

	r.startSender()
	require.EqualValues(t, 6, r.append(r.append(r.append(0, frames[0]), frames[1]), frames[2]))
	r.expect(frames[2])
	r.expectNothing()
	_, err := r.outbox.Append(r.ctx, 3, frames[0])
	require.ErrorContains(t, err, "differs from the one that was sent")
	_, err = r.outbox.Append(r.ctx, 7, frames[0])
	require.ErrorIs(t, err, ErrDiverged)
}

func TestShipperRecoversFromARefusal(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink).start()
	r.append(0, []byte("one"))
	r.expect([]byte("one"))
	// The receiver's last owner stores the next message first.
	last, _ := r.outbox.span()
	require.NoError(t, r.inbox.stream.Append(1, encodeRecord(last.offset, []message{last.next([]byte("two"), true, false)})))
	r.append(r.append(1, []byte("two")), []byte("three"))
	r.expect([]byte("two"))
	r.expect([]byte("three"))
	r.expectNothing()
}

func TestDamagedMessageIsAnError(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink).start()
	read := r.send(0, "one")
	r.inbox.Close()
	m := point{}.next([]byte("frame"), true, false)
	m.data[0] ^= 1
	require.NoError(t, r.inbox.stream.Append(read, encodeRecord(0, []message{m})))
	_, err := OpenInbox(r.receiver, r.channel, 0, roomy)
	require.ErrorIs(t, err, broker.ErrDamaged)
}

func TestPausedHubStoresNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink).start()
	sent := r.send(0, "one")
	r.read("one")
	r.hub.Pause(true)
	r.append(sent, []byte("two"))
	r.expectNothing()
	require.True(t, r.outbox.Unsent())
	r.hub.Pause(false)
	r.read("two")
	r.awaitSent()
}

func TestFramesGoOnAfterSilentDropping(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink).start()
	sent := r.send(0, "one")
	r.network.Mute()
	r.append(sent, []byte("two"))
	r.read("one")
	r.expectNothing()
	r.network.Unmute()
	r.read("two")
	r.expectNothing()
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
	_, err := OpenOutbox(r.sender, r.peer, Channel{ID: "a.>", From: "lyon", To: "hub"}, roomy)
	require.ErrorContains(t, err, "a channel's name")
	_, err = OpenInbox(r.receiver, Channel{ID: "c2", From: "lyon", To: "hub"}, 0, 0)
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
	const frames, size, handshake, perFrame = 10, 1100, 400, 60
	var read uint64
	for i := range frames {
		r.append(uint64(i), filled(i, size))
		read = r.expect(filled(i, size))
	}
	r.settle(read)
	busy := r.network.Bytes()
	require.Less(t, busy, int64(handshake+frames*(size+perFrame)))
	r.expectNothing()
	require.Equal(t, busy, r.network.Bytes(), "an idle link is quiet")
}
