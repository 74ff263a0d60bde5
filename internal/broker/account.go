package broker

import (
	"context"
	"errors"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// ErrClosed is the cause of a failure on a broker that has stopped.
var ErrClosed = errors.New("the broker has stopped")

// Account is a space of subjects and streams, as seen from inside the broker's process.
type Account struct {
	*session
	ctx context.Context
}

// session is an account's connection, which all views of it share.
type session struct {
	broker *Broker
	conn   *nats.Conn
	js     jetstream.JetStream
	done   chan struct{}
}

// Local returns the site's account, which all its nodes share.
func (b *Broker) Local() (*Account, error) { return b.account(server.DEFAULT_GLOBAL_ACCOUNT) }

// system returns the account from which a cluster is managed.
func (b *Broker) system() (*Account, error) { return b.account(server.DEFAULT_SYSTEM_ACCOUNT) }

func (b *Broker) account(name string) (*Account, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, b.explain("cannot connect to the broker", ErrClosed)
	}
	if a := b.accounts[name]; a != nil {
		return &Account{a, b.ctx}, nil
	}
	a := &session{broker: b.WithContext(context.Background()), done: make(chan struct{})}
	var err error
	a.conn, err = nats.Connect("",
		nats.InProcessServer(b.server), nats.Name(name),
		nats.NoReconnect(), nats.Timeout(requestTimeout), nats.FlusherTimeout(requestTimeout),
		nats.ClosedHandler(func(*nats.Conn) { close(a.done) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { b.log.Errorf("%v", err) }))
	if err == nil {
		a.js, err = jetstream.New(a.conn, jetstream.WithDefaultTimeout(requestTimeout))
	}
	if err != nil {
		return nil, b.explain("cannot connect to the broker", err)
	}
	b.accounts[name] = a
	return &Account{a, b.ctx}, nil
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

// usher puts a connection into the account that it is named after. The server has no socket for
// clients, so all are the broker's own. With a user name, a change of peers would close them.
type usher struct{ *store }

// Check implements server.Authentication.
func (u usher) Check(client server.ClientAuthentication) bool {
	account, err := u.server.LookupAccount(client.GetOpts().Name)
	if err == nil {
		client.RegisterUser(&server.User{Account: account})
	}
	return err == nil
}
