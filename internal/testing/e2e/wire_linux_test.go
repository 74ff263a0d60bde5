package e2e

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
)

// linkState says what becomes of a node's packets.
type linkState string

const (
	up      linkState = "up"
	cut     linkState = "cut"    // Connections are reset and refused.
	silent  linkState = "silent" // Packets vanish.
	lossy   linkState = "lossy"  // Only in namespaces: one packet in five vanishes.
	severed linkState = "apart"  // Only in namespaces: it reaches all but its own site's nodes.
)

// network joins a fleet's nodes.
type network interface {
	// attach gives a node its address.
	attach(*fleet, *node)
	// reach returns the addresses at which a node reaches the first hub.
	reach(*fleet, *node) string
	set(*node, linkState)
	// faults lists the states that set can give a node.
	faults(*node) []linkState
}

// loopback gives each node an address of its own, and each spoke a proxy to each of the hub's nodes.
type loopback struct {
	prefix string
	hosts  int
}

func (l *loopback) attach(_ *fleet, n *node) {
	l.hosts++
	n.host = fmt.Sprint(l.prefix, l.hosts)
}

func (l *loopback) reach(f *fleet, n *node) string {
	var addresses []string
	for _, target := range f.hubAddresses() {
		w := f.newWire(target)
		n.wires, addresses = append(n.wires, w), append(addresses, w.address)
	}
	return strings.Join(addresses, ",")
}

func (l *loopback) set(n *node, state linkState) {
	for _, w := range n.wires {
		w.set(state)
	}
}

func (l *loopback) faults(n *node) []linkState {
	if len(n.wires) == 0 {
		return nil
	}
	return []linkState{cut, silent}
}

// wire is a TCP proxy that can fail. A connection that has lost a byte carries nothing more, and
// neither end is told, as when a NAT forgets it.
type wire struct {
	address, target string
	delay           atomic.Int64 // Of each read, in nanoseconds.
	// fetched counts the bytes that have reached the node. The wire is cut when that passes a quota other than 0.
	fetched, quota atomic.Int64

	mu    sync.Mutex
	state linkState
	conns map[net.Conn]bool
}

func (f *fleet) newWire(target string) *wire {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(f, err)
	w := &wire{address: listener.Addr().String(), target: target, state: up, conns: map[net.Conn]bool{}}
	f.Cleanup(func() {
		listener.Close()
		w.set(cut)
	})
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go w.serve(conn)
		}
	}()
	return w
}

func (w *wire) set(state linkState) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state = state; state == cut {
		for conn := range w.conns {
			conn.Close()
		}
		clear(w.conns)
	}
}

// hold keeps a connection for a cut to close, and returns the state.
func (w *wire) hold(conn net.Conn) linkState {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.conns[conn] = true; w.state == cut {
		conn.Close()
	}
	return w.state
}

func (w *wire) serve(near net.Conn) {
	if w.hold(near) != up {
		return
	}
	far, err := net.Dial("tcp", w.target)
	if err != nil {
		near.Close()
		return
	}
	var dead atomic.Bool
	go w.pump(near, far, &dead, func(int) {})
	w.pump(far, near, &dead, func(n int) {
		if quota := w.quota.Load(); w.fetched.Add(int64(n)) > quota && quota > 0 && w.quota.CompareAndSwap(quota, 0) {
			w.set(cut)
		}
	})
}

func (w *wire) pump(from, to net.Conn, dead *atomic.Bool, moved func(int)) {
	defer from.Close()
	w.hold(from)
	for buffer := make([]byte, 16<<10); ; {
		n, err := from.Read(buffer)
		if w.hold(from) != up {
			dead.Store(true)
		}
		if !dead.Load() {
			time.Sleep(time.Duration(w.delay.Load()))
			if _, writeErr := to.Write(buffer[:n]); writeErr != nil || err != nil {
				to.Close()
			}
			moved(n)
		}
		if err != nil {
			return
		}
	}
}
