package node

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"time"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/client"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/identity"
	"github.com/headwater/headwater/internal/pause"
	"github.com/headwater/headwater/internal/twin"
)

const (
	// enrolmentFile has the key with which a node is enrolling, so that it can ask again after a crash.
	enrolmentFile = "enrolment"
	longestPause  = 30 * time.Second
)

// enrol gets the node an identity, and takes it on.
func (n *node) enrol(ctx context.Context) error {
	p, err := n.keepAsking(ctx)
	if err != nil {
		return err
	}
	return n.welcome(p)
}

// keepAsking asks to enrol for as long as the hub is away.
func (n *node) keepAsking(ctx context.Context) (papers, error) {
	said := ""
	for wait := time.Second; ; wait = min(2*wait, longestPause) {
		p, err := n.askToEnrol(ctx)
		if !client.Passing(err) {
			return p, asMistake(err)
		}
		if err.Error() != said {
			said = err.Error()
			n.log.Warn("cannot enrol yet, and will keep trying: " + said)
		}
		if !pause.For(ctx, wait/2+rand.N(wait/2)) {
			return papers{}, ctx.Err()
		}
	}
}

// asMistake lets the command show the hint of a hub's refusal.
func asMistake(err error) error {
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Status < http.StatusInternalServerError {
		return diag.Errorf(diag.Pos{}, "the hub refuses to enrol this node: %s", refusal.Message).WithHint("%s", refusal.Hint)
	}
	return err
}

// hasNewToken reports whether the settings have a join token other than the one that the node has used.
func (n *node) hasNewToken() bool {
	token, err := identity.ParseToken(n.settings.Join)
	return err == nil && token.ID != n.self.load().Token
}

// enrolAgain uses a new token while the node works under the identity that it has.
func (n *node) enrolAgain(ctx context.Context) {
	p, err := n.keepAsking(ctx)
	if err == nil {
		n.granted = &p
		n.restart(errRestart)
	} else if ctx.Err() == nil {
		n.log.Warn("the node keeps its identity, as " + err.Error())
	}
}

func (n *node) askToEnrol(ctx context.Context) (papers, error) {
	s := n.settings
	token, err := identity.ParseToken(s.Join)
	if err != nil {
		return papers{}, err
	}
	key, err := n.enrolmentKey(token.ID)
	if err != nil {
		return papers{}, err
	}
	request, err := identity.NewRequest([]byte(key))
	if err != nil {
		return papers{}, err
	}
	offer := n.offer(true) // Only the hub knows whether the token is for a hub.
	e := api.Enrolment{
		Site: s.Site, Node: n.nodeName(), Tier: string(s.Tier), Region: s.Region,
		Addresses: offer.Addresses, PeerAddress: offer.PeerAddress, Sources: offer.Sources, Request: string(request),
	}
	addresses := s.Hub
	if len(addresses) == 0 {
		addresses = token.Addresses
	}
	dialer := s.Dialer(addresses)
	dialer.Meter = n.meter
	hub := client.New(token, addresses, dialer, false)
	defer hub.Close()
	hub.Patience = 0
	var welcome api.Welcome
	if err := hub.Do(ctx, api.RouteEnrol, nil, nil, e, &welcome); err != nil {
		return papers{}, err
	}
	return papers{
		Key: key, Certificate: welcome.Certificate.Certificate, CA: welcome.CA, Certified: e.Addresses,
		Token: token.ID, Home: token.Hub, Addresses: token.Addresses, Founder: len(welcome.Peers) == 0, Peers: welcome.Peers,
	}, nil
}

func (n *node) enrolmentKey(tokenID string) (string, error) {
	if p, err := readPapers(n.path(enrolmentFile)); err == nil && p.Token == tokenID {
		return p.Key, nil
	}
	key, err := identity.NewKey()
	if err != nil {
		return "", err
	}
	return string(key), papers{Key: string(key), Token: tokenID}.write(n.path(enrolmentFile))
}

// welcome takes on a new identity. What is stored stays only if it is of the same node of the same fleet.
func (n *node) welcome(p papers) error {
	next, err := newSelf("", p)
	if err != nil {
		return fmt.Errorf("the hub's answer: %w", err)
	}
	if was := n.self; was != nil && (was.name() != next.name() || was.credential.Pin() != next.credential.Pin()) {
		if err := n.setAside(); err != nil {
			return err
		}
	} else if was != nil && len(was.load().Peers) > 0 { // Its store still has them, even if the hub has forgotten.
		p.Founder, p.Peers = false, was.load().Peers
	}
	if err := n.become(p); err != nil {
		return err
	}
	for _, path := range twin.Paths(n.path(enrolmentFile)) {
		os.Remove(path) // If it stays, it only holds a key that the identity holds too.
	}
	n.log.Info(fmt.Sprintf("enrolled as node %s of site %s", next.name().Node, next.name().Site))
	return nil
}
