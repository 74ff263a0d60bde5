package broker

import (
	"sync"
	"time"
	_ "unsafe" // For go:linkname.
)

// The server has no options for Raft's timing, only variables that its own tests set. Raft is safe
// with any timing (Ongaro and Ousterhout, 2014, section 5.6), so they decide only how soon a
// cluster recovers. A test fails if a new version of the server renames them.
var (
	//go:linkname raftHeartbeat github.com/nats-io/nats-server/v2/server.hbInterval
	raftHeartbeat time.Duration
	//go:linkname minElection github.com/nats-io/nats-server/v2/server.minElectionTimeout
	minElection time.Duration
	//go:linkname maxElection github.com/nats-io/nats-server/v2/server.maxElectionTimeout
	maxElection time.Duration
	// A node that is removed cannot join again under its name for so long.
	//go:linkname removalMemory github.com/nats-io/nats-server/v2/server.peerRemoveTimeout
	removalMemory time.Duration
)

// quickenElections must run before any server of the process has joined a cluster. A leader may
// skip one heartbeat after a write, so a follower waits for twice the longest silence.
var quickenElections = sync.OnceValue(func() (found bool) {
	found = raftHeartbeat != 0 && minElection != 0 && maxElection != 0 && removalMemory != 0
	raftHeartbeat, minElection, maxElection = 500*time.Millisecond, 2*time.Second, 3500*time.Millisecond
	removalMemory = 5 * time.Second
	return found
})
