package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/broker"
	records "github.com/headwater/headwater/internal/fleet"
	"github.com/headwater/headwater/internal/gate"
	"github.com/headwater/headwater/internal/identity"
	"github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/testing/proxy"
	"github.com/headwater/headwater/internal/transport"
	"github.com/headwater/headwater/internal/twin"
)

// listening returns the local addresses of a node's listening sockets, as the kernel writes them.
func (n *node) listening() (addresses []string) {
	proc := fmt.Sprint("/proc/", n.command.Process.Pid)
	descriptors, err := os.ReadDir(proc + "/fd")
	require.NoError(n.fleet, err)
	own := map[string]bool{}
	for _, d := range descriptors {
		target, _ := os.Readlink(proc + "/fd/" + d.Name()) // It may just have closed.
		own[target] = true
	}
	for _, table := range []string{"tcp", "tcp6", "udp", "udp6"} {
		text, _ := os.ReadFile(proc + "/net/" + table) // There may be no IPv6.
		for line := range strings.Lines(string(text)) {
			if fields := strings.Fields(line); own["socket:["+fields[9]+"]"] && (fields[3] == "0A" || table[0] == 'u') {
				addresses = append(addresses, fields[1])
			}
		}
	}
	return addresses
}

func TestUnconfiguredNothingListensBeyondLoopback(t *testing.T) {
	if t.Parallel(); !inside(t) {
		return
	}
	f := newFleet(t)
	hub := f.add("hub", "node1")
	hub.host, f.hubs = "127.0.0.1", []*node{hub.start()}
	f.readAdminToken()
	spoke := f.spoke("lyon", "--source", "readings")
	f.submit("p", readings(long)+totals)
	f.awaitWritten("p", 1)
	require.Equal(t, []string{"0100007F:1CFC"}, hub.listening(), "127.0.0.1:7420")
	require.Empty(t, spoke.listening())
	for _, secret := range []string{hub.data + "/admin.token", hub.data + "/identity", spoke.data + "/identity", spoke.data} {
		info, err := os.Stat(f.path(secret))
		require.NoError(t, err)
		require.Zero(t, info.Mode().Perm()&0o077, secret)
	}
}

func TestEachTokenHasOnlyItsRole(t *testing.T) {
	f := start(t)
	f.spoke("lyon", "--source", "readings")
	f.submit("p", readings(2)+totals)
	f.awaitState("p", api.Finished)
	reader, joiner := f.token("--role", "read-only"), f.token()
	for _, command := range []string{"list", "status p", "tail p --all", "sites", "logs lyon", "rejects p"} {
		f.fails(0, reader, strings.Fields(command)...)
		_, _, status := f.run(joiner, strings.Fields(command)...)
		require.NotZero(t, status, command)
	}
	for _, command := range []string{"submit p.sql", "stop p", "stop p --delete --yes", "token", "token list", "sites revoke lyon", "sites trust lyon --region lyon", "sites retire lyon --yes", "backup b"} {
		require.Contains(t, f.fails(1, reader, strings.Fields(command)...), "admin", command)
	}

	parsed, err := identity.ParseToken(reader)
	require.NoError(t, err)
	parsed.Role = string(api.Admin)
	require.Contains(t, f.fails(1, parsed.String(), "stop", "p"), "expired or was revoked")
	f.must("token", "revoke", parsed.ID)
	require.Contains(t, f.fails(1, reader, "list"), "revoked")
}

// The CA's certificate alone is enough for a standard client, and plain text gets no answer.
func TestTheAPIIsPlainHTTPS(t *testing.T) {
	f := start(t)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM([]byte(f.read(f.hubs[0].data+"/ca.pem"))))
	c := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	for _, want := range []struct {
		request, body string
		status        int
		reply         string
	}{
		{"GET https /v1/sites", "", 200, `"name":"hub"`},
		{"GET https /v1/nothing", "", 404, "no route"},
		{"PUT https /v1/pipelines/p", `{"sql": "SELECT", "dryrun": true}`, 400, "dryrun"},
		{"PUT https /v1/pipelines/p", `{"sql": "SELECT x\nFROM nowhere"}`, 400, `"line":2,"column":6`},
		{"PUT https /v1/pipelines/a%2Fb", `{"sql": "SELECT"}`, 400, "name"},
		{"PUT https /v1/pipelines/p", strings.Repeat(" ", api.MaxRequestBytes+1), 413, "limit"},
		{"GET https /v1/sites/hub/logs?lines=x", "", 400, "whole number"},
		{"POST https /v1/restore", "not a backup", 400, "cannot read the backup"},
		{"GET http /v1/sites", "", 400, "TLS"},
	} {
		words := strings.Fields(want.request)
		request, err := http.NewRequest(words[0], words[1]+"://"+f.hubAddresses()[0]+words[2], strings.NewReader(want.body))
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+f.admin)
		response, err := c.Do(request)
		require.NoError(t, err)
		reply, _ := io.ReadAll(response.Body)
		response.Body.Close()
		require.Equal(t, want.status, response.StatusCode, "%s: %s", want.request, reply)
		require.Contains(t, string(reply), want.reply)
	}
}

