package broker

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func appendNumbers(t testing.TB, s *Stream, first, last uint64) {
	t.Helper()
	for seq := first; seq <= last; seq++ {
		require.NoError(t, s.Append(seq-1, fmt.Append(nil, seq)))
	}
}

func requireNumbers(t *testing.T, s *Stream, first, last uint64) {
	t.Helper()
	requireBounds(t, s, first, last)
	for seq := first; seq <= last; seq++ {
		data, err := s.Read(seq)
		require.NoError(t, err)
		require.Equal(t, strconv.FormatUint(seq, 10), string(data))
	}
}

func TestRaftTimingIsWithinReach(t *testing.T) {
	require.True(t, quickenElections(), "the server has renamed a variable in timing.go")
}

func TestSparseRaftFilesAreIntact(t *testing.T) {
	term := []byte{1, 0, 0, 0, 0, 0, 0, 0}
	require.True(t, isTermAndVote(term))
	require.True(t, isTermAndVote(append(term, peerID("a")...)))
	require.False(t, isTermAndVote(term[:7]))
	require.True(t, isPeerState(make([]byte, 10)))
}

func TestClusterAppends(t *testing.T) {
	t.Parallel()
	site := newSite(t, "a", "b", "c")
	require.Nil(t, site.nodes["a"].server.Addr(), "no client can connect from outside")
	streams := []*Stream{named(t, site.nodes["a"], "s"), named(t, site.nodes["b"], "s"), named(t, site.nodes["c"], "s")}
	for seq := uint64(1); seq <= 60; seq++ {
		appendNumbers(t, streams[seq%3], seq, seq)
		data, err := streams[(seq+1)%3].Read(seq)
		require.NoError(t, err, "a read is never stale")
		require.Equal(t, fmt.Append(nil, seq), data)
		requireBounds(t, streams[(seq+2)%3], 1, seq)
	}

	s := streams[0]
	m := s.message(60, []byte("61"), s.newWriter())
	require.NoError(t, s.put(m, 60, false))
	require.NoError(t, s.put(m, 60, true), "the acknowledgement was lost")
	require.ErrorIs(t, s.put(s.message(60, []byte("61"), s.newWriter()), 60, true), ErrConflict, "equal bytes of another writer")
	require.NoError(t, s.TrimBefore(50))
	require.ErrorIs(t, s.Append(3, nil), ErrConflict)
	require.ErrorIs(t, s.Append(62, nil), ErrConflict)
	_, err := s.Read(49)
	require.ErrorIs(t, err, ErrMissing)
	requireNumbers(t, s, 50, 61)

	makeLeader(t, s, "a")
	require.NoError(t, streams[1].Append(61, make([]byte, 1000<<10)))
	data, err := streams[2].Read(62)
	require.NoError(t, err)
	require.Equal(t, 1000<<10, len(data))

	site.stop("b")
	site.stop("c")
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, _, err = (&Stream{account: s.account.WithContext(ctx), name: "s"}).Bounds()
	require.ErrorIs(t, err, context.DeadlineExceeded, "a leader that is alone does not know the end")
}

func TestAStrangerGetsNoRoute(t *testing.T) {
	t.Parallel()
	site := newSite(t, "a", "b")
	config := siteTLS(2)
	config.VerifyConnection = nil
	stranger := start(t, Config{
		Dir: t.TempDir(), Cluster: &Cluster{Node: "x", Listen: freeAddress(), Peers: site.addresses, TLS: config},
	})
	require.Eventually(t, func() bool { return strings.Contains(site.nodes["a"].log.recent(), "a stranger") }, eventually, tick)
	require.Zero(t, stranger.server.NumRoutes())
}

