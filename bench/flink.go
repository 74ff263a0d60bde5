package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

//go:embed RunSql.java
var flinkRunner string

// flinkJobs is how many times one JVM runs the query. Only the last, with its code compiled, counts.
const flinkJobs = 4

type flink struct {
	settings  *settings
	dir       string
	classPath string
	version   string
}

func newFlink(ctx context.Context, s *settings) (*flink, error) {
	lib := filepath.Join(s.peers, "flink", "pyflink", "lib")
	f := &flink{settings: s}
	jars, _ := os.ReadDir(lib)
	for _, jar := range jars {
		if rest, ok := strings.CutPrefix(jar.Name(), "flink-dist-"); ok {
			f.version = strings.TrimSuffix(rest, ".jar")
		}
	}
	if f.version == "" {
		return nil, errNoPeer("Flink", s)
	}
	var err error
	if f.dir, err = s.freshFolder("flink"); err != nil {
		return nil, err
	}
	f.classPath = f.dir + string(os.PathListSeparator) + filepath.Join(lib, "*")
	source := filepath.Join(f.dir, "RunSql.java")
	if err := os.WriteFile(source, []byte(flinkRunner), 0o666); err != nil {
		return nil, err
	}
	if _, _, err := measure(exec.CommandContext(ctx, "javac", "-proc:none", "-cp", f.classPath, source)); err != nil {
		return nil, fmt.Errorf("running Flink takes a JDK, version 17 or later: %w", err)
	}
	return f, nil
}

func (f *flink) name() string { return "Flink " + f.version + " (warm)" }

// run returns the time of the last job, and the peak memory of the whole JVM.
func (f *flink) run(ctx context.Context, w workload, answerDir string) (sample, error) {
	w.headerless = w.format == "csv"
	input, err := w.input(f.settings.work)
	if err != nil {
		return sample{}, err
	}
	jobs := flinkJobs
	if answerDir != "" {
		jobs = 1
	}
	cores := strconv.Itoa(f.settings.cores)
	args := []string{"-XX:+UseParallelGC", "-XX:ActiveProcessorCount=" + cores, "-Djava.io.tmpdir=" + f.dir, "-cp", f.classPath}
	for name := range strings.FieldsSeq("lang net io nio text time util util.concurrent util.concurrent.atomic util.concurrent.locks") {
		args = append(args, "--add-opens=java.base/java."+name+"=ALL-UNNAMED")
	}
	args = append(args, "RunSql", strconv.Itoa(jobs), cores)
	s, out, err := measure(exec.CommandContext(ctx, "java", append(args, streamingSQL(w, input, answerDir)...)...))
	if err != nil {
		return s, err
	}
	times := strings.Fields(out)
	if len(times) != jobs {
		return s, fmt.Errorf("expected the times of %d Flink jobs, but it printed:\n%s", jobs, out)
	}
	s.seconds, err = strconv.ParseFloat(times[jobs-1], 64)
	return s, err
}
