package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/headwater/headwater/internal/agent"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/identity"
	"github.com/headwater/headwater/internal/nodeconfig"
	"github.com/headwater/headwater/internal/topology"
	"github.com/headwater/headwater/internal/twin"
)

const defaultHubName = "hub"

// identify gives the node an identity: that of a backup, the one that it has, one from the hub, or
// that of a new fleet's first hub.
func (n *node) identify(ctx context.Context) error {
	if exists(n.path(restoreFile)) {
		return n.identifyFromBackup()
	}
	p, err := readPapers(n.path(identityFile))
	switch {
	case err == nil:
		if n.self, err = newSelf(n.path(identityFile), p); err != nil {
			return fmt.Errorf("cannot use %s: %w", n.path(identityFile), err)
		}
		if n.hasNewToken() && n.checkSettings() != nil { // It is to be another node.
			if err := n.enrol(ctx); err != nil {
				return err
			}
		}
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, twin.ErrDamaged):
		return err
	case n.settings.Join != "":
		if err := n.enrol(ctx); err != nil {
			return err
		}
	case n.settings.JoinGone != nil:
		return n.settings.JoinGone
	case errors.Is(err, twin.ErrDamaged) || exists(n.path(storeFolder)):
		return diag.Errorf(diag.Pos{}, "the node's identity in %s is lost: %v", n.settings.DataDir, err).
			WithHint("its data is kept; start it with --join and a token from `headwater token --site NAME`, or restore the first hub from a backup")
	case n.settings.Tier == topology.Spoke || len(n.settings.Hub) > 0 || exists(n.path(enrolmentFile)):
		return diag.Errorf(diag.Pos{}, "this node has not enrolled, and has no join token").
			WithHint("run `headwater token` at the hub, and give the token with --join")
	default:
		if err := n.found(); err != nil {
			return err
		}
	}
	return n.checkSettings()
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// checkSettings refuses settings that are another node's.
func (n *node) checkSettings() error {
	name, s := n.self.name(), n.settings
	if cmp.Or(s.Site, name.Site) != name.Site || n.nodeName() != name.Node || cmp.Or(s.Tier, tierOf(name)) != tierOf(name) {
		return diag.Errorf(diag.Pos{}, "the data directory %s belongs to node %s of %s %s", s.DataDir, name.Node, tierOf(name), name.Site).
			WithHint("give this node its own --data-dir; if the directory is a copy, give a new token with --join, and the copy is set aside")
	}
	if len(n.self.load().Peers) > 0 && s.PeerListen == "" {
		return diag.Errorf(diag.Pos{}, "site %s has other nodes, and this one has no address for them", name.Site).WithHint("give --peer-listen HOST:PORT")
	}
	return nil
}

// nodeName returns the name that the settings give the node. Left at the default, they mean the one
// that it has.
func (n *node) nodeName() string {
	s := n.settings
	if n.self != nil && s.Node == nodeconfig.Default().Node && cmp.Or(s.Site, n.self.name().Site) == n.self.name().Site {
		return n.self.name().Node
	}
	return s.Node
}

// found makes a new fleet.
func (n *node) found() error {
	if err := n.checkPort(); err != nil {
		return err
	}
	authority, err := identity.NewAuthority(time.Now())
	if err != nil {
		return err
	}
	n.log.Info("this node has no identity and no join token, so it is the first hub of a new fleet")
	return n.becomeFirstHub(authority, cmp.Or(n.settings.Site, defaultHubName))
}

func (n *node) becomeFirstHub(authority *identity.Authority, site string) error {
	key, err := identity.NewKey()
	if err != nil {
		return err
	}
	request, err := identity.NewRequest(key)
	if err != nil {
		return err
	}
	name := identity.Name{Site: site, Node: n.settings.Node, Hub: true}
	certificate, err := authority.Sign(request, name, n.settings.Advertise, time.Now(), n.settings.CertificateLife)
	if err != nil {
		return err
	}
	return n.become(papers{
		Key: string(key), Certificate: string(certificate), CA: string(authority.Certificate()), Certified: n.settings.Advertise,
		Authority: string(authority.Marshal()), Home: site, Founder: true,
	})
}

func (n *node) become(p papers) (err error) {
	if n.self, err = newSelf(n.path(identityFile), p); err != nil {
		return err
	}
	return p.write(n.self.path)
}

// setAside moves what the node has stored under another identity to a folder of its own.
func (n *node) setAside() error {
	aside, err := os.MkdirTemp(n.settings.DataDir, "set-aside-")
	if err != nil {
		return err
	}
	for _, path := range append(agent.Files(n.settings.DataDir), n.path(storeFolder), n.path(AdminTokenFile), n.path(caFile)) {
		if err := os.Rename(path, filepath.Join(aside, filepath.Base(path))); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	n.log.Warn("what this node had stored belongs to another identity, and is set aside in " + aside)
	return n.self.load().write(filepath.Join(aside, identityFile))
}
