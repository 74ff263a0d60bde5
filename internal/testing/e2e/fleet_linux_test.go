package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/client"
	"github.com/headwater/headwater/internal/gate"
	"github.com/headwater/headwater/internal/identity"
)

var keep = flag.String("keep", "", "leave each fleet's files and logs in this folder")

// patience bounds every wait. Only a hang reaches it, so it is no claim about speed.
var patience = flag.Duration("patience", 3*time.Minute, "how long any wait may take")

// fleet is some nodes that share a working directory.
type fleet struct {
	testing.TB
	dir     string
	binary  string
	network network
	nodes   []*node
	hubs    []*node // Of the first hub.
	admin   string
	env     []string // For its commands.
}

func newFleet(tb testing.TB) *fleet {
	f := &fleet{TB: tb, dir: tb.TempDir(), binary: "headwater"}
	if *keep != "" {
		f.dir = filepath.Join(*keep, tb.Name())
		require.NoError(tb, errors.Join(os.RemoveAll(f.dir), os.MkdirAll(f.dir, 0o700)))
	}
	f.network = &loopback{prefix: fmt.Sprintf("127.%d.%d.", 1+rand.N(250), rand.N(250))}
	tb.Cleanup(func() {
		for _, n := range f.nodes {
			log := n.log()
			if tb.Failed() && *keep != "" && n.command != nil { // Its log gets its goroutines.
				n.signal(syscall.SIGCONT)
				n.signal(syscall.SIGQUIT)
				<-n.ended
			}
			n.kill()
			if strings.Contains(log, "DATA RACE") || strings.Contains(log, "\ngoroutine ") {
				tb.Errorf("%s has crashed:\n%s", n, log)
			} else if tb.Failed() && len(f.nodes) < 20 {
				tb.Logf("the log of %s ends:\n%s", n, log[max(len(log)-4000, 0):])
			}
		}
	})
	return f
}

// start returns a fleet whose first hub is running, with one node.
func start(t *testing.T) *fleet {
	t.Parallel()
	f := newFleet(t)
	f.startHub(1)
	return f
}

func (f *fleet) startHub(nodes int, args ...string) {
	for i := range nodes {
		n := f.add("hub", fmt.Sprint("n", i+1), args...)
		n.args = append(n.args, "--listen", n.address(hubPort))
		if nodes > 1 {
			n.args = append(n.args, "--peer-listen", n.address(peerPort))
		}
		if i > 0 {
			n.token = f.token("--site", "hub")
		}
		f.hubs = append(f.hubs, n.start())
		if i == 0 {
			f.readAdminToken()
		}
		f.awaitOnline(n)
	}
	f.awaitWhole(f.hubs)
}

func (f *fleet) readAdminToken() {
	f.await("the admin token", func() bool {
		f.admin = strings.TrimSpace(f.read(f.hubs[0].data + "/admin.token"))
		return f.admin != ""
	})
}

// awaitWhole waits until a site's nodes have one store.
func (f *fleet) awaitWhole(nodes []*node) {
	for _, n := range nodes {
		if len(nodes) > 1 {
			f.await("the store of "+n.String(), func() bool {
				return strings.Contains(n.log(), fmt.Sprintf("%d of the site's nodes are live", len(nodes)))
			})
		}
	}
}

// spoke enrols a site of one node, and waits until it is online.
func (f *fleet) spoke(site string, args ...string) *node {
	n := f.join(site, "node1", args...).start()
	f.awaitOnline(n)
	return n
}

// join returns a node that has a join token, and has not started.
func (f *fleet) join(site, name string, args ...string) *node {
	n := f.add(site, name, args...)
	flags := []string{"--site", site}
	if i := slices.Index(args, "--region"); i >= 0 {
		flags = append(flags, args[i:i+2]...)
	}
	n.token = f.token(flags...)
	n.args = append(n.args, "--hub", f.network.reach(f, n))
	return n
}

// member is spoke for a site of several nodes.
func (f *fleet) member(site, name string, args ...string) *node {
	n := f.join(site, name, args...)
	n.args = append(n.args, "--peer-listen", n.address(peerPort))
	f.awaitOnline(n.start())
	return n
}

func (f *fleet) token(args ...string) string {
	return strings.TrimSpace(f.must(append([]string{"token"}, args...)...))
}

func (f *fleet) hubAddresses() (addresses []string) {
	for _, n := range f.hubs {
		addresses = append(addresses, n.address(hubPort))
	}
	return addresses
}

// environment leaves out what would send a node or command elsewhere.
func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasPrefix(name, "HEADWATER_") || strings.HasSuffix(name, "_PROXY")
	})
}

// run runs a command with a token.
func (f *fleet) run(token string, args ...string) (stdout, stderr string, status int) {
	var out, errs bytes.Buffer
	command := exec.CommandContext(f.Context(), f.binary, args...)
	command.Dir, command.Stdout, command.Stderr = f.dir, &out, &errs
	command.Env = append(slices.Concat(environment(), f.env), "HEADWATER_TOKEN="+token, "HEADWATER_HUB="+strings.Join(f.hubAddresses(), ","))
	if err := command.Run(); command.ProcessState == nil {
		f.Fatal(err)
	}
	return out.String(), errs.String(), command.ProcessState.ExitCode()
}

// must runs a command as the admin, and returns its standard output.
func (f *fleet) must(args ...string) string {
	f.Helper()
	stdout, stderr, status := f.run(f.admin, args...)
	require.Zero(f, status, "headwater %s:\n%s", args, stderr)
	return stdout
}

