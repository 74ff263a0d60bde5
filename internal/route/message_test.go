package route

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/graph"
)

func examples() []*message {
	one := &sample{start: -5, limit: math.MaxUint32, panes: [][]sampled{{{0, true}, {math.MaxUint32, false}}, nil}, bytesPerUpdate: 8, panesPerRound: 1.5}
	return []*message{
		{kind: knock}, {kind: answer},
		{kind: report, greets: true, status: status{true, true, 4096, 4}, sample: one},
		{kind: report, term: 7, changes: changes{places: []uint32{0, 9}, added: []uint32{3, 4, 1 << 20}, classes: []uint8{0, 1, 2, 3, 7}}},
		{kind: ruling, term: 7, asks: true, verdict: verdict{method: listed, joined: 7, weights: [MaxMembers]uint8{255, 0, 9}, width: 20, keep: true, period: 1}},
		{kind: assignment, term: 7, places: []uint32{0, 1, 2, maxListed - 1}, points: []uint8{2, 1, 0, 2}},
	}
}

func TestMessagesAreReadAsWritten(t *testing.T) {
	c := roster{digest: 1, size: 3}
	for _, m := range examples() {
		data := c.encode(m)
		read, err := c.decode(data)
		require.NoError(t, err)
		require.Equal(t, m, read)
		for length := range data {
			_, err := c.decode(data[:length])
			require.ErrorContains(t, err, "damaged")
		}
	}
	_, err := c.decode([]byte{version + 1})
	require.ErrorContains(t, err, "version 2")
}

func TestListingAKeyTakesAboutTwoBytes(t *testing.T) {
	const keys = 10_000
	l := newListing(23, 0)
	l.observe(keyRange(0, keys), nil)
	data := roster{size: 6}.encode(&message{kind: report, changes: l.learn(1, time.Second, 1e6)})
	require.Less(t, len(data), 2*keys)

	l.observe(keyRange(0, keys), nil)
	require.Empty(t, l.learn(2, time.Second, 2e6).classes, "only changes travel")
}

func TestKeysThatComeOnceAreNeitherListedNorKept(t *testing.T) {
	l := newListing(32, 0)
	for pane := range 12 {
		l.observe(keyRange(0, 100), nil)
		l.observe(keyRange(100+pane*30_000, min(pane, 1)*30_000), nil)
		l.learn(int64(pane+1), time.Second, int64(pane+1)*1e6)
		require.LessOrEqual(t, len(l.keys), maxListed)
		require.Less(t, len(l.ledger.entries), 110)
	}
}

// Whatever another member sends, a router goes on, and its table names only members.
func FuzzReceive(f *testing.F) {
	sites := members(3, 18)
	known := newCircle(f, graph.Automatic, sites).routers[0].roster
	for _, m := range examples() {
		f.Add(known.encode(m), known.encode(examples()[5]), true)
		f.Add(known.encode(examples()[2]), known.encode(m), false)
	}
	f.Fuzz(func(t *testing.T, first, second []byte, fromCoordinator bool) {
		if _, err := known.decode(first); err != nil {
			return
		}
		c := newCircle(t, graph.Automatic, sites).run(mixed(5, 5), 1)
		from, to := "s01", 0
		if fromCoordinator {
			from, to = "s00", 1
		}
		for _, data := range [][]byte{first, second} {
			_ = c.routers[to].Receive(c.now, from, data) // It may be refused.
			c.run(mixed(5, 5), 9)
		}
	})
}
