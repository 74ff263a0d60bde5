package transport

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/link/linktest"
)

// spread puts the inbox's leader, its reader and the link on three nodes, and returns them in that order.
func (r *rig) spread() (leader, reader, linked *broker.Broker) {
	nodes := linktest.Cluster(r)
	b, err := openBox(nodes["a"], InboxStream(r.channel))
	require.NoError(r, err)
	r.await(func() bool {
		if stream, err := b.account.JetStream().Stream(r.ctx, b.name); err == nil {
			leader = nodes[stream.CachedInfo().Cluster.Leader]
		}
		return leader != nil
	})
	others := slices.DeleteFunc(slices.Collect(maps.Values(nodes)), func(b *broker.Broker) bool { return b == leader })
	r.receiver = others[0]
	r.serve(others[1])
	r.openInbox(0)
	r.startSender()
	return leader, others[0], others[1]
}

func TestFramesPassAHubThatLosesANode(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{"leader", "reader", "link"} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, fastLink)
			r.inLimit = 8 * partBytes
			leader, reader, linked := r.spread()
			var sent, read uint64
			frame := func(i int) []byte { return filled(i, i*3000) }
			for i := range 30 {
				sent = r.append(sent, frame(i))
			}
			for i := range 30 {
				if i == 10 {
					switch victim {
					case "leader":
						leader.Close()
					case "reader":
						reader.Close()
						r.receiver = leader
						r.openInbox(read)
					case "link":
						linked.Close()
						r.hub.Close()
						r.serve(leader)
					}
				}
				read = r.expect(frame(i))
				r.inbox.Release(read)
			}
			r.settle(read)
			r.expectNothing()
		})
	}
}

func TestInboxDisplacesItsLastOwner(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink).start()
	old := r.inbox
	r.append(r.append(0, []byte("a")), []byte("b"))
	r.openInbox(0)
	r.send(2, "c", "d")
	<-old.life.ended
	_, _, err := old.Next(r.ctx)
	require.ErrorContains(t, err, "opened again elsewhere")
	r.read("a", "b", "c", "d")
	r.expectNothing()
}

// rogue returns how a site makes any request that it likes of a channel.
func (r *rig) rogue(site, channel string) func(kind byte, data []byte) error {
	peer := link.Dial(link.PeerConfig{Dial: linktest.Dialer(r.hub.Addr, site, "rogue")})
	r.Cleanup(peer.Close)
	session, err := peer.Await(r.ctx, nil)
	require.NoError(r, err)
	return func(kind byte, data []byte) error {
		call := session.Send(r.ctx, channel, append([]byte{kind}, data...))
		<-call.Done
		return call.Err
	}
}

func TestSiteWritesOnlyToItsOwnOpenInbox(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink).start()
	m := point{}.next([]byte("forged"), true, false)
	require.ErrorContains(t, r.rogue("oslo", "c1")(requestRestart, m.encoded), "has not opened the channel")
	require.ErrorContains(t, r.rogue("lyon", "c2")(requestRestart, m.encoded), "has not opened the channel")

	oslo := *r
	oslo.channel.From = "oslo"
	oslo.openInbox(0)
	require.NoError(t, r.rogue("oslo", "c1")(requestNext, m.encoded))
	oslo.read("forged")
	r.expectNothing()
	streams, err := r.inbox.stream.account.Streams(r.ctx)
	require.NoError(t, err)
	require.ElementsMatch(t, []string{InboxStream(r.channel), InboxStream(oslo.channel)}, streams)
}

func TestSiteCannotOverfillOrBreakItsInbox(t *testing.T) {
	t.Parallel()
	r := newRig(t, fastLink)
	r.inLimit = 1000
	r.startReceiver()
	r.openInbox(0)
	request := r.rogue("lyon", "c1")
	m := point{}.next(filled(0, 400), true, false)
	require.ErrorContains(t, request(9, m.encoded), "malformed")
	require.ErrorContains(t, request(requestNext, m.encoded[:100]), "malformed")
	require.ErrorContains(t, request(requestHello, []byte{9, 9}), "format 9")
	require.ErrorContains(t, request(requestNext, m.next(nil, true, false).encoded), "out of step")
	require.NoError(t, request(requestRestart, m.encoded))
	require.NoError(t, request(requestRestart, m.encoded))
	require.EqualError(t, request(requestRestart, m.encoded), errFull.Error())
	r.expect(m.data)
	r.expect(m.data)
	r.expectNothing()
}

func TestEndlessFrameIsBoundedAndDropped(t *testing.T) {
	t.Parallel()
	d := desk{limit: 1000}
	m := point{}.next(make([]byte, partBytes), true, true)
	for d.take(append([]byte{requestNext}, m.encoded...)) == nil {
		require.Less(t, m.offset, uint64(overdraftBytes+2*partBytes))
		m, d.taken = m.next(m.data, false, true), nil
	}
	require.True(t, d.full())

	i := newRig(t, fastLink).start().inbox
	require.False(t, i.collect(entry{place{sender: m.point}, true, nil}))
	for range MaxFrameBytes/partBytes - 1 {
		require.False(t, i.collect(entry{place{sender: m.point}, false, nil}))
	}
	require.False(t, i.collect(entry{place{sender: point{seq: 1}}, false, nil}))
}
