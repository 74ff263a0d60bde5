package program

import (
	"debug/buildinfo"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/diag"
)

// module returns a folder that holds main.go.
func module(t *testing.T, code string) string {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module job\ngo 1.26\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(code), 0o600))
	return dir
}

func build(t *testing.T, source, platform string) Binary {
	b, err := Build(t.Context(), source, platform, t.TempDir())
	require.NoError(t, err)
	return b
}

func TestABuildIsForItsPlatformAndDependsOnlyOnTheSource(t *testing.T) {
	const code, platform = "package main\nfunc main() { println(1) }\n", "linux/arm/v6"
	first := build(t, module(t, code), platform)
	info, err := buildinfo.ReadFile(first.Path)
	require.NoError(t, err)
	require.Subset(t, info.Settings, []debug.BuildSetting{
		{Key: "GOOS", Value: "linux"}, {Key: "GOARCH", Value: "arm"}, {Key: "GOARM", Value: "6"}, {Key: "CGO_ENABLED", Value: "0"},
	})
	t.Setenv("GOARM", "7")
	t.Setenv("CGO_ENABLED", "1")
	require.Equal(t, first.ID(), build(t, module(t, code), platform).ID())
	require.NotEqual(t, first.ID(), build(t, module(t, "package main\nfunc main() { println(2) }\n"), platform).ID())
}

func TestWhatCannotBeBuiltIsAMistake(t *testing.T) {
	failing := func(code, platform string) error {
		_, err := Build(t.Context(), module(t, code), platform, t.TempDir())
		require.ErrorAs(t, err, new(*diag.Error))
		return err
	}
	failure, _ := errors.AsType[*Failure](failing("package main\nfunc main() { x }\n", Native()))
	require.Contains(t, failure.Output, "main.go:2:15: undefined: x")
	require.ErrorContains(t, failing("package main\nfunc main() {}\n", "linux/z80"), "does not build for linux/z80")
	require.ErrorContains(t, failing("package job\n", Native()), "not a main package")
	t.Setenv("PATH", t.TempDir())
	require.ErrorContains(t, failing("package main\n", Native()), "no `go` on the PATH")
}

func TestAProgramDescribesItselfOnItsLastLine(t *testing.T) {
	b := build(t, filepath.Join(module(t, `package main
import "os"
func main() {
	for range 3000 {
		os.Stdout.Write(append(make([]byte, 1000), '\n'))
	}
	switch os.Getenv("JOB_MOOD") {
	case "wrong":
		println("main.go:7: no such column")
		os.Exit(2)
	case "good":
		os.Stdout.WriteString("{\"version\":1} " + os.Args[1] + "\n")
	}
}`), "main.go"), Native())
	_, err := b.Describe(t.Context())
	require.ErrorContains(t, err, "without describing a pipeline")

	t.Setenv("JOB_MOOD", "wrong")
	_, err = b.Describe(t.Context())
	require.ErrorContains(t, err, "exit status 2")
	failure, _ := errors.AsType[*Failure](err)
	require.Equal(t, "main.go:7: no such column\n", failure.Output)

	t.Setenv("JOB_MOOD", "good")
	text, err := b.Describe(t.Context())
	require.NoError(t, err)
	require.Equal(t, `{"version":1} fleet-describe`, text)
}

func TestPlatformsHaveOneName(t *testing.T) {
	for text, want := range map[string]string{
		"linux/arm": "linux/arm/v7", "linux/arm/v6": "linux/arm/v6", "windows/amd64": "windows/amd64", Native(): Native(),
		"": "", "linux": "", "linux/amd64/v3": "", "../arm": "", "linux/arm64\n": "",
	} {
		got, err := ParsePlatform(text)
		require.Equal(t, want, got)
		require.Equal(t, want == "", err != nil, text)
	}
}
