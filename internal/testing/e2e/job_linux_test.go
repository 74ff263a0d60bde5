package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/api"
)

// job is a variant of the Go program in testdata/job, which reads the rows of readings, and whose
// bare results parse as totals. Each variant costs a link, so tests share the zero one where they can.
type job struct {
	seconds int // How long its source lasts. The default is long.
	hurried bool
	window  int    // Of its totals, in seconds. The default is 1.
	edition string // Shows in its totals. The default is "first".
}

// jobFolder returns the program's folder, and makes the fleet's commands build it as a variant.
func (f *fleet) jobFolder(j job) string {
	folder, err := filepath.Abs("testdata/job")
	require.NoError(f, err)
	rate := fmt.Sprint(pace)
	if j.hurried {
		rate = "unlimited"
	}
	f.write("job/settings.go", fmt.Sprintf("package main\n\nconst rows, rate, window, edition = \"%d\", %q, %d, %q\n",
		cmp.Or(j.seconds, long)*pace, rate, cmp.Or(j.window, 1), cmp.Or(j.edition, "first")))
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {filepath.Join(folder, "settings.go"): f.path("job/settings.go")}})
	require.NoError(f, err)
	f.write("job/overlay.json", string(overlay))
	f.env = []string{"GOFLAGS=" + os.Getenv("GOFLAGS") + " -buildvcs=false -overlay=" + f.path("job/overlay.json")}
	return folder
}

// submitJob submits the program as the pipeline p.
func (f *fleet) submitJob(j job) (change api.Change) {
	f.Helper()
	require.NoError(f, json.Unmarshal([]byte(f.must("submit", f.jobFolder(j), "--name", "p", "--json")), &change))
	return change
}

// jobAnswer is answer for the program.
func (f *fleet) jobAnswer(j job, sites ...string) []string {
	f.Helper()
	j.hurried = true
	folder := f.jobFolder(j)
	f.writeSites(sites)
	build := exec.CommandContext(f.Context(), "go", "build", "-trimpath", "-ldflags=-s -w", "-o", f.path("answer/job"), ".")
	build.Dir, build.Env = folder, slices.Concat(environment(), f.env, []string{"CGO_ENABLED=0"})
	said, err := build.CombinedOutput()
	require.NoError(f, err, "%s", said)

	var stderr strings.Builder
	run := exec.CommandContext(f.Context(), f.path("answer/job"), "run", "--topology", "sites.yaml", "--placement", "central")
	run.Dir, run.Env, run.Stderr = f.path("answer"), environment(), &stderr
	rows, err := run.Output()
	require.NoError(f, err, "%s", &stderr)
	return slices.Sorted(strings.Lines(string(rows)))
}

// children returns the ids of the processes that the node has started, and that have not ended.
func (n *node) children() (ids []int) {
	entries, err := os.ReadDir("/proc")
	require.NoError(n.fleet, err)
	for _, entry := range entries {
		if id, err := strconv.Atoi(entry.Name()); err == nil && parentOf(id) == n.command.Process.Pid {
			ids = append(ids, id)
		}
	}
	return ids
}

func (n *node) signalChildren(s syscall.Signal) (ids []int) {
	ids = n.children()
	for _, id := range ids {
		_ = syscall.Kill(id, s) // It may just have ended.
	}
	return ids
}

// parentOf returns 0 for a process that has ended.
func parentOf(id int) (parent int) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", id))
	var state string
	if _, err := fmt.Sscan(string(stat[strings.LastIndexByte(string(stat), ')')+1:]), &state, &parent); err != nil || state == "Z" {
		return 0
	}
	return parent
}
