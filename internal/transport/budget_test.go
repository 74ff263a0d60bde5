package transport

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/budget"
	"github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/link/linktest"
	"github.com/headwater/headwater/internal/topology"
)

// startMetered starts a rig whose sender knows nothing of its link. Each end answers an ask with as many
// kB as its verb has letters.
func (r *rig) startMetered(c budget.Config) *rig {
	answer := func(_ context.Context, verb string, _ []byte) ([]byte, error) {
		return make([]byte, 1000*len(verb)), nil
	}
	r.receiver, r.sender = linktest.Broker(r, broker.Config{Site: "hub"}), linktest.Broker(r, broker.Config{Site: "lyon"})
	r.hub = linktest.NewHub(r, r.receiver, link.ServerConfig{Handle: func(ctx context.Context, _ link.Caller, verb string, _ []byte) ([]byte, error) {
		return answer(ctx, verb, nil)
	}})
	r.network.To(r.hub)
	r.openInbox(0)
	meter := budget.Open(c)
	r.Cleanup(meter.Close)
	r.peer = link.Dial(link.PeerConfig{Meter: meter, Handle: answer, Dial: func(ctx context.Context) (net.Conn, error) {
		conn, err := r.network.Dial(ctx)
		return meter.Wrap(conn), err
	}})
	r.Cleanup(r.peer.Close)
	r.openOutbox()
	<-r.outbox.Linked()
	return r
}

// beat makes a small ask, and returns how many bytes the link has carried meanwhile.
func (r *rig) beat() int64 {
	before := r.network.Bytes()
	_, err := r.peer.Ask(r.ctx, "", nil)
	require.NoError(r, err)
	return r.network.Bytes() - before
}

func TestAnAskWaitsForLessThanAMessageOnAThinLink(t *testing.T) {
	t.Parallel()
	r := newRig(t, "latency: 5ms, bandwidth: 64kbit").startMetered(budget.Config{})
	r.append(r.append(0, filled(1, 9000)), filled(1, 1<<20))
	r.expect(filled(1, 9000))
	require.Less(t, min(r.beat(), r.beat()), int64(partBytes/2))
}

func TestControlAndHighPriorityPassABacklogUnderACap(t *testing.T) {
	t.Parallel()
	const bytesPerSecond = 40e3
	began := time.Now()
	r := newRig(t, fastLink).startMetered(budget.Config{Allowance: topology.Allowance{RateCap: 8 * bytesPerSecond}})
	r.append(0, filled(1, 8<<20))
	require.InDelta(t, bytesPerSecond, r.outbox.Gauge().BytesPerSecond, 1)
	high := *r
	high.channel.ID, high.channel.Priority = "c2", topology.High
	high.openInbox(0)
	high.openOutbox()
	high.append(0, filled(1, 40e3))
	high.expect(filled(1, 40e3))
	r.beat()

	large := strings.Repeat("k", 20)
	for _, ask := range []func() ([]byte, error){
		func() ([]byte, error) { return r.peer.Ask(link.WithPriority(r.ctx, topology.Control), large, nil) },
		func() ([]byte, error) { return r.hub.Ask(r.ctx, "lyon", "n1", large, nil) },
	} {
		reply, err := ask()
		require.NoError(t, err)
		require.Len(t, reply, 20e3)
	}
	require.Greater(t, r.outbox.Gauge().Unsent, int64(1<<20))
	require.Less(t, float64(r.network.Bytes()), bytesPerSecond*time.Since(began).Seconds()+32e3)
}

func TestFramesWaitForTheNextDayAndAsksDoNot(t *testing.T) {
	t.Parallel()
	const limit = 500e3
	var late atomic.Int64
	r := newRig(t, fastLink).startMetered(budget.Config{Allowance: topology.Allowance{DailyBudget: limit}, Clock: func() time.Time {
		return time.Date(2030, 1, 1, 23, 59, 50+int(late.Load()), 0, time.UTC)
	}})
	down := make(chan struct{}, 1)
	r.outbox.Watch(func() {
		if r.outbox.Gauge().Down {
			wakeup(down).signal()
		}
	})
	r.append(0, filled(1, 800e3))
	<-down
	r.beat()
	require.InDelta(t, 0.95*limit, r.network.Bytes(), 0.05*limit)

	download := make(chan error)
	go func() {
		_, err := r.peer.Ask(link.WithPriority(r.ctx, topology.Normal), "tenletters", nil)
		download <- err
	}()
	r.beat()
	require.Less(t, r.network.Bytes(), int64(limit))
	late.Store(20)
	require.NoError(t, <-download)
	r.expect(filled(1, 800e3))
	require.False(t, r.outbox.Gauge().Down)
}
