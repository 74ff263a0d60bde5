package identity

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	core  = Name{Site: "core", Node: "h1", Hub: true}
	lyon1 = Name{Site: "lyon", Node: "n1"}
	lyon2 = Name{Site: "lyon", Node: "n2"}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFleet() *Authority { return must(NewAuthority(time.Now())) }

func certify(a *Authority, key []byte, n Name, now time.Time) []byte {
	return must(a.Sign(must(NewRequest(key)), n, []string{"Hub.Example.:7443", "127.0.0.1:7443"}, now, time.Hour))
}

func enrolAt(a *Authority, n Name, now time.Time) *Credential {
	key := must(NewKey())
	return must(NewCredential(key, certify(a, key, n, now), a.Certificate()))
}

func enrol(a *Authority, n Name) *Credential { return enrolAt(a, n, time.Now()) }

// handshake returns what each end makes of the other.
func handshake(t *testing.T, client, server *tls.Config) (clientErr, serverErr error) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	defer near.Close()
	served := make(chan error)
	go func() {
		far := must(listener.Accept())
		defer far.Close()
		served <- tls.Server(far, server).Handshake()
		_, _ = io.Copy(io.Discard, far)
	}()
	return tls.Client(near, client).Handshake(), <-served
}

func requireAgreed(t *testing.T, client, server *tls.Config) {
	t.Helper()
	clientErr, serverErr := handshake(t, client, server)
	require.NoError(t, clientErr)
	require.NoError(t, serverErr)
}

func requireClientRefuses(t *testing.T, client, server *tls.Config, why string) {
	t.Helper()
	err, _ := handshake(t, client, server)
	require.ErrorContains(t, err, why)
}

// trusting shows what config does, and accepts any peer.
func trusting(config *tls.Config) *tls.Config {
	config.VerifyConnection = nil
	return config
}

func TestOnlyTheNamedHubIsTakenForIt(t *testing.T) {
	fleet := newFleet()
	node := enrol(fleet, lyon1)
	for _, client := range []*tls.Config{node.LinkTLS("core"), PinnedTLS(fleet.Pin(), "core", true)} {
		requireAgreed(t, client, enrol(fleet, core).ServerTLS())
		requireClientRefuses(t, client, enrol(newFleet(), core).ServerTLS(), "another fleet")
		requireClientRefuses(t, client, enrol(fleet, Name{Site: "core", Node: "h1"}).ServerTLS(), `node "h1" of spoke "core", not a node of hub`)
		requireClientRefuses(t, client, enrol(fleet, Name{Site: "west", Node: "h1", Hub: true}).ServerTLS(), `not a node of hub "core"`)

		// The CA's certificate is public, so showing it proves nothing.
		stranger := enrol(newFleet(), core).chain(fleet.certificate.Raw)
		requireClientRefuses(t, client, &tls.Config{Certificates: []tls.Certificate{*stranger}}, "another fleet")

		// Nor does showing the hub's certificate without its key.
		borrowed := enrol(fleet, core).chain(fleet.certificate.Raw)
		borrowed.PrivateKey = node.key
		requireClientRefuses(t, client, &tls.Config{Certificates: []tls.Certificate{*borrowed}}, "invalid signature")
	}
}

func TestOnlyASitesOwnNodesArePeers(t *testing.T) {
	fleet := newFleet()
	revoked := enrol(fleet, lyon2)
	own := enrol(fleet, lyon1).SiteTLS(func(key string) bool { return key == revoked.Holder().Key })
	requireAgreed(t, own, enrol(fleet, lyon2).SiteTLS(nil))
	requireAgreed(t, enrol(fleet, lyon2).SiteTLS(nil), own)
	for other, why := range map[*Credential]string{
		enrol(newFleet(), lyon2):                                "another fleet",
		enrol(fleet, Name{Site: "oslo", Node: "n2"}):            `not a node of site "lyon"`,
		enrol(fleet, Name{Site: "lyon", Node: "n2", Hub: true}): `not a node of site "lyon"`,
		revoked: "revoked",
	} {
		requireClientRefuses(t, own, trusting(other.SiteTLS(nil)), why)
		_, err := handshake(t, trusting(other.SiteTLS(nil)), own)
		require.ErrorContains(t, err, why)
	}
	_, err := handshake(t, &tls.Config{InsecureSkipVerify: true}, own)
	require.ErrorContains(t, err, "certificate")
}

func TestNodesJudgeNoDates(t *testing.T) {
	fleet := newFleet()
	long := time.Now().AddDate(-3, 0, 0)
	hub, a, b := enrolAt(fleet, core, long), enrolAt(fleet, lyon1, long), enrolAt(fleet, lyon2, long)
	require.WithinDuration(t, long.Add(time.Hour), hub.Holder().Expires, time.Second)
	for _, now := range []time.Time{time.Unix(0, 0), time.Now(), time.Now().AddDate(5000, 0, 0)} {
		at := func(config *tls.Config) *tls.Config {
			config.Time = func() time.Time { return now }
			return config
		}
		requireAgreed(t, at(a.LinkTLS("core")), hub.ServerTLS())
		requireAgreed(t, at(a.SiteTLS(nil)), at(b.SiteTLS(nil)))
		requireAgreed(t, at(PinnedTLS(fleet.Pin(), "core", false)), hub.ServerTLS())
	}
	requireClientRefuses(t, PinnedTLS(fleet.Pin(), "core", true), hub.ServerTLS(), "check both clocks")
}

