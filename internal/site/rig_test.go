package site

import (
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/identity"
)

// longWait is never used up by a test that passes.
const longWait = 120 * time.Second

func TestMain(m *testing.M) {
	if spec := os.Getenv(childVariable); spec != "" {
		runChild(spec)
	}
	// The tests spend their time waiting for elections.
	_ = flag.Set("test.parallel", "12")
	m.Run()
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, longWait, 50*time.Millisecond)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func nodeTLS(authority *identity.Authority, node string) *tls.Config {
	key := must(identity.NewKey())
	certificate := must(authority.Sign(must(identity.NewRequest(key)), identity.Name{Site: "lyon", Node: node}, nil, time.Now(), time.Hour))
	return must(identity.NewCredential(key, certificate, authority.Certificate())).SiteTLS(nil)
}

var nextPort = rand.Int32N(10_000)

// quietAddress is below the ports that the system hands out, so it stays free while its node is down.
func quietAddress() string {
	for {
		address := fmt.Sprint("127.0.0.1:", 12_000+atomic.AddInt32(&nextPort, 1))
		if l, err := net.Listen("tcp", address); err == nil {
			l.Close()
			return address
		}
	}
}

// rig is a site, and the part of a manager that enrols its nodes.
type rig struct {
	t         *testing.T
	authority *identity.Authority
	enrolled  map[string]*node
	written   uint64
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return &rig{t: t, authority: must(identity.NewAuthority(time.Now())), enrolled: map[string]*node{}}
}

// newCluster returns running nodes whose store has some data, with every copy made.
func newCluster(t *testing.T, names ...string) (*rig, []*node) {
	r := newRig(t)
	nodes := []*node{r.enrol(names[0]).start()}
	r.write(nodes[0])
	for _, name := range names[1:] {
		nodes = append(nodes, r.enrol(name).start())
	}
	r.announce()
	r.settle(nodes...)
	return r, nodes
}

// enrol makes a node that knows those enrolled so far. They hear of it from announce.
func (r *rig) enrol(name string) *node {
	n := &node{t: r.t, config: Config{
		Dir: r.t.TempDir(), Site: "lyon", Node: name, Listen: quietAddress(), TLS: nodeTLS(r.authority, name),
		Founder: len(r.enrolled) == 0, Peers: r.addresses(),
		Log: func(line string) { r.t.Log(time.Now().Format("04:05.0"), name, line) },
	}}
	r.enrolled[name] = n
	r.t.Cleanup(n.stop)
	return n
}

func (r *rig) addresses() map[string]string {
	all := map[string]string{}
	for name, n := range r.enrolled {
		all[name] = n.config.Listen
	}
	return all
}

func (r *rig) announce() {
	for _, n := range r.enrolled {
		n.setPeers(r.addresses())
	}
}

// remove waits until via lets n go, and stops n.
func (r *rig) remove(n, via *node) {
	r.t.Helper()
	eventually(r.t, func(c *assert.CollectT) { assert.NoError(c, via.site().CanRemove(n.config.Node)) })
	n.stop()
	delete(r.enrolled, n.config.Node)
	r.announce()
}

func namesOf(nodes []*node) (names []string) {
	for _, n := range nodes {
		names = append(names, n.config.Node)
	}
	slices.Sort(names)
	return names
}

func (r *rig) awaitRoster(nodes ...*node) {
	r.t.Helper()
	eventually(r.t, func(c *assert.CollectT) {
		for _, n := range nodes {
			assert.Equal(c, namesOf(nodes), n.roster(), "on %s", n.config.Node)
		}
	})
}

// settle waits until the store is on exactly these nodes.
func (r *rig) settle(nodes ...*node) {
	r.t.Helper()
	r.awaitRoster(nodes...)
	r.awaitCopies(nodes[0], namesOf(nodes))
}

func (r *rig) awaitCopies(via *node, names []string) {
	r.t.Helper()
	eventually(r.t, func(c *assert.CollectT) {
		s := via.site()
		require.Equal(c, len(names) > 1, s.Clustered())
		if !s.Clustered() {
			return
		}
		ctx, cancel := context.WithTimeout(r.t.Context(), inspectTimeout)
		defer cancel()
		list, streams := s.account.JetStream().ListStreams(ctx), 0
		for stream := range list.Info() {
			streams++
			assert.Equal(c, min(3, len(names)), stream.Config.Replicas, stream.Config.Name)
			assert.Len(c, stream.Cluster.Replicas, stream.Config.Replicas-1, stream.Config.Name)
			assert.Contains(c, names, stream.Cluster.Leader, stream.Config.Name)
			for _, replica := range stream.Cluster.Replicas {
				assert.Contains(c, names, replica.Name, stream.Config.Name)
				assert.True(c, replica.Current, "%s on %s", stream.Config.Name, replica.Name)
			}
		}
		assert.NoError(c, list.Err())
		assert.NoError(c, s.checkCopies(ctx, ""))
		assert.GreaterOrEqual(c, streams, 3)
	})
}

