package runtime

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/plan"
)

// CheckFiles refuses open tasks, all on one machine, of which two would write one file, one would
// overwrite another's input, or two would share standard input.
func CheckFiles(tasks []*Task) error {
	readers, writers := map[string]*plan.Step{}, map[string]*plan.Step{}
	for _, t := range tasks {
		for _, s := range t.scans {
			for _, path := range paths(s.source) {
				if other := readers[path]; other != nil && path == "-" {
					return diag.Errorf(pathPos(s.step), "%s and %s would both read standard input", user(other), user(s.step)).
						WithHint("only one can; give the other a file")
				}
				readers[resolve(path)] = s.step
			}
		}
	}
	for _, t := range tasks {
		for _, s := range t.sinks {
			for _, path := range paths(s.Sink) {
				if info, err := os.Stat(path); path == "-" || strings.HasPrefix(path, "/dev/") || err == nil && !info.Mode().IsRegular() {
					continue
				}
				if other := readers[resolve(path)]; other != nil {
					return diag.Errorf(pathPos(s.step), "%s would overwrite %s, which %s reads", user(s.step), path, user(other)).
						WithHint("write to a path that no source matches")
				}
				if other := writers[resolve(path)]; other != nil {
					return diag.Errorf(pathPos(s.step), "%s and %s would both write %s", user(other), user(s.step), path).
						WithHint("give each its own path; for a local sink, put ${site} in it")
				}
				writers[resolve(path)] = s.step
			}
		}
	}
	return nil
}

func paths(of any) []string {
	if files, ok := of.(connector.Files); ok {
		return files.Paths()
	}
	return nil
}

// resolve gives the names of one file the same spelling, as far as it can.
func resolve(path string) string {
	abs, err := filepath.Abs(path)
	if path == "-" || err != nil {
		return path
	}
	if target, err := filepath.EvalSymlinks(abs); err == nil {
		return target
	}
	if dir, err := filepath.EvalSymlinks(filepath.Dir(abs)); err == nil {
		return filepath.Join(dir, filepath.Base(abs))
	}
	return abs
}

func pathPos(step *plan.Step) diag.Pos {
	if o, ok := step.Options.Find("path"); ok {
		return o.ValuePos
	}
	return step.Node.Pos
}

// user names a scan or sink for a message.
func user(step *plan.Step) string {
	name := ""
	switch op := step.Node.Op.(type) {
	case *graph.Scan:
		name = op.Table.Name
	case *graph.Sink:
		name = plan.SinkName(op)
	}
	return "table " + name + " at site " + step.Task.Site.Name
}
