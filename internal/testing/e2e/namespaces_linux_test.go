package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const insideVariable = "E2E_IN_NAMESPACE"

// inside reports whether this process has network and mount namespaces of its own. If not, it runs
// the test or benchmark again in a process that has, and returns false.
func inside(tb testing.TB) bool {
	if os.Getenv(insideVariable) != "" {
		raiseLoopback(tb)
		return true
	}
	args := slices.DeleteFunc(slices.Clone(os.Args[1:]), func(arg string) bool {
		return strings.HasPrefix(arg, "-test.testlogfile") || strings.HasPrefix(arg, "-test.gocoverdir")
	})
	args = append(args, "-test.v", "-test.count=1", "-test.run=^"+tb.Name()+"$", "-test.bench=^"+tb.Name()+"$")
	command := exec.CommandContext(tb.Context(), os.Args[0], args...)
	command.Env = append(os.Environ(), insideVariable+"=1")
	command.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS}
	if a := command.SysProcAttr; os.Geteuid() != 0 {
		a.Cloneflags = unix.CLONE_NEWUSER
		a.UidMappings, a.GidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}, []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	out, err := command.CombinedOutput()
	if command.ProcessState == nil {
		tb.Skipf("this needs leave to make namespaces: %v", err)
	}
	require.NoError(tb, err, "%s", out)
	tb.Logf("%s", out)
	return false
}

func raiseLoopback(tb testing.TB) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	require.NoError(tb, err)
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	require.NoError(tb, err)
	request.SetUint16(unix.IFF_UP)
	require.NoError(tb, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
}

func (f *fleet) shell(script string) string {
	f.Helper()
	out, err := exec.Command("sh", "-ec", script).CombinedOutput()
	require.NoError(f, err, "%s\n%s", script, out)
	return string(out)
}

// namespaces gives each node a network namespace on one bridge, and makes faults with nftables. It
// needs the commands ip and nft.
type namespaces struct{ hosts int }

func (f *fleet) useNamespaces() {
	f.shell(`mount -t tmpfs none /run; ip link add bridge0 type bridge; ip addr add 10.77.0.254/24 dev bridge0; ip link set bridge0 up`)
	f.network = &namespaces{}
}

func (s *namespaces) attach(f *fleet, n *node) {
	s.hosts++
	n.host, n.wrapper = fmt.Sprint("10.77.0.", s.hosts), []string{"ip", "netns", "exec", n.data}
	f.shell(fmt.Sprintf(`ip netns add %[1]s; ip link add v%[2]d type veth peer name eth0 netns %[1]s
		ip netns exec %[1]s sh -c 'echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6' || true
		ip link set v%[2]d master bridge0 up
		ip -n %[1]s addr add %[3]s/24 dev eth0; ip -n %[1]s link set eth0 up; ip -n %[1]s link set lo up`, n.data, s.hosts, n.host))
}

func (s *namespaces) reach(f *fleet, _ *node) string { return strings.Join(f.hubAddresses(), ",") }

// set drops packets as they arrive, at both ends of a link, since a sender notices what it drops itself.
func (s *namespaces) set(n *node, state linkState) {
	for _, other := range n.fleet.nodes {
		if other == n || state == severed && other.site != n.site {
			continue
		}
		s.filter(other, n, n.host, state)
	}
	s.filter(n, n, "", state)
}

// filter sets the table that holds, at one node, the fault of another. from is "" at that node itself.
func (s *namespaces) filter(at, faulty *node, from string, state linkState) {
	match := "iifname eth0"
	if from != "" {
		match = "ip saddr " + from
	} else if state == severed {
		var peers []string
		for _, other := range at.fleet.nodes {
			if other.site == at.site && other != at {
				peers = append(peers, other.host)
			}
		}
		match = "ip saddr { " + strings.Join(peers, ", ") + " }"
	}
	verdict := map[linkState]string{
		up: "accept", silent: "drop", severed: "drop", lossy: "numgen random mod 5 == 0 drop", cut: "meta l4proto tcp reject with tcp reset",
	}[state]
	table := "t" + strings.ReplaceAll(faulty.host, ".", "_")
	at.fleet.shell(fmt.Sprintf(`ip netns exec %[1]s nft 'add table ip %[2]s; flush table ip %[2]s
		add chain ip %[2]s in { type filter hook input priority 0; }; add rule ip %[2]s in %[3]s %[4]s'`, at.data, table, match, verdict))
}

func (s *namespaces) faults(n *node) []linkState {
	if len(n.fleet.peersOf(n)) > 0 {
		return []linkState{cut, silent, lossy, severed}
	}
	return []linkState{cut, silent, lossy}
}

func (f *fleet) peersOf(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(f.nodes), func(other *node) bool { return other == n || other.site != n.site })
}
