package oracle

import (
	"go/build"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestImportsOnlyTheStandardLibrary(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	require.NoError(t, err)
	require.NotEmpty(t, pkg.Imports)
	for _, path := range pkg.Imports {
		assert.NotContains(t, path, ".")
	}
}

func TestASeedAlwaysGivesTheSameCase(t *testing.T) {
	for seed := range uint64(20) {
		a, b := Generate(seed), Generate(seed)
		require.Equal(t, a.SQL(), b.SQL())
		require.Equal(t, a.Topology(), b.Topology())
		require.Equal(t, a.Inputs(), b.Inputs())
		require.NotEqual(t, a.SQL(), Generate(seed+1).SQL())
	}
}

// worked is small enough to work out by hand: the mean of 6/n over windows of 3 s, every 2 s, in a
// local view of two tables. Arles has both, and Bern and Cork have one each.
func worked() *Case {
	ts, n, end := expr{sql: "ts", kind: timestamp}, expr{sql: "n", kind: bigint}, windowColumns()[1]
	c := &Case{hubs: []string{"core"}, spokes: []string{"arles", "bern", "cork"}}
	both := &union{}
	for _, name := range []string{"a", "b"} {
		c.tables = append(c.tables, &table{name: name, format: "csv", stored: []expr{ts, n}, delay: 1000})
		both.branches = append(both.branches, &selection{from: c.tables[len(c.tables)-1], items: []item{{ts, "ts"}, {n, "n"}}})
	}
	add := func(t *table, site string, rows ...[2]int64) {
		f := file{table: t, name: t.name + "-" + site, site: site, header: []string{"ts", "n"}}
		for _, r := range rows {
			f.records = append(f.records, record{fields: map[string]value{"ts": instant(r[0]), "n": r[1]}})
		}
		c.files = append(c.files, f)
	}
	// The first row moves the watermark to 2 s. The second is late, as its pane of 1 s ends there,
	// though its window does not. The third is just in time, and the fourth divides by zero.
	add(c.tables[0], "arles", [2]int64{3000, 1}, [2]int64{1999, 1}, [2]int64{2000, 2}, [2]int64{3000, 0})
	add(c.tables[1], "arles", [2]int64{1000, 6})
	add(c.tables[0], "bern", [2]int64{1000, 2})
	add(c.tables[1], "cork", [2]int64{1000, 3})

	mean := call{name: "AVG", argument: arithmetic("/", literal(integer, int64(6)), n)}
	query := &grouping{keys: windowColumns(), calls: []call{mean}, selection: selection{
		from:  &windowFunction{windows: windows{size: 3000, slide: 2000}, from: &subquery{both}},
		items: []item{{site(), "site"}, {end, "until"}, {mean.column(), "mean"}},
	}}
	c.views = []*view{{name: "v", query: query, local: true}}
	s, read := &sink{name: "s", format: "csv", suffix: ".csv"}, &selection{from: c.views[0]}
	for _, i := range query.items {
		s.columns, read.items = append(s.columns, i.named(i.name)), append(read.items, item{i.named(i.name), i.name})
	}
	c.inserts = []insert{{s, read}}
	return c
}

func checkRows(a *Answer, rows ...string) error {
	return a.CheckSinks(fstest.MapFS{"out/s.csv": {Data: []byte("site,until,mean\n" + strings.Join(rows, "\n"))}})
}

func TestWorkedExample(t *testing.T) {
	a := worked().Answer()
	assert.Equal(t, 7, a.Read)
	assert.Equal(t, []string{"a-arles:3"}, a.Late)
	assert.Equal(t, []string{"a-arles:5"}, a.Rejected)
	assert.Equal(t, 1, a.HubCopies)
	assert.NoError(t, checkRows(a, "arles,1970-01-01T00:00:03Z,2", "arles,1970-01-01T00:00:05Z,4.5", "core,1970-01-01T00:00:03Z,2.5"))
	assert.NoError(t, checkRows(worked().AnswerAlone(), "local,1970-01-01T00:00:03Z,2.25", "local,1970-01-01T00:00:05Z,4.5"))
}

func TestCheckSinksNoticesEachDifference(t *testing.T) {
	const first, second = "local,1970-01-01T00:00:03Z,2.25", "local,1970-01-01T00:00:05Z,"
	a := worked().AnswerAlone()
	assert.NoError(t, checkRows(a, second+"4.500000001", first))
	assert.ErrorContains(t, checkRows(a, first), "is missing")
	assert.ErrorContains(t, checkRows(a, first, first, second+"4.5"), "is extra")
	for _, wrong := range []string{"4.50000001", "NULL", "NaN"} {
		assert.ErrorContains(t, checkRows(a, first, second+wrong), "2 differences")
	}
	assert.ErrorContains(t, a.CheckSinks(fstest.MapFS{}), "is missing")
}