func TestAStandardClientTrustsAHubAndNoSpoke(t *testing.T) {
	fleet := must(NewAuthority(time.Unix(0, 0))) // Made while the clock was unset.
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(fleet.Certificate()))
	for _, host := range []string{"hub.example", "127.0.0.1"} {
		client := &tls.Config{RootCAs: roots, ServerName: host}
		requireAgreed(t, client, enrol(fleet, core).ServerTLS())
		requireClientRefuses(t, client, enrol(fleet, lyon1).ServerTLS(), "x509")
	}
}

func TestRenewalKeepsTheKeyAndTheName(t *testing.T) {
	fleet, key := newFleet(), must(NewKey())
	hub := must(NewCredential(key, certify(fleet, key, core, time.Now().AddDate(-1, 0, 0)), fleet.Certificate()))
	server, before := hub.ServerTLS(), hub.Holder()
	require.Equal(t, must(KeyOf(must(NewRequest(key)))), before.Key)

	require.ErrorContains(t, hub.Renew(certify(fleet, must(NewKey()), core, time.Now())), "not for this node's private key")
	require.ErrorContains(t, hub.Renew(certify(fleet, key, lyon1, time.Now())), `is for node "n1"`)
	require.ErrorIs(t, hub.Renew(certify(newFleet(), key, core, time.Now())), errOtherFleet)
	require.ErrorContains(t, hub.Renew(fleet.Certificate()), "not a node's")
	require.Equal(t, before, hub.Holder())

	require.NoError(t, hub.Renew(certify(fleet, key, core, time.Now())))
	require.Equal(t, before.Key, hub.Holder().Key)
	requireAgreed(t, PinnedTLS(fleet.Pin(), "core", true), server)
}

func TestAnAuthorityReadsBack(t *testing.T) {
	fleet := newFleet()
	again := must(ParseAuthority(fleet.Marshal()))
	require.Equal(t, fleet.Pin(), enrol(again, lyon1).Pin())
	require.NotContains(t, string(fleet.Certificate()), keyBlock)
	for text, why := range map[string]string{
		string(fleet.Certificate()):                              "private key is missing",
		string(fleet.Marshal()[:100]):                            "CA certificate is missing",
		string(fleet.Certificate()) + string(must(NewKey())):     "not for the private key",
		string(certify(fleet, must(NewKey()), core, time.Now())): "not a CA's",
		strings.Repeat(" ", maxPEMBytes+1):                       "limit",
	} {
		_, err := ParseAuthority([]byte(text))
		require.ErrorContains(t, err, why)
	}
}

func TestSignChecksWhatItIsGiven(t *testing.T) {
	fleet, request := newFleet(), must(NewRequest(must(NewKey())))
	block, _ := pem.Decode(request)
	block.Bytes[len(block.Bytes)-1]++
	for _, c := range []struct {
		request   []byte
		name      Name
		addresses []string
		why       string
	}{
		{pem.EncodeToMemory(block), core, nil, "not signed by its own key"},
		{nil, core, nil, "missing"},
		{request, Name{Site: "lyon"}, nil, "needs a name"},
		{request, Name{Site: "\xff", Node: "n"}, nil, "needs a name"},
		{request, core, []string{"hub"}, "host:port"},
		{request, core, []string{"*.example:1"}, "neither an IP address nor a host name"},
		{request, core, []string{":1"}, "neither an IP address nor a host name"},
		{request, core, slices.Repeat([]string{"h:1"}, maxAddresses+1), "limit"},
	} {
		_, err := fleet.Sign(c.request, c.name, c.addresses, time.Now(), time.Hour)
		require.ErrorContains(t, err, c.why)
	}
	odd := Name{Site: "zürich, OU=hub", Node: "a+b"}
	require.Equal(t, odd, enrol(fleet, odd).Holder().Name)
}

func FuzzPEM(f *testing.F) {
	fleet, key := newFleet(), must(NewKey())
	for _, text := range [][]byte{key, must(NewRequest(key)), fleet.Certificate(), certify(fleet, key, lyon1, time.Now())} {
		block, _ := pem.Decode(text)
		f.Add(block.Bytes)
	}
	f.Fuzz(func(t *testing.T, der []byte) {
		text := slices.Concat(encode(keyBlock, der), encode(requestBlock, der), encode(certificateBlock, der))
		_, err := ParseAuthority(text)
		require.Error(t, err)
		if hash, err := KeyOf(text); err == nil {
			require.Len(t, hash, 2*keyHashBytes)
		}
		if c, err := NewCredential(key, text, fleet.Certificate()); err == nil {
			require.Equal(t, lyon1, c.Holder().Name)
		}
	})
}
