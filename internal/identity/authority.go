package identity

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	authorityYears = 1000
	maxAddresses   = 32
	maxNameBytes   = 253 // Of a site, a node or a host.

	// The organisational unit of a certificate is its role. A change of layout needs other words.
	hubRole   = "hub"
	spokeRole = "spoke"
)

// epoch is when every certificate begins, so that no wrong clock, the signer's or the reader's,
// finds one not yet valid.
var epoch = time.Unix(0, 0)

// Name is whom a certificate is for.
type Name struct {
	Site, Node string
	Hub        bool
}

// Holder is what a verified certificate says.
type Holder struct {
	Name
	Key     string // A hash of the public key, in hex. Renewal keeps it.
	Expires time.Time
}

// Pin is the SHA-256 hash of an authority's certificate.
type Pin [sha256.Size]byte

// String returns the pin in hex.
func (p Pin) String() string { return hex.EncodeToString(p[:]) }

func pinOf(ca *x509.Certificate) Pin { return sha256.Sum256(ca.Raw) }

// Authority signs the certificates of one fleet.
type Authority struct {
	key         *ecdsa.PrivateKey
	keyPEM      []byte
	certificate *x509.Certificate
}

// NewAuthority makes the authority of a fleet.
func NewAuthority(now time.Time) (*Authority, error) {
	keyPEM, err := NewKey()
	if err != nil {
		return nil, err
	}
	key, err := parseKey(keyPEM)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Headwater CA"},
		NotBefore:             epoch,
		NotAfter:              now.AddDate(authorityYears, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		return nil, fmt.Errorf("making the CA certificate: %w", err)
	}
	return ParseAuthority(append(encode(certificateBlock, der), keyPEM...))
}

// ParseAuthority reads what Marshal wrote.
func ParseAuthority(text []byte) (*Authority, error) {
	certificate, err := parseCA(text)
	if err != nil {
		return nil, err
	}
	key, err := parseKey(text)
	if err != nil {
		return nil, err
	}
	if !key.PublicKey.Equal(certificate.PublicKey) {
		return nil, errors.New("the CA certificate is not for the private key beside it")
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("the private key is damaged: %w", err)
	}
	return &Authority{key: key, keyPEM: encode(keyBlock, der), certificate: certificate}, nil
}

func parseCA(text []byte) (*x509.Certificate, error) {
	ca, err := parse(text, certificateBlock, "the CA certificate", x509.ParseCertificate)
	if err != nil {
		return nil, err
	}
	if err := ca.CheckSignatureFrom(ca); err != nil {
		return nil, fmt.Errorf("the CA certificate is damaged, or is not a CA's: %w", err)
	}
	return ca, nil
}

// Marshal returns the certificate and the private key, in PEM.
func (a *Authority) Marshal() []byte { return append(a.Certificate(), a.keyPEM...) }

// Certificate returns the certificate alone, in PEM.
func (a *Authority) Certificate() []byte { return encode(certificateBlock, a.certificate.Raw) }

// Pin returns the hash by which a token names this authority.
func (a *Authority) Pin() Pin { return pinOf(a.certificate) }

// Sign returns a certificate, in PEM, for the key of request. It takes nothing else from request.
// The hosts of a hub's addresses (host:port) become subject names, for clients such as curl. A
// spoke gets none, and may not serve, so it cannot pose as a hub to those clients either.
func (a *Authority) Sign(request []byte, n Name, addresses []string, now time.Time, life time.Duration) ([]byte, error) {
	public, err := parseRequest(request)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{n.Site, n.Node} {
		if name == "" || len(name) > maxNameBytes || !utf8.ValidString(name) {
			return nil, fmt.Errorf("a site or node needs a name of 1 to %d bytes of UTF-8, not %.40q", maxNameBytes, name)
		}
	}
	if life <= 0 {
		return nil, fmt.Errorf("the life of a certificate must be positive, not %v", life)
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{Organization: []string{n.Site}, OrganizationalUnit: []string{spokeRole}, CommonName: n.Node},
		NotBefore:   epoch,
		NotAfter:    now.Add(life),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if n.Hub {
		template.Subject.OrganizationalUnit = []string{hubRole}
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
		if err := addHosts(template, addresses); err != nil {
			return nil, err
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, public, a.key)
	if err != nil {
		return nil, fmt.Errorf("signing a certificate: %w", err)
	}
	return encode(certificateBlock, der), nil
}

func addHosts(c *x509.Certificate, addresses []string) error {
	if len(addresses) > maxAddresses {
		return fmt.Errorf("%d addresses are more than the limit of %d", len(addresses), maxAddresses)
	}
	var hosts []string
	for _, address := range addresses {
		host, _, err := net.SplitHostPort(address)
		if err != nil {
			return fmt.Errorf("address %.80q is not of the form host:port", address)
		}
		hosts = append(hosts, strings.ToLower(strings.TrimSuffix(host, ".")))
	}
	slices.Sort(hosts)
	for _, host := range slices.Compact(hosts) {
		if ip, err := netip.ParseAddr(host); err == nil {
			c.IPAddresses = append(c.IPAddresses, ip.AsSlice())
			continue
		}
		if !isHostName(host) {
			return fmt.Errorf("%.80q is neither an IP address nor a host name of ASCII letters, digits, '-', '_' and '.'", host)
		}
		c.DNSNames = append(c.DNSNames, host)
	}
	return nil
}

func isHostName(host string) bool {
	for label := range strings.SplitSeq(host, ".") {
		if label == "" || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return false
		}
	}
	return len(host) <= maxNameBytes
}

// verify checks that ca signed the first certificate of chain, for a node. It judges no time.
func verify(ca *x509.Certificate, chain []*x509.Certificate) (Holder, error) {
	if len(chain) == 0 {
		return Holder{}, errors.New("no certificate was shown")
	}
	leaf := chain[0]
	if leaf.CheckSignatureFrom(ca) != nil {
		return Holder{}, errOtherFleet
	}
	site, role := leaf.Subject.Organization, leaf.Subject.OrganizationalUnit
	if leaf.IsCA || len(site) != 1 || len(role) != 1 || role[0] != hubRole && role[0] != spokeRole ||
		!slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageClientAuth) {
		return Holder{}, errors.New("the certificate is not a node's")
	}
	public, err := publicKey(leaf.PublicKey)
	if err != nil {
		return Holder{}, err
	}
	key, err := hashKey(public)
	if err != nil {
		return Holder{}, err
	}
	name := Name{Site: site[0], Node: leaf.Subject.CommonName, Hub: role[0] == hubRole}
	return Holder{Name: name, Key: key, Expires: leaf.NotAfter}, nil
}

var errOtherFleet = errors.New("the certificate is not signed by this fleet's CA: it belongs to another fleet, or to something else")
