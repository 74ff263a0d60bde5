package site

import (
	"context"
	"crypto/tls"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAWipedNodeRejoins(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"of two": 2, "of three": 3} {
		t.Run(name, func(t *testing.T) {
			r, nodes := newCluster(t, []string{"a", "b", "c"}[:size]...)
			nodes[1].wipe().start()
			r.settle(nodes...)
			r.write(nodes[1])
		})
	}
}

func TestAWipedFounderRejoinsAndFoundsNothing(t *testing.T) {
	r, nodes := newCluster(t, "a", "b", "c")
	nodes[0].wipe().start()
	r.settle(nodes...)
	r.write(nodes[0])
}

func TestAWipedFounderIsEnrolledAgainAtAnotherAddress(t *testing.T) {
	r, nodes := newCluster(t, "a", "b")
	nodes[0].wipe()
	a := r.enrol("a").start()
	r.announce()
	r.settle(a, nodes[1])
	r.write(a)
}

func TestARemovedNodeIsEnrolledAgain(t *testing.T) {
	r, nodes := newCluster(t, "a", "b", "c")
	r.remove(nodes[0], nodes[1])
	r.settle(nodes[1:]...)
	r.write(nodes[1])
	a := r.enrol("a").start()
	r.announce()
	r.awaitRoster(a, nodes[1], nodes[2])
	r.write(a)
	r.settle(a, nodes[1], nodes[2])
}

func TestADeadNodeIsReplaced(t *testing.T) {
	r, nodes := newCluster(t, "a", "b", "c")
	a, b, c := nodes[0], nodes[1], nodes[2]
	c.stop()
	r.awaitRoster(a, b)
	require.ErrorContains(t, a.site().CanRemove("b"), `start or remove ["c"] first`)
	d := r.enrol("d").start()
	r.announce()
	r.awaitRoster(a, b, d)
	r.remove(c, d)
	r.settle(a, b, d)
	r.write(d)
}

func TestAQuorumIsLostAndReturns(t *testing.T) {
	r, nodes := newCluster(t, "a", "b", "c")
	a := nodes[0].site()
	terms := make(chan context.Context, 100)
	go a.Lead(t.Context(), "manager", func(ctx context.Context) {
		terms <- ctx
		<-ctx.Done()
	})
	term := <-terms
	bucket := must(a.Bucket(t.Context(), "other"))
	nodes[1].stop()
	nodes[2].stop()
	<-term.Done()
	eventually(t, func(c *assert.CollectT) {
		assert.Empty(c, nodes[0].roster())
		assert.Positive(c, a.Unhealthy())
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := bucket.Set(ctx, "k", nil)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	r.awaitRoster(nodes[0], nodes[2].start())
	<-terms
	r.write(nodes[0])
	eventually(t, func(c *assert.CollectT) { assert.Zero(c, a.Unhealthy()) })
}

func TestAllNodesRestartAtOnce(t *testing.T) {
	r, nodes := newCluster(t, "a", "b", "c")
	r.write(nodes[1])
	for _, n := range nodes {
		n.stop()
	}
	for _, n := range nodes {
		n.start()
	}
	r.settle(nodes...)
	r.write(nodes[2])
}

func TestTheDoorAdmitsOnlyItsOwnStoreAndJoiners(t *testing.T) {
	r := newRig(t)
	handshake := func(client, server string) error {
		near, far := net.Pipe()
		defer near.Close()
		defer far.Close()
		go func() { _, _ = tls.Client(near, newDoor(nodeTLS(r.authority, "a"), client).tls()).Read([]byte{0}) }()
		return tls.Server(far, newDoor(nodeTLS(r.authority, "b"), server).tls()).Handshake()
	}
	require.NoError(t, handshake("one", "one"))
	require.NoError(t, handshake("", "one"))
	require.ErrorIs(t, handshake("two", "one"), errOtherStore)
	require.ErrorIs(t, handshake("", ""), errNotMember)
	require.ErrorIs(t, handshake("one", ""), errNotMember)
}
