// Package hubtest serves a test's own handler as a hub does: on a loopback port, with a fleet's TLS.
package hubtest

import (
	"net"
	"net/http"
	"time"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/gate"
	"github.com/headwater/headwater/internal/identity"
)

const site = "hub"

// Hub is the ports of a hub's nodes.
type Hub struct {
	authority *identity.Authority
	ports     []*gate.Server
}

// Start returns a hub of one node, in a fleet of its own.
func Start(handler http.Handler) (*Hub, error) {
	authority, err := identity.NewAuthority(time.Now())
	if err != nil {
		return nil, err
	}
	h := &Hub{authority: authority}
	return h, h.AddNode(handler)
}

// AddNode opens another port.
func (h *Hub) AddNode(handler http.Handler) error {
	key, err := identity.NewKey()
	if err != nil {
		return err
	}
	request, err := identity.NewRequest(key)
	if err != nil {
		return err
	}
	certificate, err := h.authority.Sign(request, identity.Name{Site: site, Node: "node1", Hub: true}, nil, time.Now(), time.Hour)
	if err != nil {
		return err
	}
	credential, err := identity.NewCredential(key, certificate, h.authority.Certificate())
	if err != nil {
		return err
	}
	port, err := gate.Listen(gate.Config{
		Listen: "127.0.0.1:0", Credential: credential, HTTP: handler,
		Link: func(conn net.Conn, _ identity.Holder) { conn.Close() },
	})
	if err == nil {
		h.ports = append(h.ports, port)
	}
	return err
}

// Token returns a new token with the addresses of all nodes.
func (h *Hub) Token(role api.Role) identity.Token {
	var addresses []string
	for _, port := range h.ports {
		addresses = append(addresses, port.Addr())
	}
	return identity.NewToken(string(role), site, addresses, h.authority.Pin())
}

// Close closes the ports.
func (h *Hub) Close() {
	for _, port := range h.ports {
		port.Close()
	}
}
