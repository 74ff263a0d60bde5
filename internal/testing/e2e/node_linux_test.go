package e2e

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"
)

const (
	hubPort  = "7420"
	peerPort = "7421"
)

// node is one machine. Its log is kept over all its processes.
type node struct {
	fleet      *fleet
	site, name string
	data       string // Its data directory, in the fleet's.
	host       string
	binary     string
	token      string
	args, env  []string
	wrapper    []string // The command that runs it, if any.
	wires      []*wire

	command *exec.Cmd
	ended   chan struct{}
}

func (f *fleet) add(site, name string, args ...string) *node {
	n := &node{fleet: f, site: site, name: name, data: site + "-" + name, binary: f.binary, args: slices.Clone(args)}
	for slices.ContainsFunc(f.nodes, func(other *node) bool { return other.data == n.data }) {
		n.data += "+"
	}
	f.network.attach(f, n)
	f.nodes = append(f.nodes, n)
	return n
}

func (n *node) String() string { return n.data }

func (n *node) address(port string) string { return n.host + ":" + port }

func (n *node) log() string { return n.fleet.read(n.data + ".log") }

func (n *node) awaitLog(text string) {
	n.fleet.Helper()
	n.fleet.await(n.String()+" to log "+text, func() bool { return strings.Contains(n.log(), text) })
}

func (n *node) start() *node {
	f := n.fleet
	line := slices.Concat(n.wrapper, []string{n.binary, "node", "--site", n.site, "--node", n.name, "--data-dir", n.data}, n.args)
	if n.token != "" {
		line = append(line, "--join", n.token)
	}
	log, err := os.OpenFile(f.path(n.data+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(f, err)
	defer log.Close()
	command, ended := exec.Command(line[0], line[1:]...), make(chan struct{})
	command.Dir, command.Stdout, command.Stderr, command.Env = f.dir, log, log, append(environment(), n.env...)
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(f, command.Start())
	n.command, n.ended = command, ended
	go func() {
		_ = command.Wait() // wait reads the status.
		close(ended)
	}()
	return n
}

func (n *node) hasEnded() bool {
	select {
	case <-n.ended:
		return true
	default:
		return false
	}
}

func (n *node) signal(s syscall.Signal) {
	if err := n.command.Process.Signal(s); !errors.Is(err, os.ErrProcessDone) {
		require.NoError(n.fleet, err)
	}
}

func (n *node) kill() *node {
	if n.command != nil {
		n.signal(syscall.SIGKILL)
		<-n.ended
	}
	return n
}

// wait returns the exit status.
func (n *node) wait() int {
	n.fleet.await(n.String()+" to end", n.hasEnded)
	return n.command.ProcessState.ExitCode()
}

// stop ends the node as an operator would.
func (n *node) stop() *node {
	n.signal(syscall.SIGTERM)
	require.Zero(n.fleet, n.wait())
	return n
}

func (n *node) setLink(state linkState) { n.fleet.network.set(n, state) }

// copyData copies a data directory, as a backup tool or a disk image would.
func (f *fleet) copyData(from, to string) {
	require.NoError(f, os.RemoveAll(f.path(to)))
	require.NoError(f, os.CopyFS(f.path(to), os.DirFS(f.path(from))))
}
