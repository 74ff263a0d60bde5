package child_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater"
	"github.com/headwater/headwater/internal/child"
	"github.com/headwater/headwater/internal/fleet"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/option"
	"github.com/headwater/headwater/internal/program"
	"github.com/headwater/headwater/internal/runtime"
)

// TestMain is also the program, which copies lines unless they tell it to do something else.
func TestMain(m *testing.M) {
	if len(os.Args) != 2 || !strings.HasPrefix(os.Args[1], "fleet-") {
		os.Exit(m.Run())
	}
	type line struct{ Text string }
	p := headwater.New()
	lines := headwater.From[line](p, "lines", headwater.File("in.jsonl"))
	switch os.Getenv("CHILD_TEST_MOOD") {
	case "asleep":
		time.Sleep(time.Hour)
	case "fickle":
		lines = lines.Filter(func(line) bool { return true })
	}
	headwater.Map(lines, func(l line) line { return line{obey(l.Text)} }).To("copy", headwater.File("out.jsonl"), p.LocalTask("edge"))
	headwater.Main(p)
}

func obey(text string) string {
	switch text {
	case "exit":
		fmt.Fprintln(os.Stderr, "goodbye")
		os.Exit(7)
	case "hang":
		time.Sleep(time.Hour)
	}
	return os.ExpandEnv(text)
}

var description = sync.OnceValues(func() ([]byte, error) { return exec.Command(os.Args[0], program.DescribeCommand).Output() })

// rig is an agent's part, for the task of a spoke.
type rig struct {
	*testing.T
	config child.Config

	mu      sync.Mutex
	records [][]byte
	notices []string
}

func newRig(t *testing.T, lines ...string) *rig {
	text, err := description()
	require.NoError(t, err)
	binary, err := os.Executable()
	require.NoError(t, err)
	dir := t.TempDir()
	r := &rig{T: t, config: child.Config{Binary: binary, Dir: dir, Node: "n1", Log: slog.New(slog.DiscardHandler), Stdout: io.Discard}}
	job := &r.config.Job
	job.Hub, job.Feeds = "hub", []fleet.Feed{{Site: "lyon", Tables: []string{"lines"}}}
	job.File, job.Flow = filepath.Join(dir, "job"), strings.TrimSpace(string(text))
	r.plan(nil)
	if lines != nil {
		require.NoError(t, os.WriteFile(r.path("in.jsonl"), []byte(rows(lines...)), 0o600))
	}
	return r
}

func (r *rig) plan(options option.List) {
	c := &r.config
	g, err := new(fleet.Graphs).Compile(c.Job.Text)
	require.NoError(r, err)
	c.Plan, err = c.Job.Plan(g, func(site string) (string, func(*graph.Table) option.List) {
		return site, func(*graph.Table) option.List { return options }
	})
	require.NoError(r, err)
	require.Len(r, c.Plan.Tasks, 1)
	c.Task, c.Options = c.Plan.Tasks[0], map[string]option.List{"lines": options}
}

func rows(texts ...string) (all string) {
	for _, text := range texts {
		all += fmt.Sprintf("{\"text\":%q}\n", text)
	}
	return all
}

func (r *rig) path(name string) string { return filepath.Join(r.config.Dir, name) }

func (r *rig) copied() string {
	text, _ := os.ReadFile(r.path("out.jsonl"))
	return string(text)
}

func (r *rig) await(condition func() bool) {
	r.Helper()
	require.Eventually(r, condition, time.Minute, 5*time.Millisecond)
}

func (r *rig) Append(record []byte, base bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if base {
		r.records = nil
	}
	r.records = append(r.records, slices.Clone(record))
	return nil
}

func (r *rig) prepare(life context.Context) (*child.Task, error) {
	task := child.NewTask(life, r.config, runtime.Terms{Changed: func() {}, Notice: func(text string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.notices = append(r.notices, text)
	}})
	r.Cleanup(func() { _ = task.Close() })
	_, err := task.Prepare(runtime.Stores{Log: r, Records: r.records, Rejects: r.path("rejects")})
	return task, err
}

// start returns a running task, and a function that waits for the end of its run.
func (r *rig) start(life context.Context) (task *child.Task, wait func() error) {
	task, err := r.prepare(life)
	require.NoError(r, err)
	done := make(chan error, 1)
	go func() { done <- task.Run(life) }()
	return task, func() error { return <-done }
}

func TestAChildHasTheEnvironmentWithoutSecrets(t *testing.T) {
	t.Setenv("HEADWATER_JOIN", "secret")
	t.Setenv("HEADWATER_TOKEN", "secret")
	t.Setenv("CHILD_TEST_PLAIN", "plain")
	r := newRig(t, "$HEADWATER_JOIN$HEADWATER_TOKEN$HEADWATER_CHANNEL", "$CHILD_TEST_PLAIN")
	task, wait := r.start(t.Context())
	require.NoError(t, wait())
	require.True(t, task.Finished())
	require.NoError(t, task.Close())
	require.Equal(t, rows("", "plain"), r.copied())
	require.EqualValues(t, 2, task.Status().Written)
	require.ErrorIs(t, syscall.Kill(task.Pid(), 0), syscall.ESRCH)
}

