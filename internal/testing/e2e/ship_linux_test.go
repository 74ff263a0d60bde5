package e2e

import (
	"bytes"
	"context"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/program"
)

// builtJob is the program in testdata/job, linked once for the tests that need no other variant.
var builtJob struct {
	sync.Mutex
	file []byte
	flow string
}

// jobBinary returns the program with a tail, which makes it another binary that does the same.
func (f *fleet) jobBinary(tail string) program.Binary {
	builtJob.Lock()
	defer builtJob.Unlock()
	if builtJob.file == nil {
		b, err := program.Build(f.Context(), "testdata/job", program.Native(), f.TempDir())
		require.NoError(f, err)
		builtJob.flow, err = b.Describe(f.Context())
		require.NoError(f, err)
		builtJob.file, err = os.ReadFile(b.Path)
		require.NoError(f, err)
	}
	file := slices.Concat(builtJob.file, []byte(tail))
	manifest, err := program.Scan(bytes.NewReader(file))
	require.NoError(f, err)
	f.write("binary"+tail, string(file))
	return program.Binary{Manifest: manifest, Path: f.path("binary" + tail)}
}

// upload returns the bytes that it took.
func (f *fleet) upload(b program.Binary) int64 {
	c := f.client()
	defer c.Close()
	sent, err := c.Upload(f.Context(), b, func(api.Upload) {})
	require.NoError(f, err)
	return sent
}

// offer submits, as p, a binary that has been uploaded, or not.
func (f *fleet) offer(b program.Binary, platform, hub string) (change api.Change, err error) {
	c := f.client()
	defer c.Close()
	in := api.Submission{Flow: builtJob.flow, File: "job", Binaries: map[string]string{platform: b.ID()}, Hub: hub}
	err = c.Do(f.Context(), api.RouteSubmit, []string{"p"}, nil, in, &change)
	return change, err
}

func (f *fleet) ship(b program.Binary) (sent int64) {
	sent = f.upload(b)
	_, err := f.offer(b, program.Native(), "")
	require.NoError(f, err)
	return sent
}

// awaitSite waits until a task of p at a site has a state, and says something of its binary or failure.
func (f *fleet) awaitSite(site string, version int, state api.State, says string) {
	f.Helper()
	f.await(site+" to be "+string(state)+" "+says, func() bool {
		return slices.ContainsFunc(f.status("p").Tasks, func(t api.Task) bool {
			return t.Site == site && t.Version == version && t.State == state && strings.Contains(t.Fetching+t.Error, says)
		})
	})
}

func (n *node) programFile(b program.Binary) string { return n.data + "/programs/" + b.ID() }

func (n *node) awaitFile(b program.Binary) {
	n.fleet.await(n.String()+" to have its binary", func() bool { return len(n.fleet.read(n.programFile(b))) == int(b.Size()) })
}