// fails runs a command that must end with a status, and returns its standard error.
func (f *fleet) fails(status int, token string, args ...string) string {
	f.Helper()
	_, stderr, got := f.run(token, args...)
	require.Equal(f, status, got, "headwater %s:\n%s", args, stderr)
	return stderr
}

func (f *fleet) client() *client.Client {
	token, err := identity.ParseToken(f.admin)
	require.NoError(f, err)
	c := client.New(token, f.hubAddresses(), gate.Dialer{}, false)
	c.Patience = *patience
	return c
}

// get calls the API, which costs less than a process where a test polls.
func get[T any](f *fleet, route string, query url.Values, args ...string) (reply T) {
	f.Helper()
	c := f.client()
	defer c.Close()
	require.NoError(f, c.Do(f.Context(), route, args, query, nil, &reply))
	return reply
}

func (f *fleet) status(pipeline string) api.Status {
	return get[api.Status](f, api.RouteStatus, nil, pipeline)
}

// describe returns what the hub says of a node.
func (f *fleet) describe(n *node) api.Node {
	for _, site := range get[api.Sites](f, api.RouteSites, nil).Sites {
		for _, node := range site.Nodes {
			if site.Name == n.site && node.Name == n.name {
				return node
			}
		}
	}
	return api.Node{}
}

func (f *fleet) await(what string, condition func() bool) {
	f.Helper()
	for deadline := time.Now().Add(*patience); !condition(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("gave up waiting for %s\n%s", what, f.overview())
		}
	}
}

func (f *fleet) overview() string {
	text, _, _ := f.run(f.admin, "sites")
	list, _, _ := f.run(f.admin, "list", "--json")
	var all api.Pipelines
	_ = json.Unmarshal([]byte(list), &all) // The hub may be down.
	for _, p := range all.Pipelines {
		status, _, _ := f.run(f.admin, "status", p.Name)
		text += status
	}
	return text
}

func (f *fleet) awaitOnline(n *node) {
	f.Helper()
	f.await(n.String()+" to be online", func() bool {
		require.False(f, n.hasEnded(), "%s has ended", n)
		d := f.describe(n)
		return d.State == api.Online && d.Build != ""
	})
}

func (f *fleet) awaitAlarm(n *node, kind api.AlarmKind) (message string) {
	f.Helper()
	f.await(fmt.Sprint("the alarm ", kind, " of ", n), func() bool {
		for _, alarm := range f.describe(n).Alarms {
			if alarm.Kind == kind {
				message += alarm.Message + "\n"
			}
		}
		return message != ""
	})
	return message
}

func (f *fleet) awaitState(pipeline string, state api.State) (status api.Status) {
	f.Helper()
	f.await(fmt.Sprint(pipeline, " to be ", state), func() bool {
		status = f.status(pipeline)
		return status.State == state
	})
	return status
}

// awaitWritten waits until a pipeline's global tasks have written so many more rows.
func (f *fleet) awaitWritten(pipeline string, rows int) {
	f.Helper()
	rows += len(f.results(pipeline))
	f.await("results of "+pipeline, func() bool { return len(f.results(pipeline)) >= rows })
}

// awaitWait waits until a window of the pipeline p waits for a site, for a reason.
func (f *fleet) awaitWait(site string, reason api.Reason) (wait api.Wait) {
	f.Helper()
	f.await(fmt.Sprint("a window that waits for ", site, ", which is ", reason), func() bool {
		for _, window := range f.status("p").Windows {
			for _, wait = range window.Waits {
				if wait.Site == site && wait.Reason == reason {
					return true
				}
			}
		}
		return false
	})
	return wait
}

func (f *fleet) submit(name, text string, args ...string) (change api.Change) {
	f.Helper()
	f.write(name+".sql", text)
	require.NoError(f, json.Unmarshal([]byte(f.must(append([]string{"submit", name + ".sql", "--json"}, args...)...)), &change))
	return change
}

// results returns all the rows of a pipeline's bare SELECT so far, as lines.
func (f *fleet) results(pipeline string) (lines []string) {
	for query := (url.Values{"last": {"-1"}}); ; {
		page := get[api.Results](f, api.RouteResults, query, pipeline)
		require.False(f, page.Skipped)
		if len(page.Rows) == 0 {
			return lines
		}
		for _, row := range page.Rows {
			lines = append(lines, string(row)+"\n")
		}
		query = url.Values{"cursor": {page.Cursor}}
	}
}

func (f *fleet) path(name string) string { return filepath.Join(f.dir, name) }

func (f *fleet) write(name, text string) {
	require.NoError(f, os.MkdirAll(filepath.Dir(f.path(name)), 0o777))
	require.NoError(f, os.WriteFile(f.path(name), []byte(text), 0o666))
}

// read returns "" for a file that is not there yet.
func (f *fleet) read(name string) string {
	data, err := os.ReadFile(f.path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		require.NoError(f, err)
	}
	return string(data)
}

// lines returns the sorted lines of all files that match.
func (f *fleet) lines(pattern string) (lines []string) {
	names, err := fs.Glob(os.DirFS(f.dir), pattern)
	require.NoError(f, err)
	for _, name := range names {
		lines = slices.AppendSeq(lines, strings.Lines(f.read(name)))
	}
	slices.Sort(lines)
	return lines
}
