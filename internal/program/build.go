package program

import (
	"bytes"
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/headwater/headwater/internal/diag"
)

const (
	// DescribeCommand makes a program write its encoded flow.Program, as the last line of its output.
	DescribeCommand = "fleet-describe"
	describeTime    = time.Minute
	// maxOutputBytes is how much is kept of the end of what a command writes.
	maxOutputBytes = 1 << 20
	// pipeTime is how long the processes that a command leaves behind may keep its output open.
	pipeTime = time.Second
)

// Binary is a program that has been built for one platform.
type Binary struct {
	Manifest
	Path string
}

// Failure is a mistake that the compiler or the program has explained in its own words.
type Failure struct {
	Mistake *diag.Error
	Output  string
}

func (f *Failure) Error() string { return f.Mistake.Error() }

func (f *Failure) Unwrap() error { return f.Mistake }

// IsSource reports whether a path is meant as a program's: a folder, or a Go file.
func IsSource(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() || filepath.Ext(path) == ".go"
}

// Build builds the main package at source, a folder or a Go file, into a file in dir. The same
// source and release of Go give the same binary on any machine.
func Build(ctx context.Context, source, platform, dir string) (Binary, error) {
	system, _, _ := strings.Cut(platform, "/")
	path, err := filepath.Abs(filepath.Join(dir, executable(strings.ReplaceAll(platform, "/", "-"), system)))
	if err != nil {
		return Binary{}, err
	}
	folder, target := source, "."
	if info, err := os.Stat(source); err != nil || !info.IsDir() {
		folder, target = filepath.Dir(source), "./"+filepath.Base(source)
	}
	var output tail
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w -buildid=", "-o", path, target)
	build.Dir, build.Stdout, build.Stderr, build.WaitDelay = folder, &output, &output, pipeTime
	build.Env = append(build.Environ(), buildEnv(platform)...)
	switch err := build.Run(); {
	case ctx.Err() != nil:
		return Binary{}, ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return Binary{}, diag.Errorf(diag.Pos{}, "cannot build %s: there is no `go` on the PATH", source).
			WithHint("install Go on this machine; the fleet's nodes need none")
	case build.ProcessState == nil:
		return Binary{}, fmt.Errorf("cannot build %s: %w", source, err)
	case err != nil:
		return Binary{}, &Failure{diag.Errorf(diag.Pos{}, "%s does not build for %s, without cgo", source, platform), output.String()}
	}
	if _, err := buildinfo.ReadFile(path); err != nil { // Of any other package, Go writes an archive.
		return Binary{}, diag.Errorf(diag.Pos{}, "%s is not a main package", source).WithHint("give the folder whose main function calls headwater.Main")
	}
	m, err := scanFile(path)
	if err != nil {
		return Binary{}, diag.Errorf(diag.Pos{}, "cannot ship the binary of %s: %v", source, err)
	}
	return Binary{m, path}, nil
}

// Describe runs a binary for this machine, and returns the pipeline that it declares.
func (b Binary) Describe(ctx context.Context) (string, error) {
	const hint = "its main function must declare a pipeline, and then call headwater.Main"
	limited, cancel := context.WithTimeout(ctx, describeTime)
	defer cancel()
	var stdout, stderr tail
	command := exec.CommandContext(limited, b.Path, DescribeCommand)
	command.Stdout, command.Stderr, command.WaitDelay = &stdout, &stderr, pipeTime
	err := command.Run()
	text := strings.TrimSpace(stdout.String())
	text = text[strings.LastIndexByte(text, '\n')+1:]
	var mistake *diag.Error
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case command.ProcessState == nil:
		return "", fmt.Errorf("cannot run the program: %w", err)
	case limited.Err() != nil:
		mistake = diag.Errorf(diag.Pos{}, "the program has not described its pipeline within %s", describeTime).WithHint(hint)
	case !command.ProcessState.Success():
		mistake = diag.Errorf(diag.Pos{}, "the program cannot describe its pipeline (%v)", err)
	case len(text) >= maxOutputBytes/2:
		mistake = diag.Errorf(diag.Pos{}, "the program's description of its pipeline is too long").WithHint("split it into several")
	case !strings.HasPrefix(text, `{"version":`):
		mistake = diag.Errorf(diag.Pos{}, "the program has ended without describing a pipeline").WithHint(hint)
	default:
		return text, nil
	}
	return "", &Failure{mistake, stderr.String()}
}

// tail keeps at least the last maxOutputBytes that are written to it.
type tail struct{ kept bytes.Buffer }

func (t *tail) Write(p []byte) (int, error) {
	t.kept.Next(max(t.kept.Len()-maxOutputBytes, 0))
	return t.kept.Write(p)
}

func (t *tail) String() string { return t.kept.String() }
