package site

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// onBothShapes runs test on a lone site, and on one of three nodes.
func onBothShapes(t *testing.T, test func(*testing.T, []*node)) {
	t.Parallel()
	for name, names := range map[string][]string{"lone": {"a"}, "cluster": {"a", "b", "c"}} {
		t.Run(name, func(t *testing.T) {
			_, nodes := newCluster(t, names...)
			test(t, nodes)
		})
	}
}

func TestBuckets(t *testing.T) {
	onBothShapes(t, func(t *testing.T, nodes []*node) {
		open := func(name string) (all []*Bucket) {
			for _, n := range nodes {
				all = append(all, must(n.site().Bucket(t.Context(), name)))
			}
			return all
		}
		t.Run("compare and set", func(t *testing.T) { testCompareAndSet(t, open("cas")[0]) })
		t.Run("limits", func(t *testing.T) { testLimits(t, open("limits")[0]) })
		t.Run("races", func(t *testing.T) { testRaces(t, open("races")) })
		t.Run("watch", func(t *testing.T) { testWatch(t, open("watch")) })
	})
}

func testCompareAndSet(t *testing.T, b *Bucket) {
	ctx := t.Context()
	conflicts := func(_ uint64, err error) {
		t.Helper()
		require.ErrorIs(t, err, ErrConflict)
	}
	require.Zero(t, must(b.Last(ctx)))
	require.Empty(t, entries(t, b))
	conflicts(b.Put(ctx, "a.b", nil, 1))
	require.EqualValues(t, 1, must(b.Put(ctx, "a.b", []byte("one"), 0)))
	conflicts(b.Put(ctx, "a.b", nil, 0))
	require.EqualValues(t, 2, must(b.Set(ctx, "a", []byte("other"))))
	conflicts(b.Delete(ctx, "a.b", 2))
	require.EqualValues(t, 3, must(b.Delete(ctx, "a.b", 1)))
	require.Equal(t, map[string]Entry{
		"a": {Key: "a", Value: []byte("other"), Revision: 2}, "a.b": {Key: "a.b", Revision: 3, Deleted: true},
	}, entries(t, b))
	conflicts(b.Put(ctx, "a.b", nil, 1))
	require.EqualValues(t, 4, must(b.Put(ctx, "a.b", nil, 0)))
	require.EqualValues(t, 4, must(b.Last(ctx)))
	require.False(t, entries(t, b)["a.b"].Deleted)
}

func testLimits(t *testing.T, b *Bucket) {
	for _, key := range []string{"", ".", "a..b", "a.", "*", "a.>", "a b", "a\n", "é", strings.Repeat("k", maxKeyBytes+1)} {
		_, err := b.Set(t.Context(), key, nil)
		require.ErrorContains(t, err, "a key must be", "%q", key)
	}
	for _, name := range []string{"", "a.b", "../x", "lease", "leases"} {
		_, err := b.site.Bucket(t.Context(), name)
		require.ErrorContains(t, err, "a bucket's name", "%q", name)
	}
	key := strings.Repeat("k", maxKeyBytes)
	_, err := b.Set(t.Context(), key, make([]byte, maxValueBytes+1))
	require.ErrorContains(t, err, "limit")
	revision := must(b.Set(t.Context(), key, make([]byte, maxValueBytes)))
	require.Equal(t, revision, must(b.Last(t.Context())))
	require.Len(t, entries(t, b)[key].Value, maxValueBytes)
}

func testRaces(t *testing.T, buckets []*Bucket) {
	var revision uint64
	for round := range uint64(12) {
		var won atomic.Int32
		var all sync.WaitGroup
		for racer := range 9 {
			all.Go(func() {
				b := buckets[racer%len(buckets)]
				if _, err := b.Put(t.Context(), "k", []byte("the same"), revision); !errors.Is(err, ErrConflict) {
					assert.NoError(t, err)
					won.Add(1)
				}
			})
		}
		all.Wait()
		require.EqualValues(t, 1, won.Load(), "round %d", round)
		if revision = must(buckets[0].Last(t.Context())); round%3 == 0 {
			must(buckets[0].Delete(t.Context(), "k", revision))
			revision = 0
		}
	}
}

