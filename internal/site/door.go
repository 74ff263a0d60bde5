package site

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// A node says what it is by ALPN, in each TLS handshake with a peer.
const (
	joinerProtocol = "headwater-site/1/joiner"
	memberProtocol = "headwater-site/1/member"
	storeProtocol  = "headwater-site/1/store/" // Then the store's name.

	knockTimeout = 3 * time.Second
)

var (
	errNotMember  = errors.New("this node has yet to join the store")
	errOtherStore = errors.New("the peer holds another store than this node: empty the data directory of the one that is out of date, and enrol it again")
)

// door decides which routes a node accepts, of those whose certificates verify.
//
// Until it has heard from a leader, a joiner accepts none and only dials. So two nodes with empty
// logs never meet, and cannot elect a leader of their own. A member accepts joiners, and members of
// the same store: the log of an older store might win an election, and replace the data.
type door struct {
	base  *tls.Config
	store atomic.Pointer[string] // "" while the node is a joiner.
	led   atomic.Bool            // It has heard from a leader.
}

func newDoor(base *tls.Config, store string) *door {
	d := &door{base: base}
	d.store.Store(&store)
	return d
}

func (d *door) tls() *tls.Config {
	config := d.base.Clone()
	config.NextProtos = []string{storeProtocol + *d.store.Load()}
	config.GetConfigForClient = d.answer
	return config
}

func (d *door) answer(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	store, config := *d.store.Load(), d.base.Clone()
	knocks := slices.Contains(hello.SupportedProtos, joinerProtocol)
	switch {
	case knocks && store == "":
		config.NextProtos = []string{joinerProtocol}
	case knocks:
		config.NextProtos = []string{memberProtocol}
	case store == "" && !d.led.Load():
		return nil, errNotMember
	case store == "":
	case !slices.Contains(hello.SupportedProtos, storeProtocol) && !slices.Contains(hello.SupportedProtos, storeProtocol+store):
		return nil, errOtherStore
	}
	return config, nil
}

// knock counts the peers that are running, by what they are.
func knock(ctx context.Context, base *tls.Config, peers map[string]string) (joiners, members int32) {
	ctx, cancel := context.WithTimeout(ctx, knockTimeout)
	defer cancel()
	dialer := tls.Dialer{Config: base.Clone()}
	dialer.Config.NextProtos = []string{joinerProtocol, memberProtocol}
	var all sync.WaitGroup
	for _, address := range peers {
		all.Go(func() {
			conn, err := dialer.DialContext(ctx, "tcp", address)
			if err != nil {
				return
			}
			defer conn.Close()
			switch conn.(*tls.Conn).ConnectionState().NegotiatedProtocol {
			case joinerProtocol:
				atomic.AddInt32(&joiners, 1)
			case memberProtocol:
				atomic.AddInt32(&members, 1)
			}
		})
	}
	all.Wait()
	return joiners, members
}

// quieter passes on the broker's log, but of the complaints about routes, which it dials again
// each second, only one a minute.
func quieter(log func(string)) func(string) {
	if log == nil {
		return nil
	}
	routes := rate.Sometimes{Interval: time.Minute}
	return func(line string) {
		switch {
		case strings.Contains(line, errNotMember.Error()), strings.Contains(line, "remote error: tls: internal error"):
			// The two ends of a route that a door has refused.
		case strings.Contains(line, "route"), strings.Contains(line, " - rid:"):
			routes.Do(func() { log(line) })
		default:
			log(line)
		}
	}
}
