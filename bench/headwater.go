package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
)

// headwater is the command, or a program built on the Go API.
type headwater struct {
	settings *settings
	binary   string
	version  string
}

// newHeadwater builds the checkout's program as a user would, unless --binary names one.
func newHeadwater(ctx context.Context, s *settings) (*headwater, error) {
	if s.binary != "" {
		return &headwater{settings: s, binary: s.binary, version: "Headwater"}, nil
	}
	return build(ctx, s, "cmd/headwater")
}

// build compiles one of the checkout's main packages into the work folder.
func build(ctx context.Context, s *settings, folder string) (*headwater, error) {
	root, err := moduleRoot(ctx)
	if err != nil {
		return nil, err
	}
	h := &headwater{settings: s, binary: filepath.Join(s.work, filepath.Base(folder)), version: "Headwater"}
	if runtime.GOOS == "windows" {
		h.binary += ".exe"
	}
	progress("building %s", folder)
	if _, _, err := measure(exec.CommandContext(ctx, "go", "build", "-C", root, "-o", h.binary, "./"+folder)); err != nil {
		return nil, err
	}
	if commit, err := exec.CommandContext(ctx, "git", "-C", root, "describe", "--always", "--dirty").Output(); err == nil {
		h.version += " " + strings.TrimSpace(string(commit))
	}
	return h, nil
}

func (h *headwater) name() string { return h.version }

func (h *headwater) run(ctx context.Context, w workload, answerDir string) (sample, error) {
	input, err := w.input(h.settings.work)
	if err != nil {
		return sample{}, err
	}
	dir, err := h.project(map[string]string{"pipeline.sql": strings.Join(streamingSQL(w, input, answerDir), ";\n") + ";\n"})
	if err != nil {
		return sample{}, err
	}
	s, _, err := h.runIn(ctx, dir)
	return s, err
}

// project returns a folder that holds only the given files.
func (h *headwater) project(files map[string]string) (string, error) {
	dir, err := h.settings.freshFolder("headwater")
	if err != nil {
		return "", err
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666); err != nil {
			return "", err
		}
	}
	return dir, nil
}

// runIn measures a project's pipeline.sql, and returns what it printed.
func (h *headwater) runIn(ctx context.Context, dir string, flags ...string) (sample, string, error) {
	return h.execute(ctx, dir, append([]string{"run", "pipeline.sql"}, flags...)...)
}

func (h *headwater) execute(ctx context.Context, dir string, args ...string) (sample, string, error) {
	cmd := exec.CommandContext(ctx, h.binary, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOMAXPROCS="+strconv.Itoa(h.settings.cores))
	return measure(cmd)
}

// readReport reads what `run --report report.json` wrote in dir.
func readReport(dir string, into any) error {
	text, err := os.ReadFile(filepath.Join(dir, "report.json"))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("cannot read the run's report: %w", err)
	}
	return nil
}

// storage is where a run keeps its state.
type storage struct {
	name  string
	flags []string
}

func storages() []storage {
	return []storage{{"in memory", nil}, {"--data-dir", []string{"--data-dir", "data"}}}
}
