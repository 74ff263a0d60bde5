package site

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/identity"
)

const childVariable = "SITE_TEST_CHILD"

type childSpec struct {
	Dir, Node, Listen string
	Peers             map[string]string
	Authority         []byte
}

// spawn runs n in a process of its own, which can be killed. It seeks the role "manager".
func (r *rig) spawn(n *node) (process *os.Process, kill func()) {
	c := n.config
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = append(os.Environ(), childVariable+"="+string(must(json.Marshal(childSpec{c.Dir, c.Node, c.Listen, c.Peers, r.authority.Marshal()}))))
	cmd.Stderr = r.t.Output()
	must(cmd.StdinPipe())
	require.NoError(r.t, cmd.Start())
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	r.t.Cleanup(kill)
	return cmd.Process, kill
}

func runChild(text string) {
	var spec childSpec
	must(0, json.Unmarshal([]byte(text), &spec))
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // It ends with the test's process.
		os.Exit(0)
	}()
	for {
		s := must(Open(context.Background(), Config{
			Dir: spec.Dir, Site: "lyon", Node: spec.Node, Listen: spec.Listen, Peers: spec.Peers,
			TLS: nodeTLS(must(identity.ParseAuthority(spec.Authority)), spec.Node),
			Log: func(line string) { fmt.Fprintln(os.Stderr, "child", spec.Node, line) },
		}))
		go s.Lead(context.Background(), "manager", func(ctx context.Context) { <-ctx.Done() })
		fmt.Fprintln(os.Stderr, "child", spec.Node, <-s.Done())
		s.Close()
	}
}

// slow skips a test of several elections under -short.
func slow(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for several elections")
	}
}