// write checks, through n, all that has been written, and adds to it.
func (r *rig) write(n *node) {
	r.t.Helper()
	t, s := r.t, n.site()
	stream, err := s.account.OpenStream("rows")
	require.NoError(t, err)
	bucket, err := s.Bucket(t.Context(), "records")
	require.NoError(t, err)

	// Each round leaves a gap in the bucket's revisions.
	want := map[string]Entry{}
	for i := range r.written {
		row, err := stream.Read(i + 1)
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint("row", i), string(row))
		want[string(row)] = Entry{Key: string(row), Value: row, Revision: 2*i + 2}
	}
	require.Equal(t, want, entries(t, bucket))

	row := fmt.Sprint("row", r.written)
	require.NoError(t, stream.Append(r.written, []byte(row)))
	revision, err := bucket.Put(t.Context(), row, nil, 0)
	require.NoError(t, err)
	_, err = bucket.Put(t.Context(), row, []byte(row), revision)
	require.NoError(t, err)
	r.written++
}

func entries(t *testing.T, b *Bucket) map[string]Entry {
	ctx, cancel := context.WithTimeout(t.Context(), longWait)
	defer cancel()
	all := map[string]Entry{}
	b.Watch(ctx, func(e Entry) { all[e.Key] = e }, func(uint64) { cancel() })
	require.ErrorIs(t, ctx.Err(), context.Canceled)
	return all
}

// node uses a Site as a real node does: it opens it again after each reshape.
type node struct {
	t    *testing.T
	use  func(context.Context, *Site) // Runs while the site is open, if not nil.
	halt func()

	mu      sync.Mutex
	config  Config
	open    *Site
	rosters [][]string // Since the site was last opened.
}

func (n *node) start() *node {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	n.halt = func() {
		cancel()
		running.Wait()
	}
	running.Go(func() {
		err := ErrReshape
		for errors.Is(err, ErrReshape) {
			err = n.run(ctx)
		}
		if ctx.Err() == nil {
			n.t.Errorf("node %s: %v", n.config.Node, err)
		}
	})
	return n
}

func (n *node) run(ctx context.Context) error {
	n.mu.Lock()
	config := n.config
	n.mu.Unlock()
	s, err := Open(ctx, config)
	if err != nil {
		return err
	}
	defer s.Close()
	n.setOpen(s)
	defer n.setOpen(nil)

	ctx, cancel := context.WithCancel(ctx)
	var users sync.WaitGroup
	defer users.Wait()
	defer cancel()
	users.Go(func() {
		s.Roster(ctx, func(nodes []string) {
			n.mu.Lock()
			defer n.mu.Unlock()
			n.rosters = append(n.rosters, nodes)
		})
	})
	if n.use != nil {
		users.Go(func() { n.use(ctx, s) })
	}
	select {
	case err := <-s.Done():
		return err
	case <-ctx.Done():
		return nil
	}
}

func (n *node) setOpen(s *Site) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.open, n.rosters = s, nil; s != nil {
		s.SetPeers(n.config.Peers)
	}
}

func (n *node) stop() {
	if n.halt != nil {
		n.halt()
	}
}

func (n *node) wipe() *node {
	n.stop()
	require.NoError(n.t, os.RemoveAll(n.config.Dir))
	return n
}

func (n *node) setPeers(peers map[string]string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.config.Peers = maps.Clone(peers)
	if n.open != nil {
		n.open.SetPeers(peers)
	}
}

func (n *node) current() *Site {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.open
}

// site waits until the node's site is open.
func (n *node) site() *Site {
	for began := time.Now(); time.Since(began) < longWait; time.Sleep(10 * time.Millisecond) {
		if s := n.current(); s != nil {
			return s
		}
	}
	require.FailNow(n.t, "the site did not open", n.config.Node)
	return nil
}

func (n *node) roster() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.rosters) == 0 {
		return nil
	}
	return n.rosters[len(n.rosters)-1]
}