func TestAFlagsPathStartsWhereTheNodeDid(t *testing.T) {
	r := newRig(t, "in the work folder")
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("in.jsonl", []byte(rows("beside the node")), 0o600))
	r.plan(option.List{{Key: "path", Value: "in.jsonl"}})
	_, wait := r.start(t.Context())
	require.NoError(t, wait())
	require.Equal(t, rows("beside the node"), r.copied())
}

func TestAChildMustBeTheProgramThatWasSubmitted(t *testing.T) {
	r := newRig(t, "a")
	r.config.Job.Feeds = append(r.config.Job.Feeds, fleet.Feed{Site: "pune", Tables: []string{"lines"}})
	_, err := r.prepare(t.Context())
	require.ErrorContains(t, err, "makes another plan than the node")

	t.Setenv("CHILD_TEST_MOOD", "fickle")
	_, err = r.prepare(t.Context())
	require.Regexp(t, `builds another pipeline here .* from task_linux_test.go:\d+ on`, err)

	t.Setenv("CHILD_TEST_MOOD", "asleep")
	r.config = r.config.WithPatience(child.Patience{Starting: 5})
	_, err = r.prepare(t.Context())
	require.ErrorContains(t, err, "has not called headwater.Main")

	r.config.Binary = r.path("in.jsonl")
	_, err = r.prepare(t.Context())
	require.ErrorContains(t, err, "cannot start the program")
}

func TestAnExitIsExplained(t *testing.T) {
	_, wait := newRig(t, "exit").start(t.Context())
	require.EqualError(t, wait(), "the program has ended (exit status 7), after these lines:\ngoodbye")
}

func TestCodeThatHangsFailsItsTask(t *testing.T) {
	r := newRig(t, "hang")
	r.config = r.config.WithPatience(child.Patience{Stuck: time.Second})
	_, wait := r.start(t.Context())
	require.Regexp(t, `at work on one batch for 1s(?s:.*)child_test\.obey`, wait())
}

func TestAChildThatWillNotStopIsKilled(t *testing.T) {
	t.Parallel()
	r := newRig(t, "hang")
	r.config = r.config.WithPatience(child.Patience{Slow: time.Millisecond})
	life, end := context.WithCancel(t.Context())
	task, wait := r.start(life)
	r.await(func() bool { return strings.Contains(task.Status().Blocked, "still at work") })
	end()
	require.ErrorContains(t, wait(), "signal: killed")
}

func TestAFrozenChildIsKilled(t *testing.T) {
	t.Parallel()
	r := newRig(t, "hang")
	r.config = r.config.WithPatience(child.Patience{Silent: 200})
	task, wait := r.start(t.Context())
	require.NoError(t, syscall.Kill(task.Pid(), syscall.SIGSTOP))
	task.Pause(true)
	task.Status()
	require.ErrorContains(t, wait(), "has not answered for 2s")
}

func TestAPausedChildTakesNoInput(t *testing.T) {
	r := newRig(t, "a")
	task, err := r.prepare(t.Context())
	require.NoError(t, err)
	task.Pause(true)
	done := make(chan error)
	go func() { done <- task.Run(t.Context()) }()
	r.await(func() bool { return task.Status().Blocked == "the disk is full" })
	require.Empty(t, r.copied())
	task.Pause(false)
	require.NoError(t, <-done)
	require.Equal(t, rows("a"), r.copied())
}

func TestTwoChildrenDoNotWriteOneFile(t *testing.T) {
	r := newRig(t, "a")
	first, err := r.prepare(t.Context())
	require.NoError(t, err)
	_, err = r.prepare(t.Context())
	require.ErrorContains(t, err, "another pipeline on this node is writing it")
	require.NoError(t, first.Close())
	_, err = r.prepare(t.Context())
	require.NoError(t, err)
}

func TestANamedPipeOutlastsItsChildren(t *testing.T) {
	r := newRig(t)
	require.NoError(t, syscall.Mkfifo(r.path("in.jsonl"), 0o600))
	task, wait := r.start(t.Context())
	writer, err := os.OpenFile(r.path("in.jsonl"), os.O_WRONLY, 0)
	require.NoError(t, err)
	defer writer.Close()
	write := func(text string) {
		_, err := writer.WriteString(rows(text))
		require.NoError(t, err)
	}
	write("a")
	r.await(func() bool { return r.copied() == rows("a") })

	other := newRig(t)
	other.plan(option.List{{Key: "path", Value: r.path("in.jsonl")}})
	_, waitForOther := other.start(t.Context())

	require.ErrorContains(t, waitForOther(), "a pipe gives each row to only one reader")
	require.NoError(t, syscall.Kill(task.Pid(), syscall.SIGTERM))
	require.EqualError(t, wait(), "the program was stopped by a signal")
	require.NoError(t, task.Close())
	require.Empty(t, r.notices)

	write("b")
	_, wait = r.start(t.Context())
	r.await(func() bool { return r.copied() == rows("a", "b") })
	write("exit")
	require.Error(t, wait())
	require.Len(t, r.notices, 1)
	require.Contains(t, r.notices[0], "may be lost")
}
