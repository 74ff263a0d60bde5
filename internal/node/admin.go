package node

import (
	"os"
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/disk"
	"github.com/headwater/headwater/internal/identity"
)

// adminToken returns the one in the data directory, or "".
func (n *node) adminToken() string {
	text, _ := os.ReadFile(n.path(AdminTokenFile))
	return strings.TrimSpace(string(text))
}

// keepAdminToken stores a token, or with "" the one that is there, with the addresses of all the
// hub's nodes. Commands on this machine then work while this node is down.
func (n *node) keepAdminToken(text string) error {
	n.writingToken.Lock()
	defer n.writingToken.Unlock()
	old := n.adminToken()
	if text == "" {
		text = old
	}
	token, err := identity.ParseToken(text)
	if err != nil {
		return err
	}
	token.Addresses = append([]string{n.port.ownAddress()}, n.settings.Advertise...)
	if a := n.agent.Assignment(); a != nil {
		token.Addresses = append(token.Addresses, a.Site.Addresses()...)
	}
	slices.Sort(token.Addresses)
	if token.Addresses = slices.Compact(token.Addresses); token.String() == old {
		return nil
	}
	if old == "" {
		n.log.Info("the admin token is in " + n.path(AdminTokenFile))
	}
	return disk.WriteFile(n.path(AdminTokenFile), []byte(token.String()+"\n"), 0o600)
}
