package transport

import (
	"bytes"
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/link/linktest"
)

const (
	fastLink = "latency: 1ms, bandwidth: unlimited"
	roomy    = 1 << 30
	hang     = linktest.Hang
	// glance is how long it waits for something that must not.
	glance = 100 * time.Millisecond
)

// rig is one channel between two real brokers, over an emulated link.
type rig struct {
	testing.TB
	ctx                    context.Context
	channel                Channel
	network                *linktest.Path
	salvage                func(stream, what string)
	senderDir, receiverDir string
	outLimit, inLimit      int64

	sender, receiver *broker.Broker
	hub              *linktest.Hub
	peer             *link.Peer
	outbox           *Outbox
	inbox            *Inbox
}

func newRig(t testing.TB, path string) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), hang)
	t.Cleanup(cancel)
	return &rig{TB: t, ctx: ctx, channel: Channel{ID: "c1", From: "lyon", To: "hub"}, network: linktest.NewPath(t, path), outLimit: roomy, inLimit: roomy}
}

func (r *rig) onDisk() *rig {
	r.senderDir, r.receiverDir = r.TempDir(), r.TempDir()
	return r
}

func (r *rig) start() *rig {
	r.startReceiver()
	r.openInbox(0)
	r.startSender()
	return r
}

func (r *rig) startReceiver() {
	r.receiver = linktest.Broker(r, broker.Config{Site: "hub", Dir: r.receiverDir, Salvage: r.salvage})
	r.serve(r.receiver)
}

// serve leads new connections to a node of the hub.
func (r *rig) serve(node *broker.Broker) {
	r.hub = linktest.NewHub(r, node, link.ServerConfig{})
	r.network.To(r.hub)
}

func (r *rig) openInbox(after uint64) {
	var err error
	r.inbox, err = OpenInbox(r.receiver, r.channel, after, r.inLimit)
	require.NoError(r, err)
	r.Cleanup(r.inbox.Close)
}

func (r *rig) startSender() {
	r.sender = linktest.Broker(r, broker.Config{Site: "lyon", Dir: r.senderDir, Salvage: r.salvage})
	r.peer = link.Dial(link.PeerConfig{Dial: r.network.Dial, Link: r.network.Link})
	r.Cleanup(r.peer.Close)
	r.openOutbox()
}

func (r *rig) openOutbox() {
	var err error
	r.outbox, err = OpenOutbox(r.sender, r.peer, r.channel, r.outLimit)
	require.NoError(r, err)
	r.Cleanup(r.outbox.Close)
}

// Stopping takes the broker away first, as a crash allows no farewell.
func (r *rig) stopSender() {
	r.sender.Close()
	r.peer.Close()
	r.outbox.Close()
}

func (r *rig) stopReceiver() {
	r.receiver.Close()
	r.hub.Close()
	r.inbox.Close()
}

func (r *rig) restartReceiver(after uint64) {
	r.stopReceiver()
	r.startReceiver()
	r.openInbox(after)
	r.peer.Retry()
}

func (r *rig) heal() {
	r.network.Heal("lyon")
	r.peer.Retry()
}

func (r *rig) append(after uint64, frame []byte) uint64 {
	r.Helper()
	position, err := r.outbox.Append(r.ctx, after, frame)
	require.NoError(r, err)
	return position
}

func (r *rig) expect(want []byte) uint64 {
	r.Helper()
	frame, position, err := r.inbox.Next(r.ctx)
	require.NoError(r, err)
	require.True(r, bytes.Equal(want, frame), "the frame at %d has %d bytes and is not the one of %d that was sent", position, len(frame), len(want))
	return position
}

func (r *rig) briefly() context.Context {
	ctx, cancel := context.WithTimeout(r.ctx, glance)
	r.Cleanup(cancel)
	return ctx
}

func (r *rig) expectNothing() {
	r.Helper()
	_, _, err := r.inbox.Next(r.briefly())
	require.ErrorIs(r, err, context.DeadlineExceeded)
}

func (r *rig) await(condition func() bool) {
	r.Helper()
	require.Eventually(r, condition, hang, 2*time.Millisecond)
}

// awaitTrim waits until the streams start at a frame's two positions.
func (r *rig) awaitTrim(sent, read uint64) {
	r.Helper()
	for s, want := range map[box]uint64{r.outbox.stream: sent, r.inbox.stream: recordOf(read)} {
		r.await(func() bool {
			first, _, err := s.Bounds()
			return err == nil && first == want
		})
	}
}

func (r *rig) awaitSent() {
	r.Helper()
	r.await(func() bool { return !r.outbox.Unsent() })
}

// send appends frames of text, and waits until each is stored on its own.
func (r *rig) send(after uint64, frames ...string) uint64 {
	r.Helper()
	for _, frame := range frames {
		after = r.append(after, []byte(frame))
		r.awaitSent()
	}
	return after
}

func (r *rig) read(frames ...string) (position uint64) {
	r.Helper()
	for _, frame := range frames {
		got, at, err := r.inbox.Next(r.ctx)
		require.NoError(r, err)
		require.Equal(r, frame, string(got))
		position = at
	}
	return position
}

// settle releases a position, and waits until the sender holds nothing more.
func (r *rig) settle(position uint64) {
	r.Helper()
	r.inbox.Release(position)
	r.await(func() bool { return r.outbox.Backlog() == 0 })
}

func filled(seed, size int) []byte {
	frame := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(frame)
	return frame
}

func TestMain(m *testing.M) { linktest.Main(m) }
