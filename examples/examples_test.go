package examples_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func run(t *testing.T, dir, name string, args ...string) []string {
	t.Helper()
	command := exec.CommandContext(t.Context(), name, args...)
	var stderr bytes.Buffer
	command.Dir, command.Stderr = dir, &stderr
	command.Env = append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	out, err := command.Output()
	require.NoError(t, err, "%s", &stderr)
	return slices.Sorted(slices.Values(strings.Split(strings.TrimSpace(string(out)), "\n")))
}

// check runs a program on its data: on one site, on several, and under central placement.
func check(t *testing.T, dir, binary, aResult string) {
	alone := run(t, dir, binary, "run")
	split := run(t, dir, binary, "run", "--topology", "sites.yaml")
	require.Contains(t, split, aResult)
	require.Equal(t, split, run(t, dir, binary, "run", "--topology", "sites.yaml", "--placement", "central"))
	local := func(line string) bool { return strings.Contains(line, `"site"`) }
	require.Equal(t, slices.DeleteFunc(alone, local), slices.DeleteFunc(split, local))
	require.Contains(t, strings.Join(run(t, dir, binary, "plan", "--topology", "sites.yaml"), "\n"), "partials from")
}

func TestEachProgramRunsOnItsData(t *testing.T) {
	if testing.Short() {
		t.Skip("it links programs")
	}
	for name, aResult := range map[string]string{
		"anomalies":   `{"time":"2026-03-01T09:06:00Z","site":"lyon","sensor":"l1","cause":"jump"}`,
		"sqlfunction": `{"window_start":"2026-03-01T13:00:00Z","ships":2,"nearest_km":30.0}`,
		"topk": `{"start":"2026-03-01T09:00:00Z","end":"2026-03-01T09:02:00Z","slowest":[{"time":"2026-03-01T09:00:17Z","path":"/pay","millis":1900},` +
			`{"time":"2026-03-01T09:01:15Z","path":"/search","millis":1260},{"time":"2026-03-01T09:00:05Z","path":"/search","millis":840}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			binary := filepath.Join(t.TempDir(), name+".exe")
			run(t, name, "go", "build", "-ldflags=-w", "-o", binary)
			check(t, name, binary, aResult)
		})
	}
}

func TestAProgramBuildsInAnotherModule(t *testing.T) {
	if testing.Short() {
		t.Skip("it links a program")
	}
	dir := newModule(t, "wordcount")
	run(t, dir, "go", "build", "-ldflags=-w", "-o", "words.exe")
	check(t, dir, filepath.Join(dir, "words.exe"), `{"word":"river","count":3}`)
}

func TestTheManualsFirstProgram(t *testing.T) {
	if testing.Short() {
		t.Skip("it links a program")
	}
	manual, err := os.ReadFile("../docs/go.md")
	require.NoError(t, err)
	dir := newModule(t, "shops")
	const testHead = `package main; import ("testing"; "time"; "github.com/headwater/headwater/headwatertest")` + "\n"
	for name, start := range map[string]string{"main.go": "package main", "main_test.go": "func TestTakings", "sites.yaml": "sites:"} {
		text := string(regexp.MustCompile("(?s)```\\w+\r?\n(" + start + ".*?)```").FindSubmatch(manual)[1])
		if name == "main_test.go" {
			text = testHead + text
		}
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	run(t, dir, "go", "test", "-vet=off")
	run(t, dir, "go", "build", "-ldflags=-w", "-o", "takings.exe")
	check(t, dir, filepath.Join(dir, "takings.exe"), `{"hour":"2025-03-01T09:00:00Z","item":"coffee","total":6.0}`)
}

// newModule copies a folder to a module of its own, outside the checkout.
func newModule(t *testing.T, folder string) string {
	const module = "github.com/headwater/headwater"
	checkout, err := filepath.Abs("..")
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(folder)))
	// With the checkout's own requirements, all that the build needs has been downloaded.
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join(checkout, name))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	run(t, dir, "go", "mod", "edit", "-module", "example.com/job", "-require", module+"@v0.0.0", "-replace", module+"="+checkout)
	return dir
}
