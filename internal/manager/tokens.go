package manager

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/fleet"
	"github.com/headwater/headwater/internal/identity"
	"github.com/headwater/headwater/internal/topology"
)

const (
	maxTokens       = 5000
	maxNoteBytes    = 200
	defaultJoinLife = 24 * time.Hour
	maxTokenSeconds = 100 * 365 * 24 * 60 * 60
)

func expired(t *fleet.Token) bool { return !t.Expires.IsZero() && time.Now().After(t.Expires) }

// find returns the record of a token that works, or nil.
func (m *Manager) find(given identity.Token) *fleet.Token {
	if token, _ := get[fleet.Token](m.records, key(kindToken, given.ID)); token != nil && given.Matches(token.Hash) && !expired(token) {
		return token
	}
	return nil
}

// AdminToken returns a token for the node's own operators, with its addresses. It has the secret of
// old, which may be any text, if that still works.
func (m *Manager) AdminToken(ctx context.Context, old string, addresses []string) (string, error) {
	if token, err := identity.ParseToken(old); err == nil && m.find(token) != nil {
		token.Addresses = addresses
		return token.String(), nil
	}
	made, err := m.mint(ctx, api.Token{Role: api.Admin, Note: "in the data directory of " + m.Name.Node}, m.Name.Node, addresses)
	return made.Token, err
}

func (m *Manager) mint(ctx context.Context, t api.Token, node string, addresses []string) (api.Token, error) {
	authority, err := m.authority()
	if err != nil {
		return api.Token{}, err
	}
	secret := identity.NewToken(string(t.Role), m.Name.Site, addresses, authority.Pin())
	t.ID, t.Created = secret.ID, time.Now().UTC()
	if err := set(ctx, m.records, key(kindToken, t.ID), &fleet.Token{Token: t, Hash: secret.Hash(), Node: node}); err != nil {
		return api.Token{}, err
	}
	t.Token = secret.String()
	return t, nil
}

func (m *Manager) newToken(r *http.Request) (any, error) {
	in, err := readJSON[api.TokenRequest](r, strictly)
	if err != nil {
		return nil, err
	}
	s := m.records.state()
	if err := checkTokenRequest(s, in); err != nil {
		return nil, err
	}
	t := api.Token{Role: in.Role, Note: in.Note, Region: in.Region}
	life := time.Duration(in.TTLSeconds) * time.Second
	if in.Role == api.Join {
		t.Site, t.Tier, t.UsesLeft, life = in.Site, cmp.Or(in.Tier, string(topology.Spoke)), cmp.Or(in.Uses, 1), cmp.Or(life, defaultJoinLife)
		if site := s.Site(in.Site); site != nil {
			t.Tier = string(site.Tier)
		}
	}
	if life > 0 {
		t.Expires = time.Now().Add(life).UTC()
	}
	home, err := m.site(m.Name.Site)
	if err != nil {
		return nil, err
	}
	if t, err = m.mint(r.Context(), t, "", home.Addresses()); err == nil {
		m.audit(r, fmt.Sprintf("made the %s token %s", t.Role, t.ID))
	}
	return t, err
}

func checkTokenRequest(s *snapshot, in api.TokenRequest) error {
	wrong := func(format string, args ...any) error { return api.Errorf(http.StatusBadRequest, format, args...) }
	site := s.Site(in.Site)
	switch {
	case in.Role != api.Join && in.Role != api.Admin && in.Role != api.ReadOnly:
		return wrong("the role must be join, admin or read-only, not %q", in.Role)
	case in.Role != api.Join && (in.Site != "" || in.Region != "" || in.Tier != "" || in.Uses != 0):
		return wrong("only a join token has a site, a region, a tier or a number of uses")
	case in.Tier != "" && in.Tier != string(topology.Hub) && in.Tier != string(topology.Spoke):
		return wrong("the tier must be hub or spoke, not %q", in.Tier)
	case in.Uses < 0 || in.Uses > fleet.MaxSites:
		return wrong("the number of uses must be from 1 to %d", fleet.MaxSites)
	case in.TTLSeconds < 0 || in.TTLSeconds > maxTokenSeconds:
		return wrong("a token's life must be from a second to 100 years")
	case len(in.Note) > maxNoteBytes:
		return wrong("the note is over the limit of %d bytes", maxNoteBytes)
	case len(s.tokens) >= maxTokens:
		return api.Errorf(http.StatusConflict, "the fleet has %d tokens, which is the limit", maxTokens).WithHint("revoke some")
	case site != nil && site.Retired:
		return api.Errorf(http.StatusConflict, "site %s is retired, and its name cannot be used again", site.Name).WithHint("choose another name")
	case site != nil && in.Tier != "" && in.Tier != string(site.Tier):
		return wrong("site %s is a %s, not a %s", site.Name, site.Tier, in.Tier)
	}
	var siteErr, regionErr error
	if in.Site != "" {
		siteErr = checkName(in.Site, "the site name")
	}
	if in.Region != "" {
		regionErr = checkName(in.Region, "the region name")
	}
	return cmp.Or(siteErr, regionErr)
}

func (m *Manager) tokens(*http.Request) (any, error) {
	list := api.Tokens{Tokens: []api.Token{}}
	for _, t := range m.records.state().tokens {
		if !expired(t) && (t.Role != api.Join || t.UsesLeft > 0) {
			list.Tokens = append(list.Tokens, t.Token)
		}
	}
	return list, nil
}

func (m *Manager) revokeToken(r *http.Request) (any, error) {
	id := r.PathValue("id")
	token, _ := get[fleet.Token](m.records, key(kindToken, id))
	if token == nil {
		return nil, api.Errorf(http.StatusNotFound, "the fleet has no token with that id").WithHint("`headwater token list` shows the ids")
	}
	if err := set[fleet.Token](r.Context(), m.records, key(kindToken, id), nil); err != nil {
		return nil, err
	}
	m.audit(r, "revoked the token "+id)
	return token.Token, nil
}

// audit logs what an operator has done, and with which token.
func (m *Manager) audit(r *http.Request, did string, attributes ...any) {
	m.Log.Info("token "+tokenOf(r).ID+" "+did, attributes...)
}
