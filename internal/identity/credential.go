package identity

import (
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// Credential is a node's key and certificate. It is safe for concurrent use.
type Credential struct {
	key     *ecdsa.PrivateKey
	ca      *x509.Certificate
	current atomic.Pointer[issued]
}

type issued struct {
	leaf   *x509.Certificate
	holder Holder
}

// NewCredential checks that key, certificate and ca, all in PEM, belong together.
func NewCredential(key, certificate, ca []byte) (*Credential, error) {
	var c Credential
	var err error
	if c.key, err = parseKey(key); err != nil {
		return nil, err
	}
	if c.ca, err = parseCA(ca); err != nil {
		return nil, err
	}
	if err := c.Renew(certificate); err != nil {
		return nil, err
	}
	return &c, nil
}

// Renew takes another certificate for the same key and name. Every tls.Config made from c shows it
// from its next handshake on.
func (c *Credential) Renew(certificate []byte) error {
	leaf, err := parse(certificate, certificateBlock, "the certificate", x509.ParseCertificate)
	if err != nil {
		return err
	}
	holder, err := c.Verify([]*x509.Certificate{leaf})
	if err != nil {
		return err
	}
	if !c.key.PublicKey.Equal(leaf.PublicKey) {
		return errors.New("the certificate is not for this node's private key")
	}
	if old := c.current.Load(); old != nil && old.holder.Name != holder.Name {
		return fmt.Errorf("the certificate is for %s, not %s", describe(holder.Name), describe(old.holder.Name))
	}
	c.current.Store(&issued{leaf: leaf, holder: holder})
	return nil
}

// Holder returns what the certificate says.
func (c *Credential) Holder() Holder { return c.current.Load().holder }

// Pin returns the pin of the fleet's authority.
func (c *Credential) Pin() Pin { return pinOf(c.ca) }

// Verify checks that a peer's chain begins with the certificate of a node of this fleet. It judges
// no time.
func (c *Credential) Verify(chain []*x509.Certificate) (Holder, error) { return verify(c.ca, chain) }

// ServerTLS is for a node's port. Its chain ends with the CA, for clients that have only a pin.
func (c *Credential) ServerTLS() *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		SessionTicketsDisabled: true,
		GetCertificate:         func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.chain(c.ca.Raw), nil },
	}
}

// LinkTLS is for dialling the hub named hubSite.
func (c *Credential) LinkTLS(hubSite string) *tls.Config {
	config := c.mutual(func(h Holder) error { return isHub(h, hubSite) })
	// The default, a post-quantum hybrid, adds 2.3 kB to each handshake on a metered link.
	config.CurvePreferences = []tls.CurveID{tls.X25519}
	return config
}

// NeighbourTLS is for dialling a node of the spoke named site. known judges its key.
func (c *Credential) NeighbourTLS(site string, known func(Holder) error) *tls.Config {
	config := c.mutual(func(h Holder) error {
		if h.Site != site {
			return fmt.Errorf("the server is %s, not a node of site %q", describe(h.Name), site)
		}
		return known(h)
	})
	config.CurvePreferences = []tls.CurveID{tls.X25519} // As for a hub.
	return config
}

// SiteTLS is for both ends of a route between the nodes of one site. revoked may be nil.
func (c *Credential) SiteTLS(revoked func(key string) bool) *tls.Config {
	config := c.mutual(func(h Holder) error {
		own := c.Holder()
		if h.Site != own.Site || h.Hub != own.Hub {
			return fmt.Errorf("the peer is %s, not a node of site %q", describe(h.Name), own.Site)
		}
		if revoked != nil && revoked(h.Key) {
			return fmt.Errorf("the key of %s is revoked", describe(h.Name))
		}
		return nil
	})
	config.ClientAuth = tls.RequireAnyClientCert
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.chain(), nil }
	return config
}

// PinnedTLS is for HTTPS to the hub named hubSite, by one who has a token but no certificate. With
// judgeTime, the hub's certificate must not have expired by this machine's clock.
func PinnedTLS(pin Pin, hubSite string, judgeTime bool) *tls.Config {
	return verifying(func(chain []*x509.Certificate) error {
		i := slices.IndexFunc(chain, func(c *x509.Certificate) bool { return pinOf(c) == pin })
		if i < 0 {
			return errors.New("the server does not have the CA that the token names: the token is for another fleet, " +
				"or a proxy inspects TLS, which a WebSocket passes")
		}
		h, err := verify(chain[i], chain)
		if err != nil {
			return err
		}
		if err := isHub(h, hubSite); err != nil {
			return err
		}
		if now := time.Now(); judgeTime && now.After(h.Expires) {
			return fmt.Errorf("the certificate of hub %q expired at %s, and this machine's clock reads %s: check both clocks",
				hubSite, h.Expires.UTC().Format(time.RFC3339), now.UTC().Format(time.RFC3339))
		}
		return nil
	})
}

func (c *Credential) mutual(accept func(Holder) error) *tls.Config {
	config := verifying(func(chain []*x509.Certificate) error {
		h, err := c.Verify(chain)
		if err != nil {
			return err
		}
		return accept(h)
	})
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c.chain(), nil }
	return config
}

// verifying replaces the standard checks, of host name and time, by check. The peer must still
// prove that it has the key of its first certificate.
func verifying(check func([]*x509.Certificate) error) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true,
		VerifyConnection:       func(s tls.ConnectionState) error { return check(s.PeerCertificates) },
	}
}

func (c *Credential) chain(issuers ...[]byte) *tls.Certificate {
	leaf := c.current.Load().leaf
	return &tls.Certificate{Certificate: append([][]byte{leaf.Raw}, issuers...), PrivateKey: c.key, Leaf: leaf}
}

func isHub(h Holder, site string) error {
	if !h.Hub || h.Site != site {
		return fmt.Errorf("the server is %s, not a node of hub %q", describe(h.Name), site)
	}
	return nil
}

func describe(n Name) string {
	role := spokeRole
	if n.Hub {
		role = hubRole
	}
	return fmt.Sprintf("node %q of %s %q", n.Node, role, n.Site)
}
