package link

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// front is the NATS server that links enter. It has no port and no store.
type front struct {
	server *server.Server

	mu       sync.Mutex
	accounts int
	// A server cannot drop an account, so they are used again. But a client that has ended may still
	// be heard for a moment, so never by another holder.
	idle    map[holder][]*server.Account
	entries map[uint64]*server.Account // By the server's number for a client.
}

type holder struct{ site, node, key string }

func startFront() (*front, error) {
	f := &front{idle: map[holder][]*server.Account{}, entries: map[uint64]*server.Account{}}
	var err error
	f.server, err = server.NewServer(&server.Options{
		ServerName: "front", DontListen: true, NoSigs: true, NoLog: true, NoSystemAccount: true, NoSublistCache: true,

		CustomClientAuthentication: f,
		AuthTimeout:                silenceLimit.Seconds(),
		MaxSubs:                    1,
		MaxPayload:                 maxPayloadBytes,
		MaxPending:                 maxQueueBytes,
		WriteDeadline:              2 * silenceLimit,

		// The relay finds dead links at no cost in bytes.
		PingInterval:          365 * 24 * time.Hour,
		DisableShortFirstPing: true,
	})
	if err != nil {
		return nil, err
	}
	if f.server.Start(); !f.server.Running() {
		return nil, errors.New("it did not come up")
	}
	return f, nil
}

// Check implements server.Authentication. Nothing that a client says has any bearing on it.
func (f *front) Check(client server.ClientAuthentication) bool {
	f.mu.Lock()
	account := f.entries[client.GetID()]
	f.mu.Unlock()
	if account != nil {
		client.RegisterUser(&server.User{Account: account})
	}
	return account != nil
}

// borrow returns an account that no client is in.
func (f *front) borrow(h holder) (account *server.Account, giveBack func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if idle := f.idle[h]; len(idle) > 0 && idle[0].NumLocalConnections() == 0 {
		account, f.idle[h] = idle[0], idle[1:]
	} else {
		f.accounts++
		account, _ = f.server.LookupOrRegisterAccount("link-" + strconv.Itoa(f.accounts))
	}
	return account, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.idle[h] = append(f.idle[h], account)
	}
}

// enter returns a connection that can only join account. The server's greeting has been read.
func (f *front) enter(account *server.Account) (conn net.Conn, leave func(), err error) {
	if conn, err = f.server.InProcessConn(); err != nil {
		return nil, nil, err
	}
	var info server.Info
	line, err := bufio.NewReaderSize(conn, 1<<10).ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(bytes.TrimPrefix(line, []byte("INFO")), &info)
	}
	if err != nil {
		conn.Close()
		return nil, nil, fmt.Errorf("cannot read the front server's greeting: %w", err)
	}
	id := info.CID
	f.mu.Lock()
	defer f.mu.Unlock()
	f.entries[id] = account
	return conn, func() {
		conn.Close()
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.entries, id)
	}, nil
}

func (f *front) close() {
	f.server.Shutdown()
	f.server.WaitForShutdown()
}
