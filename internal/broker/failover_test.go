//go:build unix

package broker

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"
)

const nodeVariable = "HEADWATER_TEST_NODE"

type childNode struct {
	Dir, Name string
	Peers     map[string]string
}

func TestMain(m *testing.M) {
	if text := os.Getenv(nodeVariable); text != "" {
		fmt.Fprintln(os.Stderr, runChild(text))
		os.Exit(1)
	}
	_ = flag.Set("test.parallel", "8") // Most of the time goes on waiting for elections. A flag that is given wins.
	m.Run()
}

func runChild(text string) error {
	var c childNode
	if err := json.Unmarshal([]byte(text), &c); err != nil {
		return err
	}
	cluster := &Cluster{Node: c.Name, Listen: c.Peers[c.Name], Peers: c.Peers, TLS: siteTLS(1)}
	salvage := func(stream, what string) { fmt.Fprintln(os.Stdout, stream, what) }
	if _, err := Start(Config{Dir: c.Dir, Cluster: cluster, Salvage: salvage}); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, os.Stdin) // Ends if the test dies first.
	return err
}

// spawn runs a node in a process of its own, which must report no loss.
func (s *site) spawn(name string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(s.t, err)
	text, err := json.Marshal(childNode{filepath.Join(s.dir, name), name, s.addresses})
	require.NoError(s.t, err)
	child, said := exec.Command(self), &bytes.Buffer{}
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), nodeVariable+"="+string(text)), said, said
	_, err = child.StdinPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, child.Start())
	s.t.Cleanup(func() {
		_, _ = child.Process.Kill(), child.Wait()
		require.Empty(s.t, said.String())
	})
	return child
}

func TestLossOfTheLeaderOfEverything(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			site := planSite(t, "a", "b", "c")
			child := site.spawn("c")
			site.start("a", "b")
			var written atomic.Uint64
			reader := named(t, site.nodes["b"], "s")
			site.awaitThree(reader)
			makeLeader(t, reader, "c")
			site.makeMetaLeader("c")

			var done atomic.Bool
			writer, failure := named(t, site.nodes["a"], "s"), make(chan error, 1)
			go func() {
				var err error
				for seq := uint64(1); err == nil && !done.Load(); seq++ {
					if err = writer.Append(seq-1, fmt.Append(nil, seq)); err == nil {
						written.Store(seq)
					}
				}
				failure <- err
			}()
			progress := func() {
				goal := written.Load() + 20
				require.Eventually(t, func() bool { return written.Load() > goal || len(failure) > 0 }, eventually, tick)
			}
			progress()
			require.NoError(t, child.Process.Signal(signal))
			began := time.Now()
			progress()
			t.Log("writes resumed after", time.Since(began))
			require.NoError(t, reader.TrimBefore(5))
			appendNumbers(t, named(t, site.nodes["b"], "new"), 1, 1)
			t.Log("a stream was made after", time.Since(began))

			if signal == syscall.SIGSTOP {
				require.NoError(t, child.Process.Signal(syscall.SIGCONT))
			} else {
				require.Error(t, child.Wait())
				site.spawn("c")
			}
			progress()
			done.Store(true)
			require.NoError(t, <-failure)
			makeLeader(t, reader, "c")
			requireBounds(t, reader, 5, written.Load())
			for seq := uint64(5); seq <= written.Load(); seq += 1 + written.Load()/200 {
				data, err := reader.Read(seq)
				require.NoError(t, err)
				require.Equal(t, fmt.Append(nil, seq), data)
			}
		})
	}
}

// awaitThree waits for a third copy, which a stream lacks if it was made before every node had joined.
func (s *site) awaitThree(stream *Stream) {
	require.Eventually(s.t, func() bool { return s.nodes["a"].Replicate(s.t.Context()) == nil && len(copies(stream)) == 3 }, eventually, tick)
}

func (s *site) makeMetaLeader(node string) {
	system, err := s.nodes["a"].system()
	require.NoError(s.t, err)
	require.Eventually(s.t, func() bool {
		if info, err := s.nodes["a"].server.Jsz(nil); err == nil && info.Meta != nil && info.Meta.Leader == node {
			return true
		}
		stepDown(system, server.JSApiLeaderStepDown, node)
		return false
	}, eventually, tick)
}

func TestKillOfAMajority(t *testing.T) {
	t.Parallel()
	site := planSite(t, "a", "b", "c")
	children := []*exec.Cmd{site.spawn("b"), site.spawn("c")}
	site.start("a")
	s := named(t, site.nodes["a"], "s")
	site.awaitThree(s)
	appendNumbers(t, s, 1, 50)
	require.NoError(t, s.TrimBefore(10))
	appendNumbers(t, s, 51, 60)
	for _, child := range children {
		require.NoError(t, child.Process.Kill())
		require.Error(t, child.Wait())
	}
	site.stop("a")
	site.spawn("b")
	site.start("c")
	requireNumbers(t, named(t, site.nodes["c"], "s"), 10, 60)
	require.Empty(t, site.losses.take())
}