func TestSiteGrowsAndShrinks(t *testing.T) {
	t.Parallel()
	site := newSite(t, "a", "b")
	appendNumbers(t, named(t, site.nodes["a"], "s"), 1, 5)
	last := uint64(5)
	for _, name := range []string{"c", "d"} {
		site.addresses[name] = freeAddress()
		site.announce()
		site.start(name)
		require.NoError(t, site.nodes[name].Replicate(t.Context()))
		s := named(t, site.nodes[name], "s")
		awaitCopies(t, s, 3)
		last++
		appendNumbers(t, s, last, last)
	}

	s := named(t, site.nodes["d"], "s")
	makeLeader(t, s, "a")
	site.stop("a")
	delete(site.addresses, "a")
	for range 2 {
		require.NoError(t, site.nodes["d"].RemoveNode(t.Context(), "a"))
		site.announce()
	}
	require.Eventually(t, func() bool { return slices.Equal(slices.Sorted(slices.Values(copies(s))), []string{"b", "c", "d"}) }, eventually, tick)
	makeLeader(t, s, "d")
	site.stop("b")
	appendNumbers(t, s, last+1, last+1)
	requireNumbers(t, s, 1, last+1)
}

func TestTwoHundredStreams(t *testing.T) {
	t.Parallel()
	count := 200
	if testing.Short() {
		count = 20
	}
	site := newSite(t, "a", "b", "c")
	streams := make([]*Stream, count)
	var openers sync.WaitGroup
	began := time.Now()
	for i := range streams {
		openers.Go(func() { streams[i], _ = local(t, site.nodes["a"]).OpenStream(fmt.Sprint("s", i)) })
	}
	openers.Wait()
	t.Log("opened after", time.Since(began))
	require.NotContains(t, streams, (*Stream)(nil))
	for after := range uint64(2) {
		if after > 0 {
			site.stop("b")
		}
		var writers sync.WaitGroup
		for _, s := range streams {
			writers.Go(func() { assert.NoError(t, s.Append(after, fmt.Append(nil, after+1))) })
		}
		writers.Wait()
		t.Log("written after", time.Since(began))
	}
	for _, s := range streams {
		requireNumbers(t, s, 1, 2)
	}
}

// Each round harms one file of every kind at once, in another way than the round before.
func TestADamagedNodeIsRefilled(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(testSeed(), 2))
	site := newSite(t, "a", "b", "c")
	var streams []*Stream
	for i := range 8 {
		streams = append(streams, named(t, site.nodes["b"], fmt.Sprint("s", i)))
		appendNumbers(t, streams[i], 1, 10)
		require.NoError(t, streams[i].TrimBefore(3))
	}
	for round := range uint64(2) {
		for _, s := range streams {
			awaitCopies(t, s, 3)
		}
		site.stop("a")
		dir := filepath.Join(site.dir, "a")
		if round == 1 {
			require.NoError(t, os.Remove(filepath.Join(dir, inventoryFile))) // As after a crash.
		}
		for _, path := range filesUnder(t, dir) {
			if how := random.IntN(4 * len(harms)); how < len(harms) && filepath.Base(path) != inventoryFile {
				t.Log(harms[how].name, path)
				harms[how].apply(t, path, random)
			}
		}
		site.start("a")
		for _, s := range streams {
			appendNumbers(t, s, 11+round, 11+round)
			site.awaitRefill("a", s.name, 11+round)
			makeLeader(t, s, "a")
			requireNumbers(t, s, 3, 11+round)
		}
	}
	require.NotEmpty(t, site.losses.take())
}

func TestARestartOfAWholeSiteIsNoLoss(t *testing.T) {
	t.Parallel()
	site := newSite(t, "a", "b", "c")
	s := named(t, site.nodes["a"], "s")
	appendNumbers(t, s, 1, 10)
	require.NoError(t, s.TrimBefore(4))
	requireBounds(t, s, 4, 10)
	for name := range site.addresses {
		site.stop(name)
	}
	site.start("a", "b", "c")
	requireNumbers(t, named(t, site.nodes["c"], "s"), 4, 10)
	require.Empty(t, site.losses.take())
}
