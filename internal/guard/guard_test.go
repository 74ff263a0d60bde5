package guard

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/option"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/sql"
	"github.com/headwater/headwater/internal/topology"
)

func compile(t *testing.T, dir, text string) *graph.Graph {
	g, err := sql.Compile(&diag.Source{Name: filepath.Join(dir, "p.sql"), Text: text})
	require.NoError(t, err)
	return g
}

func requireVerdict(t *testing.T, want string, err error, about string) {
	t.Helper()
	if want == "" {
		require.NoError(t, err, about)
	} else {
		require.ErrorContains(t, err, want, about)
	}
}

func TestAPipelineCannotSayWhereASourceIs(t *testing.T) {
	own := option.List{{Key: "path", Value: "in.csv"}}
	columns := append(option.List{{Key: "residency.site-columns", Value: "a"}}, own...)
	for _, test := range []struct {
		with string
		own  option.List
		want string
	}{
		{`'path' = '${HOME}/other.csv', 'format' = 'csv', 'csv.null-literal' = '${site}', 'source.monitor-interval' = '1 s'`, own, ""},
		{`'path' = 'in.csv'`, nil, "reads only its own sources"},
		{`'path' = 'headwater-data/rejects'`, option.List{}, "option 'path' of source \"t\" must come from its own settings"},
		{`'format' = 'raw'`, own, ""},
		{`'format' = 'CSV'`, columns, ""},
		{`'format' = 'csv'`, append(option.List{{Key: "connector", Value: "mqtt"}}, columns...), "option 'format'"},
		{`'format' = 'raw'`, columns, "option 'format'"},
		{`'csv.header' = 'false'`, columns, "option 'csv.header'"},
		{`'csv.quote-character' = '?'`, columns, "option 'csv.quote-character'"},
		{`'topic' = '#'`, own, "option 'topic'"},
		{`'url' = 'nats://example.com'`, own, "option 'url'"},
		{`'properties.bootstrap.servers' = 'example.com:9092'`, own, "option 'properties.bootstrap.servers'"},
		{`'fields.a.values' = '${file:in.csv}'`, own, "may hold no variable"},
		{`'partition.default-name' = '$${site}${PASSWORD}'`, own, "may hold no variable"},
	} {
		g := compile(t, ".", `CREATE TABLE t (a STRING) WITH ('connector' = 'filesystem', `+test.with+`); SELECT a FROM t;`)
		requireVerdict(t, test.want, CheckSource("lyon", g.Tables[0], test.own), test.with)
	}
}

func TestASinkWritesOnlyWhereTheNodeAllows(t *testing.T) {
	dir := t.TempDir()
	allowed := []string{filepath.Join(dir, "out"), "mqtt://broker/alarms", "kafka://a:1+b:2/alarms", "postgres://${PG}/alarms"}
	const file, mqtt = `'connector' = 'filesystem', 'path' = `, `'connector' = 'mqtt', 'url' = 'mqtt://broker', 'topic' = `
	for with, want := range map[string]string{
		`'connector' = 'print'`:             "",
		file + `'out/${site}.csv'`:          "",
		file + `'out'`:                      "",
		file + `'-'`:                        "",
		file + `'outer/a.csv'`:              "to write to outer/a.csv",
		file + `'out/../in/a.csv'`:          "to write to out/../in/a.csv",
		file + `'FILE:///../out/a.csv'`:     "to write to /../out/a.csv",
		file + `'out/${UP}/a.csv'`:          "may hold no variable",
		`'connector' = '${C}', 'url' = 'x'`: "to write to ${c}://x",
		mqtt + `'alarms'`:                   "",
		mqtt + `'readings'`:                 "to write to mqtt://broker/readings",
		`'connector' = 'kafka', 'properties.bootstrap.servers' = 'a:1,b:2', 'topic' = 'alarms'`: "",
		`'connector' = 'postgres', 'url' = '${PG}', 'table-name' = 'alarms'`:                    "",
		`'connector' = 'http', 'url' = 'https://example.com/'`:                                  "to write to https://example.com/",
	} {
		g := compile(t, dir, `CREATE TABLE t (a STRING) WITH ('connector' = 'datagen'); CREATE TABLE o (a STRING) WITH (`+with+`); INSERT INTO o SELECT a FROM t;`)
		requireVerdict(t, want, checkSinkOf(t, g, allowed), with)
	}
	g := compile(t, dir, `CREATE TABLE t (a STRING) WITH ('connector' = 'datagen');
		CREATE TABLE o (a STRING, b STRING METADATA FROM 'topic') WITH (`+mqtt+`'alarms'); INSERT INTO o SELECT a, a FROM t;`)
	require.ErrorContains(t, checkSinkOf(t, g, allowed), "cannot choose their own topic")
}

func checkSinkOf(t *testing.T, g *graph.Graph, allowed []string) error {
	p, err := plan.New(g, topology.Single(), plan.Auto)
	require.NoError(t, err)
	task := p.Tasks[len(p.Tasks)-1]
	return CheckSink(task.Site, task.Steps[len(task.Steps)-1], allowed)
}

