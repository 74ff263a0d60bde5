package oracle

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// generator holds a case while it is made.
type generator struct {
	*rand.Rand
	*Case
	start   instant  // About when the input begins.
	sources []stream // For each table.
	named   []stream // For each view, to be read again.
	names   int
}

// Generate returns the case that a seed stands for.
func Generate(seed uint64) *Case {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), Case: &Case{}}
	// One start is just before the epoch, so that times of both signs are rounded to windows.
	g.start = pick[instant](g, 1_700_000_000_000, 1_700_000_000_000, -10_000)
	g.hubs = shuffled(g, "core", "rear")[:1+g.IntN(2)]
	g.spokes = []string{"arles", "bern", "cork", "delft"}[:1+g.IntN(4)]
	for range pick(g, 1, 2, 2) {
		g.addTable()
	}
	for range pick(g, 1, 1, 2, 3) {
		g.addSink()
	}
	g.removeOpenRecords()
	return g.Case
}

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func pick[T any](g *generator, options ...T) T { return options[g.IntN(len(options))] }

func shuffled[T any](g *generator, items ...T) []T {
	g.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

func (g *generator) name(prefix string) string {
	g.names++
	return fmt.Sprint(prefix, g.names)
}

// value returns one of few values, so that keys repeat and comparisons meet their bounds.
// Doubles are small, as a sum agrees with another to 1e-9 only if no large terms cancel.
func (g *generator) value(k kind) value {
	switch {
	case k == boolean:
		return g.chance(50)
	case k == bigint && g.chance(4):
		return pick[int64](g, math.MaxInt64, math.MinInt64+1, 1<<62, 1<<53+1, -1<<40)
	case k == integer && g.chance(3):
		return pick[int64](g, math.MaxInt32, math.MinInt32+1, 1<<20)
	case k == integer, k == bigint:
		return g.Int64N(12) - 3
	case k == text:
		return pick(g, "", "", "a", "a", "ab", "12", "12", "-7", "né", `a,"b'`, "bern")
	case k == timestamp:
		return g.start + instant(500*g.IntN(40))
	default:
		return float64(g.IntN(60)-20) / 10
	}
}

func (g *generator) addTable() {
	t := &table{name: g.name("t"), format: pick(g, "json", "csv"), delay: pick[int64](g, 0, 0, 500, 1000, 2000, 5000)}
	columns := []expr{
		{sql: "k", kind: text}, {sql: "i", kind: integer}, {sql: "d", kind: double}, {sql: "b", kind: boolean},
		{sql: "n", kind: bigint, mayFail: g.chance(25)}, // If so, some records have a word here.
	}
	ts := expr{sql: "ts", kind: timestamp}
	clock := ts
	if g.chance(25) {
		clock = expr{sql: "ms", kind: bigint}
		t.computed = append(t.computed, item{fromEpochMillis(clock), "ts"})
	}
	// No query reads the column unread, so what it holds does no harm, even where it is shipped.
	t.stored = slices.Concat(columns, []expr{clock, {sql: "unread", kind: bigint}})
	for range pick(g, 0, 0, 1, 2) {
		c := item{g.expr(columns, g.exactKind(), 2), g.name("c")}
		if c.readsSite() {
			continue // It is open whether a table's column names the reader or the local view's site.
		}
		t.computed, columns = append(t.computed, c), append(columns, c.named(c.name))
	}
	g.tables, g.sources = append(g.tables, t), append(g.sources, stream{relation: t, columns: append(columns, ts)})

	var sites []string
	for _, site := range g.Sites() {
		if g.chance(70) && (slices.Contains(g.spokes, site) || g.chance(40)) {
			sites = append(sites, site)
		}
	}
	if len(sites) == 0 || g.chance(5) {
		sites = []string{""}
	}
	for _, site := range sites {
		for i := range pick(g, 1, 1, 2, 3) {
			name := fmt.Sprintf("%s-%s-%d.%s%s", t.name, site, i, t.format, pick(g, "", "", "", ".gz"))
			f := file{table: t, name: name, site: site}
			for _, c := range shuffled(g, slices.Clone(t.stored)...) {
				f.header = append(f.header, c.sql)
			}
			f.records = g.records(t)
			g.files = append(g.files, f)
		}
	}
}

// records returns the content of a file. Its times are mostly on the half second, as are the bounds
// of windows and the watermarks, so that they often meet exactly.
func (g *generator) records(t *table) []record {
	records := make([]record, pick(g, 0, 1, 10, 20, 20, 30, 40))
	now := g.start + instant(500*g.IntN(10))
	var times []instant
	for i := range records {
		now += pick[instant](g, 0, 0, 500, 500, 500, 1000, 1000, 2500)
		if g.chance(2) {
			now += 30_000
		}
		at := now + pick[instant](g, 0, 0, 0, 0, 0, 0, -1, 1)
		switch {
		case g.chance(15):
			at -= instant(500 * g.IntN(16))
		case i >= 2 && g.chance(20): // Two rows of one pane, with one between that may close it.
			at = times[i-2]
		}
		records[i], times = g.record(t, at), append(times, at)
	}
	return records
}

func (g *generator) record(t *table, at instant) record {
	r := record{fields: map[string]value{}}
	if g.chance(1) {
		at = future
	}
	for _, c := range t.stored {
		var v value
		switch clock := c.sql == "ts" || c.sql == "ms"; {
		case c.sql == "unread":
			v = pick[value](g, int64(1), nil, "two\nlines")
		case (clock || c.mayFail) && g.chance(2):
			v, r.bad = "soon", true
		case clock && g.chance(1), !clock && g.chance(12):
		case c.sql == "ts":
			v = at
		case c.sql == "ms":
			v = int64(at)
		default:
			v = g.value(c.kind)
		}
		r.fields[c.sql] = v
	}
	if g.chance(1) {
		r.bad, r.torn = true, true
	}
	return r
}

func (g *generator) addSink() {
	first := g.query(anyShape, pick(g, 1, 2, 2, 3, 3, 4))
	s := &sink{name: g.name("s"), columns: first.columns, local: g.chance(35), format: pick(g, "json", "json", "csv")}
	s.suffix = pick(g, "."+s.format, "."+s.format, "."+s.format+".gz", "")
	g.inserts = append(g.inserts, insert{s, first.relation})
	if g.chance(15) {
		second := g.selectLike(first, 2)
		s.columns = widest(first.columns, second.columns)
		g.inserts = append(g.inserts, insert{s, second.relation})
	}
}
