// Package broker runs one site's embedded NATS JetStream server, and offers its streams as logs.
package broker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	// requestTimeout bounds a call to the local server. Only a disk that hangs takes this long.
	requestTimeout = 2 * time.Minute
	// The users of a stream bound its size, so the server's own quota is out of reach.
	quotaBytes = 1 << 60
	// A handshake, and a ping behind queued data, must fit even while the process is starved or stopped.
	authTimeoutSeconds = 60
	maxPingsOut        = 10
)

// Config says how to run a broker.
type Config struct {
	Site string
	// Dir holds the streams, synced on every write. One broker may use it at a time.
	// With "" they are in memory, and no file is left behind.
	Dir string
	// Cluster is nil for a store of one node.
	Cluster *Cluster
	// Salvage, if not nil, makes damage no error: what is intact is kept, and it is told in one
	// sentence what is lost. stream is "" for what concerns the whole store. Start then reads every
	// block, and may call it.
	Salvage func(stream, what string)
	// Log, if not nil, gets the server's warnings and errors. It must not call the broker.
	Log func(string)
}

// Broker is a running server. Its methods are safe for concurrent use.
type Broker struct {
	*store
	ctx context.Context
}

// store is what all views of a broker share.
type store struct {
	config   Config
	storeDir string
	server   *server.Server
	log      *serverLog
	failed   chan error
	working  context.Context // Ends, with the reason, when the store gives up.
	giveUp   context.CancelCauseFunc
	failOnce sync.Once
	nodes    atomic.Int64

	dumping   sync.Mutex
	heldSince atomic.Pointer[time.Time] // Since when a dump keeps trims off, or nil.

	mu       sync.Mutex
	options  *server.Options // A copy that the server does not touch.
	accounts map[string]*session
	closed   bool
}

// Start runs a broker, and recovers the streams in c.Dir. It does not wait for a quorum.
func Start(c Config) (*Broker, error) {
	b := &Broker{ctx: context.Background(), store: &store{
		config: c, storeDir: c.Dir, failed: make(chan error, 1),
		accounts: map[string]*session{},
	}}
	b.log = &serverLog{echo: c.Log, fail: b.fail}
	b.working, b.giveUp = context.WithCancelCause(context.Background())
	b.nodes.Store(1)
	if err := b.start(); err != nil {
		b.Close()
		return nil, b.explain("cannot start the broker", err)
	}
	return b, nil
}

func (b *Broker) start() (err error) {
	if b.durable() {
		err = b.prepareFolder()
	} else if b.storeDir, err = os.MkdirTemp("", "headwater-"); err == nil {
		// The server insists on a folder as it starts, but keeps nothing there for memory streams.
		defer os.RemoveAll(b.storeDir)
	}
	if err != nil {
		return err
	}
	b.options = &server.Options{
		ServerName: "hw",
		Host:       "127.0.0.1",
		DontListen: true,
		NoSigs:     true,

		JetStream:          true,
		StoreDir:           b.storeDir,
		SyncAlways:         true,
		JetStreamMaxMemory: quotaBytes,
		JetStreamMaxStore:  quotaBytes,

		CustomClientAuthentication: usher{b.store},
		AuthTimeout:                authTimeoutSeconds,
		DisableShortFirstPing:      true,
		MaxPingsOut:                maxPingsOut,
		WriteDeadline:              requestTimeout,
	}
	if b.clustered() {
		if err := b.configureCluster(); err != nil {
			return err
		}
	}
	if b.server, err = server.NewServer(b.options.Clone()); err != nil {
		return err
	}
	b.server.SetLogger(b.log, false, false)
	b.server.Start() // Returns once the server is ready, or has logged why it is not.
	for b.clustered() && b.server.ClusterAddr() == nil && !b.log.failed() {
		time.Sleep(time.Millisecond) // The port for routes opens in the background.
	}
	if !b.server.JetStreamEnabled() || b.log.failed() {
		return errors.New("the server did not come up")
	}
	if !b.clustered() {
		return nil
	}
	a, err := b.Local()
	if err != nil {
		return err
	}
	return b.followHolds(a.conn)
}

func (b *Broker) prepareFolder() error {
	if err := os.MkdirAll(filepath.Join(b.storeDir, marksDir), 0o700); err != nil {
		return err
	}
	sizes, err := b.takeInventory()
	if err != nil || b.config.Salvage == nil {
		return err
	}
	return b.salvage(sizes)
}

// WithContext returns a view of b. What is opened through it fails as soon as ctx ends.
func (b *Broker) WithContext(ctx context.Context) *Broker { return &Broker{b.store, ctx} }

// Failed gives the reason, once, when the store has given up, as it does on a full disk. Every
// call on a stream then fails. Close the broker and start it again.
func (b *Broker) Failed() <-chan error { return b.failed }

func (b *Broker) fail(cause error) {
	b.failOnce.Do(func() {
		cause = withFullDisk(fmt.Errorf("the store has failed: %w", cause), "")
		b.failed <- fmt.Errorf("site %s: %w", b.config.Site, cause)
		b.giveUp(cause)
	})
}

func (b *Broker) durable() bool { return b.config.Dir != "" }

// Close stops the broker. Whatever still uses it gets errors. It may be called again.
func (b *Broker) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	}
	b.closed = true
	for _, a := range b.accounts {
		a.conn.Close()
	}
	if b.server == nil {
		return
	}
	ends := b.ReplicaEnds()
	b.server.Shutdown()
	b.server.WaitForShutdown()
	if b.durable() && b.config.Salvage != nil && len(ends) > 0 && b.working.Err() == nil {
		if err := b.leaveInventory(ends); err != nil {
			b.log.Warnf("cannot record the state of the store: %v", err) // The next start is as after a crash.
		}
	}
}

// explain adds the site, and what the server has logged, to an error.
func (b *Broker) explain(doing string, err error) error {
	err = withFullDisk(err, b.log.recent())
	if said := b.log.recent(); said != "" {
		return fmt.Errorf("site %s: %s: %w (the broker logged: %s)", b.config.Site, doing, err, said)
	}
	return fmt.Errorf("site %s: %s: %w", b.config.Site, doing, err)
}