func TestASourceThatCouldReadAFolderIsFound(t *testing.T) {
	dir := t.TempDir()
	for path, want := range map[string]bool{
		"a.csv": false, "*.csv": false, "in/**/*.csv": false, "output": false, "-": false,
		".": true, "*": true, "out": true, "o?t/a.csv": true, "**/*.jsonl": true, "in/../out/deep/a.csv": true, "..": true,
	} {
		options := option.List{{Key: "path", Value: path, ValuePos: diag.Pos{Source: &diag.Source{Name: filepath.Join(dir, "node.yaml")}}}}
		require.Equal(t, want, Reads(options, option.Unexpanded, filepath.Join(dir, "out")), path)
	}
}

func TestTheRulesOfASitesNodesAddUp(t *testing.T) {
	g := compile(t, ".", `CREATE TABLE t (a STRING) WITH ('connector' = 'datagen'); SELECT a FROM t;`)
	sources := []api.Source{
		{Table: "t"},
		{Table: "T", Residency: map[string]string{"residency": "site", "residency.site-columns": "a"}},
		{Table: "t", Residency: map[string]string{"residency": "region", "residency.site-columns": "b", "residency.trusted-code": "f"}},
		{Table: "u", Residency: map[string]string{"residency.region-columns": "c"}},
	}
	require.Equal(t, map[string]string{"residency": "site", "residency.site-columns": "a,b", "residency.trusted-sinks": "t"}, Announce(Rules(g, g.Tables[0], sources)))
	require.Nil(t, Rules(g, g.Tables[0], sources[:1]))
}

func TestOnlyNamesCountsAndKnownOpeningsPassASieve(t *testing.T) {
	const note = "[withheld for residency; see the node's log at lyon]"
	type answer struct {
		Name    string            `json:"name"`
		Read    int64             `json:"read"`
		Blocked string            `json:"blocked"`
		Novel   []string          `json:"novel"`
		Bytes   []byte            `json:"bytes"`
		Slowest map[string]string `json:"slowest"`
	}
	s := Sieve{Site: "lyon", Splits: true}
	require.Equal(t,
		answer{"read t", 1<<62 + 1, "the sink o is not taking rows " + note, []string{note}, nil, map[string]string{"name": "in/who=*/a.csv"}},
		Sift(s, answer{"read t", 1<<62 + 1, "the sink o is not taking rows: Alice", []string{"Alice"}, []byte("Alice"), map[string]string{"name": "in/who=Alice/a.csv"}}))
	require.Equal(t, "[withheld]", Sieve{}.Split("alice.csv"))
	require.Equal(t, "connected to hub", s.Line(api.LogLine{Message: "connected to hub"}).Message)
	require.Equal(t, note, s.Line(api.LogLine{Pipeline: "p", Message: "connected to Alice"}).Message, "a program may print that")
	require.Equal(t, note, s.Alarm(api.Alarm{Kind: api.Loss, Message: "Alice is lost"}).Message)
}

func TestASieveStillSaysWhyATaskFailsOrWaits(t *testing.T) {
	const note = " [withheld for residency; see the node's log at lyon]"
	s := Sieve{Site: "lyon"}
	for text, want := range map[string]string{
		`/w/p.sql:1:14: in/Alice.csv:1: the header has no column "a"; it has "Alice"`: "/w/p.sql:1:14 … the header has no column …" + note,
		`the sink o is not taking rows: open out/who=Alice/a: permission denied`:      "the sink o is not taking rows … permission denied …" + note,
		`it waits for the reference table beds: Alice`:                                "it waits for the reference table beds" + note,
		`site nice has lost its checkpoint or gone back to an older one; 12:00:07`:    "site nice has lost its checkpoint or gone back to an older one" + note,
		`fetching the program: 40% of 31 MB`:                                          "fetching the program: 40% of 31 MB",
	} {
		require.Equal(t, want, s.Text(text))
	}
	require.Equal(t, "the daily budget has room again", s.Line(api.LogLine{Message: "the daily budget has room again"}).Message)
}

func FuzzReject(f *testing.F) {
	f.Add(`column "n" has `)
	f.Add(`cannot cast `)
	f.Fuzz(func(t *testing.T, reason string) {
		const secret = `"" "Alice"`
		if strings.Contains(reason, "Alice") {
			return
		}
		for _, kind := range []string{"rejected", "late", "replayed", secret} {
			line, err := json.Marshal(map[string]any{"kind": kind, "reason": reason + secret, "row": secret, "context": []byte(secret), "file": secret, "line": 7})
			require.NoError(t, err)
			left := string(Sieve{}.Reject(line))
			require.NotContains(t, left, "Alice")
			require.NotContains(t, left, "context")
			require.Contains(t, left, `"line":7`)
		}
	})
}