// testWatch checks that a mirror, each time it has reached a revision, is the bucket as it was then.
func testWatch(t *testing.T, buckets []*Bucket) {
	const writes, keys = 200, 5
	ctx, cancel := context.WithTimeout(t.Context(), longWait)
	defer cancel()
	var writer sync.WaitGroup
	writer.Go(func() {
		for revision := 1; revision <= writes; revision++ {
			_, err := buckets[0].Set(t.Context(), fmt.Sprint(revision%keys), []byte(strconv.Itoa(revision)))
			assert.NoError(t, err)
		}
	})
	mirror, given := map[string]uint64{}, uint64(0)
	buckets[len(buckets)-1].Watch(ctx, func(e Entry) {
		assert.Greater(t, e.Revision, given)
		assert.Equal(t, fmt.Sprint(e.Revision), string(e.Value))
		mirror[e.Key], given = e.Revision, e.Revision
		if given%50 == 1 {
			time.Sleep(50 * time.Millisecond) // Entries are replaced meanwhile.
		}
	}, func(revision uint64) {
		for back := range min(revision, keys) {
			assert.Equal(t, revision-back, mirror[fmt.Sprint((revision-back)%keys)])
		}
		if revision == writes {
			cancel()
		}
	})
	writer.Wait()
	require.EqualValues(t, writes, given)
}

func TestAWriteIsStoredOnceWhileLeadersChange(t *testing.T) {
	_, nodes := newCluster(t, "a", "b", "c")
	s := nodes[0].site()
	b := must(s.Bucket(t.Context(), "busy"))
	var changes atomic.Int32
	go func() {
		for ; changes.Load() < 4 && sleep(t.Context(), 100*time.Millisecond); changes.Add(1) {
			_, _ = s.account.Conn().Request("$JS.API.STREAM.LEADER.STEPDOWN.KV_busy", nil, time.Second)
		}
	}()
	for revision := uint64(0); changes.Load() < 4; revision++ {
		next, err := b.Put(t.Context(), "k", nil, revision)
		require.NoError(t, err)
		require.Equal(t, revision+1, next)
	}
}

func TestOneNodeLeadsAtATime(t *testing.T) {
	onBothShapes(t, func(t *testing.T, nodes []*node) {
		type term struct {
			site   *Site
			resign context.CancelFunc
		}
		var leaders atomic.Int32
		terms := make(chan term)
		for _, n := range nodes {
			s := n.site()
			ctx, resign := context.WithCancel(t.Context())
			defer resign()
			var first sync.Once
			go s.Lead(ctx, "the manager", func(ctx context.Context) {
				assert.EqualValues(t, 1, leaders.Add(1))
				first.Do(func() { terms <- term{s, resign} })
				<-ctx.Done()
				leaders.Add(-1)
			})
		}
		awaitLeader := func(name string) {
			eventually(t, func(c *assert.CollectT) {
				for _, n := range nodes {
					assert.Equal(c, name, n.site().Leader("the manager"))
				}
			})
		}
		for range nodes {
			term := <-terms
			awaitLeader(term.site.config.Node)
			term.resign()
		}
		awaitLeader("")
	})
}

func TestCloseEndsWhatBlocks(t *testing.T) {
	s := must(Open(t.Context(), Config{Dir: t.TempDir(), Site: "lyon", Node: "a"}))
	b := must(s.Bucket(t.Context(), "records"))
	var blocked, returned sync.WaitGroup
	blocked.Add(3)
	returned.Go(func() { s.Roster(t.Context(), func([]string) { blocked.Done() }) })
	returned.Go(func() { b.Watch(t.Context(), nil, func(uint64) { blocked.Done() }) })
	returned.Go(func() {
		s.Lead(t.Context(), "manager", func(ctx context.Context) {
			blocked.Done()
			<-ctx.Done()
		})
	})
	blocked.Wait()
	require.Zero(t, s.Unhealthy())
	s.Close()
	returned.Wait()
	_, err := b.Set(t.Context(), "k", nil)
	require.Error(t, err)
}