func (n *node) credential() *identity.Credential {
	data, err := twin.Read(n.fleet.path(n.data + "/identity"))
	require.NoError(n.fleet, err)
	p, err := records.Decode[struct{ Key, Certificate, CA string }](data)
	require.NoError(n.fleet, err)
	credential, err := identity.NewCredential([]byte(p.Key), []byte(p.Certificate), []byte(p.CA))
	require.NoError(n.fleet, err)
	return credential
}

// Package link tests the same against a client that does not keep to the protocol.
func TestASitesCredentialReachesNothingOfAnothers(t *testing.T) {
	f := start(t)
	f.spoke("lyon", "--source", "readings")
	text := readings(long) + totals
	f.submit("p", text)
	f.awaitWritten("p", 1)
	credential := f.spoke("pune", "--source", "other").stop().credential()
	peer := link.Dial(link.PeerConfig{
		Boot: "test",
		Dial: func(ctx context.Context) (net.Conn, error) {
			return gate.Dialer{}.Link(ctx, f.hubAddresses(), credential.LinkTLS("hub"))
		},
		Handle: func(context.Context, string, []byte) ([]byte, error) { return nil, nil },
	})
	defer peer.Close()
	f.await("the link", func() bool { return peer.State().Up })

	t.Log("It cannot read.")
	assignment, err := peer.Ask(t.Context(), records.VerbAssignment, nil)
	require.NoError(t, err)
	require.Contains(t, string(assignment), "pune")
	require.NotContains(t, string(assignment), "lyon")
	require.NotContains(t, string(assignment), "readings")
	for _, verb := range []string{records.VerbResults, records.VerbRejects, records.VerbLogs, "submit"} {
		_, err = peer.Ask(t.Context(), verb, records.Encode(records.Query{Pipeline: "p"}))
		require.ErrorContains(t, err, "does not know the request")
	}

	t.Log("It cannot submit, or use any other route.")
	c := gate.Dialer{}.Client(f.hubAddresses(), credential.LinkTLS("hub"))
	for _, route := range []string{api.RouteSubmit, api.RouteResults, api.RouteSites, api.RouteBackup, api.RouteNewToken} {
		method, path, _ := strings.Cut(strings.ReplaceAll(route, "{name}", "p"), " ")
		request, err := http.NewRequest(method, "https://hub"+path, strings.NewReader(`{"sql": "SELECT 1"}`))
		require.NoError(t, err)
		response, err := c.Do(request)
		require.NoError(t, err)
		response.Body.Close()
		require.Equal(t, http.StatusUnauthorized, response.StatusCode, route)
	}

	t.Log("It cannot write to the other site's channel, even if it knows the name.")
	data, err := twin.Read(f.path("lyon-node1/assignment"))
	require.NoError(t, err)
	lyons, err := records.Decode[records.Assignment](data)
	require.NoError(t, err)
	store, err := broker.Start(broker.Config{Site: "lyon"})
	require.NoError(t, err)
	defer store.Close()
	outbox, err := transport.OpenOutbox(store, peer, transport.Channel{ID: lyons.Pipelines[0].Jobs[0].ID + "-0", From: "lyon", To: "hub"}, 1<<20)
	require.NoError(t, err)
	defer outbox.Close()
	_, err = outbox.Append(t.Context(), 0, []byte("a frame that is not from lyon"))
	require.NoError(t, err)
	f.awaitWritten("p", 2)
	require.True(t, outbox.Unsent())
	require.Empty(t, f.finish("p", text).Alarms)
	f.requireAnswer("p", text, "lyon")
}

func TestARevokedSiteIsShutOutUntilItEnrolsAgain(t *testing.T) {
	f := start(t)
	lyon := f.spoke("lyon", "--source", "readings")
	text := readings(long) + totals
	f.submit("p", text)
	f.awaitWritten("p", 1)

	intruder := f.add("lyon", "node1")
	intruder.token = f.token()
	require.Equal(t, 2, intruder.start().wait())
	require.Contains(t, intruder.log(), "already has a site lyon")

	f.must("sites", "revoke", "lyon")
	lyon.awaitLog("is revoked")
	require.Contains(t, f.awaitWait("lyon", api.CutOff).Detail, "revoked")

	lyon.stop().token = f.token("--site", "lyon")
	f.awaitOnline(lyon.start())
	require.Empty(t, f.finish("p", text).Alarms)
	f.requireAnswer("p", text, "lyon")
}

func TestASpokeWorksThroughAnHTTPProxy(t *testing.T) {
	f := start(t)
	through := proxy.Start(t, url.UserPassword("user", "secret"))
	f.spoke("lyon", "--source", "readings", "--proxy", through.URL().String())
	text := readings(2) + totals
	f.submit("p", text)
	f.awaitState("p", api.Finished)
	f.requireAnswer("p", text, "lyon")
	require.GreaterOrEqual(t, through.Tunnels(), 2, "one to enrol, and the link")
}
