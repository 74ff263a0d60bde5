package gate

import (
	"net"
	"slices"
	"sync"
)

// maxWaiting leaves room for several attempts by each of 200 spokes at once.
const maxWaiting = 1024

// lobby holds the connections that have yet to finish a handshake or to send a request. When it is
// full the one that has waited longest is closed, so idle sockets keep nobody out.
type lobby struct {
	mu      sync.Mutex
	waiting []net.Conn // Oldest first.
	closed  bool
}

func (l *lobby) enter(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		conn.Close()
		return
	}
	if len(l.waiting) == maxWaiting {
		l.closeOldest(1)
	}
	l.waiting = append(l.waiting, conn)
}

func (l *lobby) leave(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.waiting, conn); i >= 0 {
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
}

// evict closes the connection that has waited longest, and reports whether there was one.
func (l *lobby) evict() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := min(1, len(l.waiting))
	l.closeOldest(n)
	return n > 0
}

func (l *lobby) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.closeOldest(len(l.waiting))
}

func (l *lobby) closeOldest(n int) {
	for _, conn := range l.waiting[:n] {
		conn.Close()
	}
	l.waiting = slices.Delete(l.waiting, 0, n)
}
