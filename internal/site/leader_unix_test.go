//go:build unix

package site

import (
	"context"
	"fmt"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheSiteOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	for name, blow := range map[string]os.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			a := r.enrol("a").start()
			r.write(a)
			a.stop()
			b, c := r.enrol("b").start(), r.enrol("c").start()
			r.announce()
			process, _ := r.spawn(a)
			r.awaitCopies(b, []string{"a", "b", "c"})
			bucket := must(b.site().Bucket(t.Context(), "other"))
			makeLeadAll(t, b.site(), "a")
			changes := make(chan Entry, 1)
			go must(c.site().Bucket(t.Context(), "other")).Watch(t.Context(), func(e Entry) { changes <- e }, func(uint64) {})
			leading := make(chan struct{}, 1)
			go b.site().Lead(t.Context(), "manager", func(ctx context.Context) {
				signal(leading)
				<-ctx.Done()
			})
			eventually(t, func(ct *assert.CollectT) { assert.Equal(ct, []string{"a", "b", "c"}, c.roster()) })
			c.mu.Lock()
			before := len(c.rosters)
			c.mu.Unlock()

			require.NoError(t, process.Signal(blow))
			began := time.Now()
			var all sync.WaitGroup
			timed := func(what string, wait func()) {
				all.Go(func() {
					wait()
					t.Logf("%s after %.1f s", what, time.Since(began).Seconds())
				})
			}
			timed("a write", func() {
				revision, err := bucket.Put(t.Context(), "k", []byte("v"), 0)
				assert.NoError(t, err)
				assert.EqualValues(t, 1, revision)
			})
			timed("a watch", func() { assert.Equal(t, "k", (<-changes).Key) })
			timed("the lease", func() { <-leading })
			timed("the roster", func() { r.awaitRoster(b, c) })
			all.Wait()

			r.write(c)
			c.mu.Lock()
			defer c.mu.Unlock()
			require.Equal(t, [][]string{{"b", "c"}}, c.rosters[before:], "the living must not flap")
		})
	}
}

// makeLeadAll waits until node has the role "manager", and leads every stream.
func makeLeadAll(t *testing.T, s *Site, node string) {
	eventually(t, func(c *assert.CollectT) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		list := s.account.JetStream().ListStreams(ctx)
		for stream := range list.Info() {
			if !assert.Equal(c, node, stream.Cluster.Leader) {
				subject := fmt.Sprintf(server.JSApiStreamLeaderStepDownT, stream.Config.Name)
				_, _ = s.account.Conn().RequestWithContext(ctx, subject, fmt.Appendf(nil, `{"placement":{"preferred":%q}}`, node))
			}
		}
		assert.NoError(c, list.Err())
		assert.Equal(c, node, s.Leader("manager"))
	})
}