// holdings returns the paths of the node's files and streams of binaries.
func (n *node) holdings() (paths []string) {
	_ = filepath.WalkDir(n.fleet.path(n.data), func(path string, _ fs.DirEntry, _ error) error { // Files come and go meanwhile.
		if program.IsID(strings.TrimPrefix(filepath.Base(path), "binary-")) {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

// damageStore changes a byte in each block of the stream of the only binary in a node's store.
func (n *node) damageStore() {
	i := slices.IndexFunc(n.holdings(), func(path string) bool { return strings.Contains(path, "binary-") })
	blocks, _ := filepath.Glob(filepath.Join(n.holdings()[i], "msgs", "*.blk"))
	blocks = slices.DeleteFunc(blocks, func(path string) bool { info, err := os.Stat(path); return err != nil || info.Size() < 1<<10 })
	require.NotEmpty(n.fleet, blocks)
	for _, path := range blocks {
		damage(n.fleet, path)
	}
}

func damage(tb testing.TB, path string) {
	data, err := os.ReadFile(path)
	require.NoError(tb, err)
	data[len(data)/2] ^= 1
	require.NoError(tb, os.Remove(path)) // It may be running.
	require.NoError(tb, os.WriteFile(path, data, 0o700))
}

// awaitLocalRows waits until the program has written more to a site's local sink.
func (f *fleet) awaitLocalRows(site string) {
	f.Helper()
	const sure = 24 // More than a restart can write again.
	had := len(f.lines("out/bursts-" + site + ".jsonl"))
	f.await("local rows of "+site, func() bool { return len(f.lines("out/bursts-"+site+".jsonl")) >= had+sure })
}

func TestASiteOfThreeNodesFetchesABinaryOnceOverALinkThatIsThinAndCut(t *testing.T) {
	f := start(t)
	b := f.jobBinary("")
	size := f.upload(b)
	var lyon []*node
	for _, name := range []string{"a", "b", "c"} {
		lyon = append(lyon, f.member("lyon", name, "--source", "readings", "--shared-sources", "readings"))
	}
	f.awaitWhole(lyon)
	f.submit("q", readings(long)+totals)
	each := func(do func(*wire)) {
		for _, n := range lyon {
			do(n.wires[0])
		}
	}

	t.Log("Frames and heartbeats pass a download that fills the link.")
	each(func(w *wire) { w.delay.Store(int64(200 * time.Millisecond)) })
	each(func(w *wire) { w.quota.Store(size / 2) })
	f.ship(b)
	f.awaitSite("lyon", 1, api.Starting, "% of")
	require.Contains(t, f.must("status", "p"), "lyon: fetching the program")
	f.awaitWritten("q", 2)

	t.Log("Halfway, the node that fetches loses its link and dies. Another goes on from there.")
	each(func(w *wire) { w.delay.Store(0) })
	var fetcher int
	f.await("the cut", func() bool {
		fetcher = slices.IndexFunc(lyon, func(n *node) bool { return n.wires[0].fetched.Load() > size/2 })
		return fetcher >= 0
	})
	each(func(w *wire) { w.quota.Store(0) })
	lyon[fetcher].kill()
	lyon[(fetcher+1)%3].awaitFile(b)
	lyon[fetcher].start() // Still without a link.
	for _, n := range lyon {
		n.awaitFile(b)
	}
	lyon[fetcher].setLink(up)
	f.awaitWritten("p", 1)
	var fetched int64
	each(func(w *wire) { fetched += w.fetched.Load() })
	require.Greater(t, fetched, size)
	require.Less(t, fetched, size*5/4)
}

func TestASiteKeepsMendsAndReplacesItsBinary(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds several programs")
	}
	f := start(t)
	hub, lyon := f.hubs[0], f.spoke("lyon", "--source", "readings")
	first, second, w := f.jobBinary(""), f.jobBinary("2"), lyon.wires[0]
	size := f.ship(first)
	f.awaitWritten("p", 1)

	t.Log("A damaged file is not run, and is made again without a link.")
	lyon.kill().setLink(cut)
	damage(t, f.path(lyon.programFile(first)))
	lyon.start().awaitLog("is damaged, and is being replaced")
	f.awaitLocalRows("lyon")
	require.NoError(t, program.Cache{Dir: f.path(lyon.data + "/programs")}.Verify(first.ID()))

	t.Log("The old version runs while the new one comes, through a cut and a crash.")
	lyon.setLink(up)
	before := w.fetched.Load()
	w.quota.Store(before + size/2)
	f.ship(second)
	f.await("the cut", func() bool { return w.quota.Load() == 0 })
	lyon.kill().start()
	f.awaitLocalRows("lyon")
	w.delay.Store(int64(200 * time.Millisecond))
	lyon.setLink(up)
	f.awaitSite("lyon", 1, api.Running, "version 1 runs until version 2 is here; fetching the program: ")
	w.delay.Store(0)
	f.awaitSite("lyon", 2, api.Running, "")
	require.Less(t, w.fetched.Load()-before, size*5/4)
	f.await("the old binary to go", func() bool { return !strings.Contains(strings.Join(lyon.holdings(), " "), first.ID()) })

	t.Log("The hub keeps it for a rollback, until the pipeline is deleted.")
	f.must("submit", "--rollback", "p")
	f.awaitSite("lyon", 3, api.Running, "")
	lyon.awaitFile(first)
	f.must("stop", "--delete", "p")
	f.await("all binaries to go", func() bool { return len(hub.holdings())+len(lyon.holdings()) == 0 })
}

func TestAHubsBinariesOutlastACrashARestoreAndDamage(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds several programs")
	}
	f := start(t)
	hub, b := f.hubs[0], f.jobBinary("")

	t.Log("An upload goes on where it was, and only a whole one can be submitted.")
	c := f.client()
	defer c.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var seen []int
	note := func(held api.Upload) {
		if seen = append(seen, held.Stored); held.Stored == 10 {
			interrupt()
		}
	}
	_, err := c.Upload(ctx, b, note)
	require.ErrorIs(t, err, context.Canceled)
	hub.kill().start()
	_, err = f.offer(b, program.Native(), "")
	require.ErrorContains(t, err, "lacks all or part of the binary")
	_, err = c.Upload(t.Context(), program.Binary{Manifest: b.Manifest, Path: f.zeros(b.Size())}, func(api.Upload) {})
	require.ErrorContains(t, err, "chunk 10: it does not match its hash")
	seen = nil
	_, err = c.Upload(t.Context(), b, note)
	require.NoError(t, err)
	require.Equal(t, []int{10, 11}, seen[:2])
	f.ship(b)

	t.Log("A restored hub has it for a new site.")
	f.must("backup", "hub.backup")
	require.NoError(t, os.RemoveAll(f.path(hub.kill().data)))
	hub.start()
	f.readAdminToken()
	f.must("restore", "hub.backup")
	empty := f.admin
	f.await("a token of the restored fleet", func() bool { f.readAdminToken(); return f.admin != empty })
	lyon := f.spoke("lyon", "--source", "readings")
	f.awaitSite("lyon", 1, api.Running, "")

	t.Log("A site mends its store from the hub's, and a submission mends that.")
	for _, n := range []*node{lyon, hub} {
		n.kill().damageStore()
		require.NoError(t, os.Remove(f.path(n.programFile(b))))
		n.start()
	}
	f.awaitSite("lyon", 1, api.Failing, "the hub's copy of the program is damaged; submit the program again")
	f.awaitSite("hub", 1, api.Failing, "the hub's copy of the program is damaged")
	require.Positive(t, f.ship(b))
	f.awaitSite("lyon", 1, api.Running, "")
	f.awaitSite("hub", 1, api.Running, "")
}

func (f *fleet) zeros(size int64) string {
	f.write("zeros", "")
	require.NoError(f, os.Truncate(f.path("zeros"), size))
	return f.path("zeros")
}

func TestOnlyAnAdminShipsAProgramAndANodeMayRefuseIt(t *testing.T) {
	f := start(t)
	hub, b, folder := f.hubs[0], f.jobBinary(""), f.jobFolder(job{})
	f.spoke("lyon", "--source", "readings")
	oslo := f.spoke("oslo", "--source", "readings", "--no-programs")
	east := f.add("east", "node1")
	east.token, east.args = f.token("--tier", "hub"), []string{"--listen", east.address(hubPort)}
	f.awaitOnline(east.start())

	for _, role := range []string{"read-only", "join"} {
		other := *f
		other.admin = f.token("--role", role)
		c := other.client()
		defer c.Close()
		_, uploadErr := c.Upload(t.Context(), b, func(api.Upload) {})
		_, submitErr := other.offer(b, program.Native(), "")
		for _, err := range []error{uploadErr, submitErr} {
			var refusal *api.Error
			require.ErrorAs(t, err, &refusal)
			require.Equal(t, http.StatusForbidden, refusal.Status)
		}
	}
	require.Empty(t, hub.holdings())

	t.Log("A binary for another platform is of no use.")
	f.upload(b)
	change, err := f.offer(b, "plan9/386", "east")
	require.NoError(t, err)
	require.Equal(t, []string{program.Native()}, change.Platforms)
	require.Contains(t, change.Warnings[len(change.Warnings)-2].Message, "east/node1, lyon/node1 is "+program.Native())
	f.awaitSite("lyon", 1, api.Failing, "for which the program was not built; submit the program again")

	t.Log("The command builds the right one, which a second hub gets as any site does.")
	stdout, stderr, status := f.run(f.admin, "submit", folder, "--name", "p")
	require.Zero(t, status, stderr)
	require.Contains(t, stdout, "State is kept")
	require.Contains(t, stderr, "warning: node oslo/node1 refuses Go programs")
	f.awaitSite("east", 2, api.Running, "")
	f.awaitSite("lyon", 2, api.Running, "")
	f.awaitSite("oslo", 2, api.Failing, "node node1 refuses Go programs; start it without --no-programs")
	require.Empty(t, oslo.holdings())
	require.True(t, f.describe(oslo).NoPrograms)

	stdout, stderr, status = f.run(f.admin, "submit", folder, "--name", "p")
	require.Zero(t, status, stderr)
	require.Contains(t, stdout, "Version 2 has this text already")
	require.NotContains(t, stderr, "Uploaded")
}

// The program here only recites the description of another, so it builds in a moment for any platform.
func TestSubmitBuildsForOtherPlatformsAndPlacesMistakes(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds several programs")
	}
	f := start(t)
	f.jobBinary("")
	f.write("tiny/go.mod", "module tiny\ngo 1.26\n")
	recite := func(flow string) {
		f.write("tiny/main.go", "package main\nimport \"syscall\"\nfunc main() { syscall.Write(1, []byte("+strconv.Quote(flow)+")) }\n")
	}
	f.write("tiny/main.go", "package main\nfunc main() { x }\n")
	require.Contains(t, f.fails(2, f.admin, "submit", "tiny"), "main.go:2:15: undefined: x")
	recite(`{"version":99}`)
	require.Contains(t, f.fails(2, f.admin, "submit", "tiny"), "the same release of Headwater")
	recite(strings.Replace(builtJob.flow, `"splits"`, `"splitz"`, 1))
	require.Regexp(t, `main\.go:\d+: .*splitz`, f.fails(2, f.admin, "submit", "tiny"))

	recite(builtJob.flow)
	f.must("submit", "tiny", "--dry-run")
	require.Empty(t, f.hubs[0].holdings())
	said := f.fails(0, f.admin, "submit", "tiny", "--platform", "linux/arm/v6")
	require.Contains(t, said, "Uploaded the binary for linux/arm/v6")
	require.Contains(t, said, "Uploaded the binary for "+program.Native())
	require.Contains(t, f.must("submit", "tiny"), "Version 1 has this text already")
}
