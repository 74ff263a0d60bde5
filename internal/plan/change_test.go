package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/sql"
	"github.com/headwater/headwater/internal/testing/oracle"
	"github.com/headwater/headwater/internal/topology"
)

func compile(t *testing.T, text string) *graph.Graph {
	g, err := sql.Compile(&diag.Source{Name: "p.sql", Text: text})
	require.NoError(t, err)
	return g
}

func TestWhichChangesKeepState(t *testing.T) {
	const (
		sums = "SELECT k, SUM(v) AS s FROM TUMBLE(events, ts, INTERVAL '1' MINUTE) GROUP BY window_start, window_end, k;"
		text = tables + sums + "INSERT INTO here SELECT k, v FROM temps;"
	)
	for _, c := range []struct{ old, new, why string }{
		{"SELECT k, SUM", "SET 'state.max-memory' = '2 gb'; /* More room. */ SELECT k, SUM", ""},
		{"GROUP BY", "WHERE v > 3 GROUP BY", ""},
		{"FROM temps UNION", "FROM temps WHERE note = 'x' UNION", ""},
		{"SUM(v) AS", "SUM(v) * 2 AS", ""},
		{"window_end, k;", "window_end, k HAVING SUM(v) > 9;", ""},
		{"k, v FROM temps;", "UPPER(k), v FROM temps WHERE v > 0;", ""},
		{"ts AS ts); CREATE TABLE cars", "ts AS ts - INTERVAL '5' SECOND); CREATE TABLE cars", ""},
		{"'1' MINUTE", "'2' MINUTE", "the windows, keys or aggregates"},
		{"SUM(v)", "MAX(v)", "the windows, keys or aggregates"},
		{"SUM(v)", "SUM(v + 1)", "the windows, keys or aggregates"},
		{"TUMBLE(events", "TUMBLE(temps", "the sources"},
		{"AS s", "AS total", "the sinks"},
		{"WITH ('scope' = 'local')", "", "the sinks"},
		{"SELECT k, SUM", "SET 'table.local-time-zone' = 'Asia/Tokyo'; SELECT k, SUM", "the time zone"},
		{"SELECT k, SUM", "SET 'global.max-wait' = '30 s'; SELECT k, SUM", "max-wait"},
	} {
		require.Contains(t, text, c.old)
		prev, next := compile(t, text), compile(t, strings.Replace(text, c.old, c.new, 1))
		for _, pair := range [][2]*graph.Graph{{prev, next}, {next, prev}} {
			keeps, why := plan.KeepsState(pair[0], pair[1])
			require.Equal(t, c.why == "", keeps, "%s: %s", c.new, why)
			require.Contains(t, why, c.why, c.new)
		}
	}
	keeps, why := plan.KeepsState(compile(t, tables+"SELECT v FROM cars"), compile(t, tables+"SELECT v + 1 AS v FROM cars"))
	require.False(t, keeps)
	require.Contains(t, why, "what the sites send")
}

func TestBoundary(t *testing.T) {
	query := func(seconds int) *graph.Graph {
		if seconds == 0 {
			return compile(t, tables+"SELECT v FROM cars")
		}
		return compile(t, fmt.Sprintf("%sSELECT COUNT(*) FROM TUMBLE(cars, ts, INTERVAL '%d' SECOND) GROUP BY window_start, window_end", tables, seconds))
	}
	for _, c := range []struct{ latest, prev, next, want int }{
		{1, 10, 15, 30},
		{30, 10, 15, 60},
		{-1, 10, 15, 0},
		{1, 0, 15, 15},
		{1, 997, 991, 997}, // They next agree after eleven days.
	} {
		got := plan.Boundary(int64(c.latest)*progress.Second, query(c.prev), query(c.next))
		require.Equal(t, int64(c.want)*progress.Second, got, "%+v", c)
	}
	require.EqualValues(t, 8, plan.Boundary(7, query(0), query(0)))
	require.Equal(t, progress.Start, plan.Boundary(progress.Start, query(10), query(10)))
}

// sections lists all that a site's checkpoints and frames depend on, but for its senders.
func sections(p *plan.Plan, site string) (all []string) {
	for _, task := range p.Tasks {
		if task.Site.Name != site {
			continue
		}
		for _, step := range task.Steps {
			if step.Name != "" {
				all = append(all, fmt.Sprint(task.Key, " ", step.Name))
			}
		}
		for _, c := range task.Out {
			all = append(all, fmt.Sprint(task.Key, " to ", c.To.Key, " ", p.ChannelFingerprint(c)))
		}
	}
	return all
}

func TestNoSiteOfAFleetDependsOnTheOthers(t *testing.T) {
	for seed := range uint64(60) {
		c := oracle.Generate(seed)
		g := compile(t, c.SQL())
		everyone, err := topology.Parse(&diag.Source{Name: "t.yaml", Text: c.Topology()})
		require.NoError(t, err)
		var named []string
		for _, table := range g.Tables {
			named = append(named, table.Name)
		}
		hub := everyone.Sites[len(everyone.Sites)-1]
		whole, err := plan.Fleet(g, everyone, hub.Name, named)
		require.NoError(t, err)
		require.NotEmpty(t, whole.Explain().String())
		for _, site := range everyone.Sites {
			known := &topology.Topology{Sites: []topology.Site{site}}
			if site.Name != hub.Name {
				known.Sites = append(known.Sites, topology.Site{Name: hub.Name, Tier: topology.Hub})
			}
			alone, err := plan.Fleet(g, known, hub.Name, named)
			require.NoError(t, err)
			own := sections(alone, site.Name)
			require.ElementsMatch(t, sections(whole, site.Name), own, "seed %d, site %s", seed, site.Name)
			for i, name := range own {
				require.NotContains(t, own[:i], name, "seed %d", seed)
			}
		}
	}
}
