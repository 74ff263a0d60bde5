package broker

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"os"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	maxSiteBytes  = 100 // In hexadecimal it must fit a file name.
	passwordBytes = 16
	systemUser    = "$SYS"
)

// ErrClosed is the cause of a failure on a broker that has stopped.
var ErrClosed = errors.New("the broker has stopped")

// Credential lets one remote site into its own account on one broker.
type Credential struct{ User, Password string }

// Account is a space of subjects and streams that no other account can reach, as seen from inside
// the broker's process.
type Account struct {
	*session
	ctx context.Context
}

// session is an account's connection, which all views of it share.
type session struct {
	broker *Broker
	name   string
	conn   *nats.Conn
	js     jetstream.JetStream
	done   chan struct{}
}

// Admit returns the credential with which a remote site connects. The site can publish and
// subscribe in its own account, but cannot create, read or purge a stream.
func (b *Broker) Admit(site string) (Credential, error) {
	if _, err := b.Remote(site); err != nil {
		return Credential{}, err
	}
	return Credential{site, password(b.config.Secret, site)}, nil
}

// Local returns the site's own account, which no remote site can enter.
func (b *Broker) Local() (*Account, error) { return b.account("") }

// Remote returns the account that a remote site enters.
func (b *Broker) Remote(site string) (*Account, error) {
	if site == "" || len(site) > maxSiteBytes {
		return nil, fmt.Errorf("the name of a remote site must have 1 to %d bytes, unlike %q", maxSiteBytes, site)
	}
	return b.account(site)
}

func (b *Broker) account(site string) (*Account, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if a := b.accounts[site]; a != nil && !b.closed {
		return &Account{a, b.ctx}, nil
	}
	registered, err := b.register(site)
	if err != nil {
		return nil, b.explain("cannot open an account", err)
	}
	a := &session{broker: b.WithContext(context.Background()), name: registered.Name, done: make(chan struct{})}
	user := site
	if site == systemUser {
		user = "" // A change of peers closes each connection that has a user name.
	}
	a.conn, err = nats.Connect("",
		nats.InProcessServer(b.server), nats.UserInfo(user, password(b.localKey, site)),
		nats.NoReconnect(), nats.Timeout(requestTimeout), nats.FlusherTimeout(requestTimeout),
		nats.ClosedHandler(func(*nats.Conn) { close(a.done) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { b.log.Errorf("%v", err) }))
	if err == nil {
		a.js, err = jetstream.New(a.conn, jetstream.WithDefaultTimeout(requestTimeout))
	}
	if err != nil {
		return nil, b.explain("cannot connect to the broker", err)
	}
	b.accounts[site] = a
	return &Account{a, b.ctx}, nil
}

// register makes the server's account for a site, and recovers its streams.
func (b *Broker) register(site string) (*server.Account, error) {
	b.registering.Lock()
	defer b.registering.Unlock()
	if b.registered == nil {
		return nil, ErrClosed
	}
	if account := b.registered[site]; account != nil {
		return account, nil
	}
	if site == systemUser {
		return b.server.SystemAccount(), nil
	}
	if !b.durable() {
		// Mkdir fails if somebody else has taken the name since the start.
		if err := os.Mkdir(b.storeDir, 0o700); err != nil {
			return nil, err
		}
		defer os.RemoveAll(b.storeDir)
	}
	// The name becomes a folder and a part of subjects.
	account, _ := b.server.LookupOrRegisterAccount("site-" + hex.EncodeToString([]byte(site)))
	if err := account.EnableJetStream(nil, nil); err != nil {
		return nil, err
	}
	b.registered[site] = account
	return account, nil
}

// Conn returns the account's in-process connection. The broker owns it.
func (a *Account) Conn() *nats.Conn { return a.conn }

// JetStream returns the account's JetStream API. Its calls are not retried.
func (a *Account) JetStream() jetstream.JetStream { return a.js }

// WithContext returns a view of a. What is opened through it fails as soon as ctx ends.
func (a *Account) WithContext(ctx context.Context) *Account { return &Account{a.session, ctx} }

// Salvaging reports whether damage is to be skipped and passed to Lost, rather than be an error.
func (a *Account) Salvaging() bool { return a.broker.config.Salvage != nil }

// Lost tells Config.Salvage, if there is one, what a stream has lost.
func (a *Account) Lost(stream, what string) {
	if a.Salvaging() {
		a.broker.config.Salvage(stream, what)
	}
}

// Done is closed when the broker has stopped.
func (a *Account) Done() <-chan struct{} { return a.done }

func password(key, site string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(site))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:passwordBytes])
}

// gate decides who may connect, and into which account.
type gate struct{ *Broker }

// Check implements server.Authentication.
func (g gate) Check(client server.ClientAuthentication) bool {
	site, given := client.GetOpts().Username, []byte(client.GetOpts().Password)
	user := &server.User{Username: site}
	switch {
	case hmac.Equal(given, []byte(password(g.localKey, systemUser))):
		site = systemUser
	case hmac.Equal(given, []byte(password(g.localKey, site))):
	case site != "" && hmac.Equal(given, []byte(password(g.config.Secret, site))):
		user.Permissions = &server.Permissions{Publish: &server.SubjectPermission{Deny: []string{"$JS.>", "$SYS.>"}}}
	default:
		return false
	}
	var err error
	if user.Account, err = g.register(site); err != nil {
		return false
	}
	client.RegisterUser(user)
	return true
}
