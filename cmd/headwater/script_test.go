package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/rogpeppe/go-internal/testscript"
)

var rewrite = flag.Bool("rewrite", false, "rewrite the files that cmp checks in testdata/script; read the diff")

// TestScript runs one user story from each file in testdata/script.
func TestScript(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", "script"),
		UpdateScripts:       *rewrite,
		RequireExplicitExec: true,
		RequireUniqueNames:  true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status": scriptCommand("N PROGRAM [ARG...]", 2, cmdStatus),
			"rows":   scriptCommand("WANT GLOB", 2, cmdRows),
			"json":   scriptCommand("FILE PATH is|keys|above|below VALUE", 4, cmdJSON),
			"edit":   scriptCommand("FROM TO OLD NEW", 4, cmdEdit),
			"append": scriptCommand("FILE [COUNT TEXT]...", 3, cmdAppend),
			"pack":   scriptCommand("FROM TO.gz|TO.zst", 2, cmdPack),
			"await":  scriptCommand("PATTERN FILE", 2, cmdAwait),
		},
	})
}

func scriptCommand(usage string, leastArgs int, run func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < leastArgs {
			ts.Fatalf("this command cannot be negated, and takes %s", usage)
		}
		run(ts, args)
	}
}

// cmdStatus is exec, but demands one exit status.
func cmdStatus(ts *testscript.TestScript, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// cmdRows compares a file's lines, in any order, with those of stdout or of all that a glob matches.
func cmdRows(ts *testscript.TestScript, args []string) {
	names := args[1:]
	if strings.Contains(args[1], "*") {
		var err error
		names, err = filepath.Glob(ts.MkAbs(args[1]))
		ts.Check(err)
	}
	var got []string
	for _, name := range names {
		got = slices.AppendSeq(got, strings.Lines(ts.ReadFile(name)))
	}
	slices.Sort(got)
	if want := slices.Sorted(strings.Lines(ts.ReadFile(args[0]))); !slices.Equal(got, want) {
		ts.Fatalf("got these rows:\n%swant:\n%s", strings.Join(got, ""), strings.Join(want, ""))
	}
}

// cmdJSON checks the value at a path such as .links.0.bytes. A * stands for each element of a list.
// "is" takes compact JSON with sorted keys, and "keys" an object's sorted keys, joined by commas.
func cmdJSON(ts *testscript.TestScript, args []string) {
	var value any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile(args[0])), &value))
	value = lookUp(ts, value, strings.FieldsFunc(args[1], func(r rune) bool { return r == '.' }))
	text, err := json.Marshal(value)
	ts.Check(err)
	var holds bool
	switch test, want := args[2], args[3]; test {
	case "is":
		holds = string(text) == want
	case "keys":
		object, _ := value.(map[string]any)
		holds = strings.Join(slices.Sorted(maps.Keys(object)), ",") == want
	case "above", "below":
		bound, err := strconv.ParseFloat(want, 64)
		ts.Check(err)
		number, isNumber := value.(float64)
		holds = isNumber && number != bound && (number > bound) == (test == "above")
	}
	if !holds {
		ts.Fatalf("%s is %s", args[1], text)
	}
}

func lookUp(ts *testscript.TestScript, value any, path []string) any {
	if len(path) == 0 {
		return value
	}
	switch v := value.(type) {
	case map[string]any:
		if field, ok := v[path[0]]; ok {
			return lookUp(ts, field, path[1:])
		}
	case []any:
		if path[0] == "*" {
			each := []any{}
			for _, element := range v {
				each = append(each, lookUp(ts, element, path[1:]))
			}
			return each
		}
		if i, err := strconv.Atoi(path[0]); err == nil && i < len(v) {
			return lookUp(ts, v[i], path[1:])
		}
	}
	ts.Fatalf("there is no %q in %v", path[0], value)
	return nil
}

// cmdEdit copies a file, with the first OLD in it replaced.
func cmdEdit(ts *testscript.TestScript, args []string) {
	before, after, found := strings.Cut(ts.ReadFile(args[0]), args[2])
	if !found {
		ts.Fatalf("%s does not hold %q", args[0], args[2])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(before+args[3]+after), 0o666))
}

// cmdAppend adds COUNT copies of each TEXT to a file. Go's escapes apply, and %d counts from 1.
func cmdAppend(ts *testscript.TestScript, args []string) {
	var text bytes.Buffer
	for pair := range slices.Chunk(args[1:], 2) {
		count, err := strconv.Atoi(pair[0])
		ts.Check(err)
		piece, err := strconv.Unquote(`"` + strings.ReplaceAll(pair[1], `"`, `\"`) + `"`)
		ts.Check(err)
		before, after, counts := strings.Cut(piece, "%d")
		if !counts {
			text.WriteString(strings.Repeat(piece, count))
			continue
		}
		for i := range count {
			fmt.Fprintf(&text, "%s%d%s", before, i+1, after)
		}
	}
	file, err := os.OpenFile(ts.MkAbs(args[0]), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	ts.Check(err)
	_, err = text.WriteTo(file)
	ts.Check(errors.Join(err, file.Close()))
}

// cmdPack compresses a file.
func cmdPack(ts *testscript.TestScript, args []string) {
	var packed bytes.Buffer
	var w io.WriteCloser = gzip.NewWriter(&packed)
	var err error
	if filepath.Ext(args[1]) == ".zst" {
		w, err = zstd.NewWriter(&packed)
		ts.Check(err)
	}
	_, err = io.WriteString(w, ts.ReadFile(args[0]))
	ts.Check(errors.Join(err, w.Close()))
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), packed.Bytes(), 0o666))
}

// cmdAwait waits until a background command has written a match to a file.
func cmdAwait(ts *testscript.TestScript, args []string) {
	pattern, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	if !eventually(func() bool {
		data, err := os.ReadFile(ts.MkAbs(args[1]))
		return err == nil && pattern.Match(data)
	}) {
		ts.Fatalf("%s never came to match %s", args[1], args[0])
	}
}
