// Package broker runs one site's embedded NATS JetStream server, and offers its streams as logs.
package broker

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	// requestTimeout bounds a call to the local server. Only a disk that hangs takes this long.
	requestTimeout = 2 * time.Minute
	// The users of a stream bound its size, so the server's own quota is out of reach.
	quotaBytes = 1 << 60
	// A handshake, and a ping behind queued data, must fit on the slowest link that a topology allows.
	authTimeoutSeconds = 60
	maxPingsOut        = 10
)

// Config says how to run a broker.
type Config struct {
	Site string
	// Dir holds the streams, synced on every write. One broker may use it at a time.
	// With "" they are in memory, and no file is left behind.
	Dir string
	// Listen opens a free port on 127.0.0.1. Without it the broker has no socket.
	Listen bool
	// Secret is what credentials derive from. Give one only if they must outlive the broker:
	// "" picks a random one.
	Secret string
}

// Broker is a running server. Its methods are safe for concurrent use.
type Broker struct {
	config   Config
	storeDir string
	server   *server.Server
	log      *serverLog
	localKey string // Signs the credentials of this process.

	registering sync.Mutex
	registered  map[string]*server.Account

	mu       sync.Mutex
	accounts map[string]*Account
	closed   bool
}

// Start runs a broker, and recovers the streams in c.Dir.
func Start(c Config) (*Broker, error) {
	if c.Secret == "" {
		c.Secret = rand.Text()
	}
	b := &Broker{
		config: c, storeDir: c.Dir, log: &serverLog{}, localKey: rand.Text(),
		registered: map[string]*server.Account{}, accounts: map[string]*Account{},
	}
	if err := b.start(); err != nil {
		b.Close()
		return nil, b.explain("cannot start the broker", err)
	}
	return b, nil
}

func (b *Broker) start() (err error) {
	if b.durable() {
		err = os.MkdirAll(filepath.Join(b.storeDir, marksDir), 0o700)
	} else if b.storeDir, err = os.MkdirTemp("", "headwater-"); err == nil {
		// The server insists on a folder as it starts, but keeps nothing there for memory streams.
		defer os.RemoveAll(b.storeDir)
	}
	if err != nil {
		return err
	}
	b.server, err = server.NewServer(&server.Options{
		ServerName: "hw", // Every handshake carries it over the WAN.
		Host:       "127.0.0.1",
		Port:       server.RANDOM_PORT,
		DontListen: !b.config.Listen,
		NoSigs:     true,

		JetStream:          true,
		StoreDir:           b.storeDir,
		SyncAlways:         true,
		JetStreamMaxMemory: quotaBytes,
		JetStreamMaxStore:  quotaBytes,

		CustomClientAuthentication: gate{b},
		AuthTimeout:                authTimeoutSeconds,
		DisableShortFirstPing:      true,
		MaxPingsOut:                maxPingsOut,
		WriteDeadline:              requestTimeout,
	})
	if err != nil {
		return err
	}
	b.server.SetLogger(b.log, false, false)
	b.server.Start() // Returns once the server is ready, or has logged why it is not.
	if !b.server.JetStreamEnabled() || b.log.failed() || b.config.Listen && b.server.Addr() == nil {
		return errors.New("the server did not come up")
	}
	b.registered[""] = b.server.GlobalAccount()
	return nil
}

func (b *Broker) durable() bool { return b.config.Dir != "" }

// Site returns the name of the broker's site.
func (b *Broker) Site() string { return b.config.Site }

// Addr returns the host and port on which the broker listens, or "" if it does not.
func (b *Broker) Addr() string {
	if addr := b.server.Addr(); addr != nil {
		return addr.String()
	}
	return ""
}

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
	// An account that is half registered must not meet a server that is half stopped.
	b.registering.Lock()
	b.registered = nil
	b.registering.Unlock()
	if b.server != nil {
		b.server.Shutdown()
		b.server.WaitForShutdown()
	}
}

// explain adds the site, and what the server has logged, to an error.
func (b *Broker) explain(doing string, err error) error {
	if said := b.log.recent(); said != "" {
		return fmt.Errorf("site %s: %s: %w (the broker logged: %s)", b.config.Site, doing, err, said)
	}
	return fmt.Errorf("site %s: %s: %w", b.config.Site, doing, err)
}
