package fleet

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/topology"
)

// Limits of a fleet.
const (
	MaxSites = 2000
	MaxNodes = 32 // Of one site.
)

// Clone returns a site that may be changed.
func (s *Site) Clone() *Site {
	clone := *s
	clone.Nodes, clone.Barred, clone.Removed = slices.Clone(s.Nodes), slices.Clone(s.Barred), slices.Clone(s.Removed)
	return &clone
}

// Holder returns the node that has a key, and its site, or nils.
func (s *State) Holder(key string) (*Site, *Node) {
	for _, site := range s.Sites {
		if i := slices.IndexFunc(site.Nodes, func(n Node) bool { return n.Key == key }); i >= 0 {
			return site, &site.Nodes[i]
		}
	}
	return nil, nil
}

// Enrol returns the site as it would be once a node with a key has used a join token. A token that
// is bound to no site only makes new ones, so whoever has it can take no other's place.
// connected says whether a node of that name is.
func (s *State) Enrol(token api.Token, e api.Enrolment, key string, connected bool) (*Site, error) {
	if token.Site != "" && e.Site != token.Site {
		return nil, api.Errorf(http.StatusForbidden, "the token is for site %s, not %s", token.Site, e.Site).
			WithHint("leave out --site, or get a token with `headwater token --site %s`", e.Site)
	}
	if site, node := s.Holder(key); site != nil {
		if site.Name != e.Site || node.Name != e.Node || node.Revoked || site.Retired {
			return nil, api.Errorf(http.StatusForbidden, "this key has been enrolled before").WithHint("enrol with a new key")
		}
		return site, nil
	}
	node := Node{Name: e.Node, Key: key, Offer: Offer{Addresses: e.Addresses, PeerAddress: e.PeerAddress, Sources: e.Sources}}
	site := s.Site(e.Site)
	if site == nil {
		if len(s.Sites) >= MaxSites {
			return nil, api.Errorf(http.StatusConflict, "the fleet has %d sites, which is the limit", MaxSites)
		}
		if i := slices.IndexFunc(s.Sites, func(other *Site) bool { return strings.EqualFold(other.Name, e.Site) }); i >= 0 {
			return nil, api.Errorf(http.StatusConflict, "the fleet already has a site %s", s.Sites[i].Name).
				WithHint("choose a name that differs by more than its letter case")
		}
		site = &Site{Name: e.Site, Tier: cmp.Or(topology.Tier(token.Tier), topology.Spoke), Region: cmp.Or(e.Region, token.Region, e.Site)}
	} else if err := site.mayJoin(token, node, connected); err != nil {
		return nil, err
	}
	if e.Tier != "" && e.Tier != string(site.Tier) {
		return nil, api.Errorf(http.StatusForbidden, "the token is for a %s, and this node is set up as a %s", site.Tier, e.Tier).
			WithHint("leave out --tier, or get a token with `headwater token --tier %s`", e.Tier)
	}
	if region := cmp.Or(e.Region, site.Region); token.Region != "" && region != token.Region {
		return nil, api.Errorf(http.StatusForbidden, "the token is for region %s, not %s", token.Region, region).
			WithHint("give --region %s, or get another token", token.Region)
	}
	if site.Tier != topology.Hub {
		node.Addresses = nil
	}
	site = site.Clone()
	site.TrustedIn = cmp.Or(token.Region, site.TrustedIn)
	site.Removed = slices.DeleteFunc(site.Removed, func(name string) bool { return name == node.Name })
	if old := site.Node(node.Name); old != nil {
		site.Bar(old.Key)
		node.Founder, node.Joining = len(site.Nodes) == 1, old.Joining
		*old = node
	} else {
		node.Founder, node.Joining = len(site.Nodes) == 0, len(site.Nodes) > 0
		site.Nodes = append(site.Nodes, node)
	}
	return site, nil
}

// mayJoin judges a node that is to be added to a site, or to replace one of its nodes.
func (s *Site) mayJoin(token api.Token, node Node, connected bool) error {
	old := s.Node(node.Name)
	switch {
	case s.Retired:
		return api.Errorf(http.StatusConflict, "site %s is retired, and its name cannot be used again", s.Name).WithHint("choose another name")
	case token.Site == "":
		return api.Errorf(http.StatusConflict, "the fleet already has a site %s", s.Name).
			WithHint("choose another name; to add or replace one of its nodes, get a token with `headwater token --site %s`", s.Name)
	case slices.Contains(s.Barred, node.Key):
		return api.Errorf(http.StatusForbidden, "this key has been enrolled before").WithHint("enrol with a new key")
	case old != nil && !old.Revoked && connected:
		return api.Errorf(http.StatusConflict, "node %s of site %s is connected", old.Name, s.Name).
			WithHint("to add a node, give it another name with --node; to replace that one, stop it or revoke it first")
	case old == nil && len(s.Nodes) >= MaxNodes:
		return api.Errorf(http.StatusConflict, "site %s has %d nodes, which is the limit", s.Name, MaxNodes)
	}
	for _, other := range s.Nodes {
		switch {
		case other.Name == node.Name:
		case other.PeerAddress == "":
			return api.Errorf(http.StatusConflict, "node %s of site %s has no address for its peers", other.Name, s.Name).
				WithHint("start it with --peer-listen HOST:PORT first; to replace it, give this node its name with --node %s", other.Name)
		case node.PeerAddress == "":
			return api.Errorf(http.StatusBadRequest, "site %s has other nodes, and this one has no address for them", s.Name).
				WithHint("give --peer-listen HOST:PORT")
		case other.PeerAddress == node.PeerAddress:
			return api.Errorf(http.StatusConflict, "node %s of site %s already has the peer address %s", other.Name, s.Name, node.PeerAddress).
				WithHint("give --peer-listen or --peer-advertise an address at which the others reach this machine")
		}
	}
	return nil
}

// Refuse says why a node of a site, which may be nil, cannot connect with a key. The code is "" if it can.
func (s *Site) Refuse(node, key string) (code, message string) {
	if s == nil {
		return RefusedUnknown, "the hub has no record of this site, as after the restore of an older backup; to enrol it again, " +
			"with its data, start it with --join and a token from `headwater token --site NAME`"
	}
	switch n := s.Node(node); {
	case s.Retired:
		return RefusedRevoked, "site " + s.Name + " is retired"
	case n == nil:
		code, message = RefusedUnknown, "site "+s.Name+" has no node "+node
	case n.Key != key:
		code, message = RefusedUnknown, "another node has enrolled as "+node+" of site "+s.Name
	case n.Revoked:
		code, message = RefusedRevoked, "node "+node+" of site "+s.Name+" is revoked"
	default:
		return "", ""
	}
	if slices.Contains(s.Barred, key) && slices.ContainsFunc(s.Nodes, func(n Node) bool { return !n.Revoked }) {
		code = RefusedRemoved
	}
	return code, message + "; to enrol it again, start it with --join and a token from `headwater token --site " + s.Name + "`"
}

// FirstHub returns the first hub with self as its only node. old, which may be nil, is what a backup held.
func FirstHub(old *Site, name, region string, self Node) *Site {
	self.Founder = true
	site := &Site{Name: name, Tier: topology.Hub, Region: cmp.Or(region, name), Nodes: []Node{self}}
	if old != nil {
		site.Region, site.TrustedIn = cmp.Or(region, old.Region), old.TrustedIn
		for _, n := range old.Nodes {
			site.Bar(n.Key)
		}
	}
	return site
}
