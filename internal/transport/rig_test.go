package transport

import (
	"bytes"
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/topology"
	"github.com/headwater/headwater/internal/wan"
)

const (
	fastLink = "latency: 1ms, bandwidth: unlimited"
	roomy    = 1 << 30
	// hang is how long a test waits for something that must happen.
	hang = 3 * time.Minute
	// glance is how long it waits for something that must not.
	glance = 100 * time.Millisecond
)

// rig is one channel between two real brokers, over an emulated link.
type rig struct {
	testing.TB
	ctx                    context.Context
	channel                Channel
	link                   topology.Link
	network                *wan.Network
	senderDir, receiverDir string
	outLimit, inLimit      int64

	sender, receiver *broker.Broker
	addr             string
	cred             broker.Credential
	peer             *Peer
	outbox           *Outbox
	inbox            *Inbox
}

func newRig(t testing.TB, link string) *rig {
	parsed, err := topology.Parse(&diag.Source{Text: "sites: [{name: hub, tier: hub}, {name: lyon, tier: spoke}]\ndefaults: {cross-region: {" + link + "}}"})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), hang)
	r := &rig{
		TB: t, ctx: ctx, channel: Channel{"c1", "lyon", "hub"}, link: parsed.Link("lyon", "hub"),
		network: wan.New(parsed), outLimit: roomy, inLimit: roomy,
	}
	t.Cleanup(cancel)
	t.Cleanup(r.network.Close)
	return r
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

func (r *rig) startBroker(c broker.Config) *broker.Broker {
	b, err := broker.Start(c)
	require.NoError(r, err)
	r.Cleanup(b.Close)
	return b
}

func (r *rig) startReceiver() {
	r.receiver = r.startBroker(broker.Config{Site: "hub", Dir: r.receiverDir, Listen: true, Secret: "outlives the broker"})
	var err error
	r.cred, err = r.receiver.Admit("lyon")
	require.NoError(r, err)
	r.addr, err = r.network.Route("lyon", "hub", r.receiver.Addr())
	require.NoError(r, err)
}

func (r *rig) openInbox(after uint64) {
	var err error
	r.inbox, err = OpenInbox(r.receiver, r.channel, after, r.inLimit)
	require.NoError(r, err)
	r.Cleanup(r.inbox.Close)
}

func (r *rig) startSender() {
	r.sender = r.startBroker(broker.Config{Site: "lyon", Dir: r.senderDir})
	r.peer = Dial(r.sender, r.addr, r.cred, r.link)
	r.Cleanup(r.peer.Close)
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

// The link is cut meanwhile, so that nothing dials the freed port, which anybody may take.
func (r *rig) restartReceiver(after uint64) {
	r.network.Cut("hub")
	defer r.network.Heal("hub")
	r.receiver.Close()
	r.inbox.Close()
	r.startReceiver()
	r.openInbox(after)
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

// awaitTrim waits until both streams start at position.
func (r *rig) awaitTrim(position uint64) {
	r.Helper()
	for _, s := range []*broker.Stream{r.inbox.stream, r.outbox.stream} {
		require.Eventually(r, func() bool {
			first, _, err := s.Bounds()
			return err == nil && first == position
		}, hang, 5*time.Millisecond)
	}
}

func (r *rig) failure() error {
	select {
	case err := <-r.outbox.Err():
		return err
	case <-r.ctx.Done():
		return r.ctx.Err()
	}
}

func (r *rig) wanBytes() (total int64) {
	for _, direction := range r.network.Traffic() {
		total += direction.Bytes
	}
	return total
}

func filled(seed, size int) []byte {
	frame := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(frame)
	return frame
}
