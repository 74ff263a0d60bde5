package filesystem

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/option"
)

// tree returns a folder of files whose own name would be a pattern.
func tree(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "project [1]")
	for name := range strings.FieldsSeq("a1.csv a[1].csv in/b.csv in/a.csv in/deep/c.csv in/deep/d.txt in/_SUCCESS in/.hidden/e.csv empty/_x") {
		put(t, dir, name, nil)
	}
	return dir
}

func TestPathsThatMatch(t *testing.T) {
	dir := tree(t)
	absolute := filepath.ToSlash(filepath.Join(dir, "a1.csv"))
	for path, want := range map[string][]string{
		"./a1.csv":                {"a1.csv"},
		"a[1].csv":                {"a[1].csv"},
		"a[12].csv":               {"a1.csv"},
		"in":                      {"in/a.csv", "in/b.csv", "in/deep/c.csv", "in/deep/d.txt"},
		"in/*":                    {"in/a.csv", "in/b.csv", "in/deep/c.csv", "in/deep/d.txt"},
		"*/?.csv":                 {"in/a.csv", "in/b.csv"},
		"in/**/*.csv":             {"in/a.csv", "in/b.csv", "in/deep/c.csv"},
		"in/_*":                   {"in/_SUCCESS"},
		"../project [1]/in/a.csv": {"../project [1]/in/a.csv"},
		"file:///" + strings.TrimPrefix(absolute, "/"): {absolute},
	} {
		var names []string
		for _, r := range openAll(t, tableIn(dir, "path", path, "format", "json")) {
			names = append(names, r.Name())
		}
		require.Equal(t, want, names, path)
	}
}

func TestNamesDoNotDependOnTheWorkingDirectory(t *testing.T) {
	t.Chdir(filepath.Join(tree(t), "in"))
	table := tableIn("..", "path", "in/a.csv")
	require.Equal(t, "in/a.csv", openOne(t, table).Name())
	require.Equal(t, []string{filepath.Join("..", "in", "a.csv")}, sourceOf(t, table).(connector.Files).Paths())
}

func TestPathsThatMatchNothing(t *testing.T) {
	dir := tree(t)
	for path, want := range map[string][2]string{
		"in/aa.csv":     {`"in/aa.csv" does not exist`, `did you mean "a.csv"?`},
		"in/depe/c.csv": {`"in/depe/c.csv" does not exist`, `did you mean "deep"?`},
		"in/*.parquet":  {`no file matches "in/*.parquet"`, "are _SUCCESS, a.csv, b.csv, deep"},
		"empty":         {`folder "empty" has no files to read`, "are skipped"},
		"in/[a":         {`"in/[a" is neither a file nor a valid pattern`, "close each ["},
	} {
		_, err := sourceOf(t, tableIn(dir, "path", path, "format", "csv")).Open()
		problem, ok := errors.AsType[*diag.Error](err)
		require.True(t, ok, "%s: %v", path, err)
		require.NotNil(t, problem.Pos.Source)
		require.Equal(t, want[0], problem.Msg)
		require.Contains(t, problem.Hint, want[1])
	}
}

func TestOptions(t *testing.T) {
	for options, want := range map[string]string{
		"path a.CSV.gz":             "",
		"path a.ndjson":             "",
		"path a.json.zst":           "",
		"path ${site}.csv":          "",
		"path ${FILE}":              "",
		"path file://${HOME}/a.csv": "",
		"path a format ${FORMAT} csv.field-delimiter ;": "",
		"format csv":                         "option 'path' is missing",
		"pth a.csv":                          "unknown option 'pth'",
		"path a.txt":                         "option 'format' is missing",
		"path -":                             "option 'format' is missing",
		"path a format jsn":                  `option 'format' cannot be "jsn"`,
		"path s3://bucket/a.csv":             "handles only local files",
		"path file://a.csv":                  "names a host",
		"path a.jsonl csv.field-delimiter ;": "unknown option 'csv.field-delimiter'",
	} {
		for _, construct := range []func(connector.Table){
			func(table connector.Table) { Connector().NewSource(table, testColumns()) },
			func(table connector.Table) { Connector().NewSink(table, testSchema()) },
		} {
			table := tableIn("")
			table.Options = option.NewReader(optionList("", strings.Fields(options)...), diag.Pos{}, nil)
			if construct(table); want == "" {
				require.NoError(t, table.Options.Err(), options)
			} else {
				require.ErrorContains(t, table.Options.Err(), want, options)
			}
		}
	}
}
