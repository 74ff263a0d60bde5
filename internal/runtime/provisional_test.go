package runtime

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/progress"
)

func tumbling(table string, size int) string {
	return fmt.Sprintf("TUMBLE(%s, ts, INTERVAL '%d' SECOND)", table, size)
}

func hopping(table string, slide, size int) string {
	return fmt.Sprintf("HOP(%s, ts, INTERVAL '%d' SECOND, INTERVAL '%d' SECOND)", table, slide, size)
}

// windowedSum selects the end of each window, some values and the missing sites.
func windowedSum(values, from, rest string) string {
	return "SELECT window_end, " + values + ", MISSING_SITES() AS missing FROM " + from + " GROUP BY window_start, window_end" + rest
}

func innerView(scope, from string) string {
	return "CREATE " + scope + " VIEW u AS SELECT window_start, window_end, window_time AS ts, k, SUM(v) AS v FROM " + from +
		" GROUP BY window_start, window_end, window_time, k HAVING SUM(v) % 5 <> 0;"
}

type waitCase struct {
	queries string
	// exact says that a site gives a window nothing before it passes it.
	exact bool
	// grain is the size of inner windows that do not divide the last. A site passes with those.
	grain int64
}

func waitCases() map[string]waitCase {
	const rawRows = "(SELECT ts, v FROM u UNION ALL SELECT ts, v FROM t)"
	return map[string]waitCase{
		"tumble":         {queries: windowedSum("k, SUM(v), COUNT(DISTINCT v), AVG(v)", tumbling("t", 4), ", k"), exact: true},
		"having":         {queries: windowedSum("SUM(v)", tumbling("t", 4), ", k HAVING SUM(v) % 3 = 1"), exact: true},
		"failing":        {queries: windowedSum("100 / (SUM(v) % 3)", tumbling("t", 2), ", k"), exact: true},
		"hop":            {queries: windowedSum("k, SUM(v), COUNT(DISTINCT v)", hopping("t", 2, 6), ", k")},
		"uneven hop":     {queries: windowedSum("SUM(v)", hopping("t", 3, 5), "")},
		"long hop":       {queries: windowedSum("k, SUM(v)", hopping("t", 1, 17), ", k")},
		"hop of repeats": {queries: windowedSum("SUM(v + SECOND(window_end))", hopping("t", 2, 6), ", k")},
		"union": {exact: true, queries: "SELECT * FROM (" + windowedSum("SUM(v) AS s", tumbling("t", 4), "") + " UNION ALL " +
			windowedSum("MAX(v)", tumbling("t", 2), ", k") + ") WHERE s > 2"},
		"one view twice": {exact: true, queries: "CREATE VIEW w AS " + windowedSum("MAX(v) AS s", tumbling("t", 4), ", k;") +
			"SELECT * FROM w UNION ALL SELECT * FROM w WHERE s > 4; SELECT * FROM w"},
		"nested":            {queries: innerView("", tumbling("t", 2)) + windowedSum("MAX(v), COUNT(*)", tumbling("u", 6), "")},
		"nested, unfit":     {queries: innerView("", tumbling("t", 3)) + windowedSum("SUM(v)", hopping("u", 2, 4), ""), grain: 3},
		"regrouped":         {queries: innerView("", hopping("t", 2, 6)) + windowedSum("MAX(v), COUNT(*)", "u", "")},
		"nested and raw":    {queries: innerView("", hopping("t", 2, 4)) + windowedSum("SUM(v)", tumbling(rawRows, 4), "")},
		"over a local view": {queries: innerView("LOCAL", tumbling("t", 2)) + windowedSum("SUM(v)", tumbling("u", 4), "")},
		"inner and last": {queries: innerView("", tumbling("t", 2)) + "SELECT window_end, v, MISSING_SITES() FROM u;" +
			windowedSum("SUM(v)", tumbling("u", 4), "")},
	}
}

func TestProvisionalRowsAreThoseOfThePresentSitesAndEndRight(t *testing.T) {
	for name, c := range waitCases() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			rapid.Check(t, func(t *rapid.T) { c.check(t, dir) })
		})
	}
}

// rapidIn gives the runs of a property one folder.
type rapidIn struct {
	*rapid.T
	dir string
}

func (r rapidIn) TempDir() string { return r.dir }

func (c waitCase) check(t *rapid.T, dir string) {
	sites := []string{"a", "b", "c"}
	r, marks := newWaitRig(rapidIn{t, dir}, setWait+c.queries, sites...), map[string]int64{"a": 0, "b": 0, "c": 0}
	for range rapid.IntRange(1, 25).Draw(t, "steps") {
		switch rapid.IntRange(0, 9).Draw(t, "step") {
		case 0:
			r.commit()
		case 1:
			r.startHub(setWait+c.queries, sites...)
		case 2, 3:
			r.sleep(time.Duration(rapid.IntRange(1, 12_000).Draw(t, "ms")) * time.Millisecond)
		default:
			site := rapid.SampledFrom(sites).Draw(t, "site")
			for range rapid.IntRange(1, 5).Draw(t, "rows") {
				r.read(site, marks[site], rapid.Int64Range(0, 2).Draw(t, "k"), rapid.Int64Range(1, 9).Draw(t, "v"))
				marks[site] += rapid.Int64Range(0, 5).Draw(t, "gap")
			}
			r.pass(site, marks[site])
		}
	}
	r.sleep(2 * rigWait)
	for i, want := range r.ifAllEnded(c.queries) {
		for row := range r.views[i].rows {
			missing := c.missing(row, marks)
			require.True(t, strings.HasSuffix(row, " "+missing), "%q lacks %q", row, missing)
		}
		if c.exact {
			require.Equal(t, c.overdue(want, marks), r.views[i].rows)
		}
	}

	// A restart works every shown window out again, with all that has come.
	r.startHub(setWait+c.queries, sites...)
	r.sleep(2 * rigWait)
	for i, want := range r.ifAllEnded(c.queries) {
		require.Equal(t, c.overdue(want, marks), r.views[i].rows)
	}

	for _, site := range rapid.Permutation(sites).Draw(t, "ends") {
		r.pass(site, progress.End)
		r.sleep(time.Duration(rapid.IntRange(0, 15).Draw(t, "s")) * time.Second)
	}
	for i, want := range r.ifAllEnded(c.queries) {
		require.Equal(t, want.rows, r.views[i].rows)
	}
	require.Zero(t, r.hub.budget.Used())
}

// missing names the sites that have not passed the window of a row.
func (c waitCase) missing(row string, marks map[string]int64) string {
	end, _ := strconv.ParseInt(strings.Fields(row)[0], 10, 64)
	var names []string
	for _, site := range []string{"a", "b", "c"} {
		if marks[site] < end-end%max(c.grain, 1) {
			names = append(names, site)
		}
	}
	return strings.Join(names, ",")
}

// overdue returns the rows of the windows that any site has passed, with those that have not.
func (c waitCase) overdue(all *rigView, marks map[string]int64) map[string]int {
	rows := map[string]int{}
	for row, count := range all.rows {
		if missing := c.missing(row, marks); missing != "a,b,c" {
			rows[row+missing] = count
		}
	}
	return rows
}

var sumByKey = windowedSum("k, SUM(v)", tumbling("t", 10), ", k")

func TestAWindowWaitsFromWhenTheFirstSitePassesIt(t *testing.T) {
	r := newWaitRig(t, setWait+sumByKey, "c", "b", "a")
	r.read("a", 1, 7, 1)
	r.read("b", 2, 7, 2)
	r.read("c", 3, 7, 4)
	r.sleep(time.Hour)
	r.pass("a", 10)
	r.sleep(rigWait - time.Millisecond)
	require.Empty(t, r.changes())
	r.sleep(rigWait / 10)
	require.Equal(t, []string{"+10 7 1 b,c"}, r.changes())
	require.Zero(t, r.due, "nothing is left to wake for")

	r.pass("c", 10)
	require.Equal(t, []string{"-10 7 1 b,c", "+10 7 5 b"}, r.changes())
	r.pass("b", 10)
	require.Equal(t, []string{"-10 7 5 b", "+10 7 7 "}, r.changes())
}

func TestAFinishedSiteHurriesNoLaterWindow(t *testing.T) {
	r := newWaitRig(t, setWait+sumByKey, "a", "b", "c")
	r.read("a", 1, 7, 1)
	r.pass("a", progress.End)
	r.sleep(2 * rigWait)
	require.Equal(t, []string{"+10 7 1 b,c"}, r.changes())
	r.pass("b", 10)
	r.pass("c", 10)
	r.changes()

	r.read("b", 11, 7, 1)
	r.pass("b", 20)
	r.sleep(rigWait / 2)
	r.pass("c", 20)
	require.Equal(t, []string{"+20 7 1 "}, r.changes())
}

func TestARowThatStaysTheSameIsNotCorrected(t *testing.T) {
	queries := setWait + "SELECT k, MAX(v) FROM " + tumbling("t", 10) + " GROUP BY window_start, window_end, k"
	r := newWaitRig(t, queries, "a", "b")
	r.read("a", 1, 1, 5)
	r.read("a", 1, 2, 5)
	r.pass("a", 10)
	r.sleep(2 * rigWait)
	require.Equal(t, []string{"+1 5", "+2 5"}, r.changes())
	r.startHub(queries, "a", "b")
	r.read("b", 1, 1, 4)
	r.read("b", 1, 2, 6)
	r.pass("b", 10)
	require.Equal(t, []string{"-2 5", "+2 6"}, r.changes())
}

func TestCatchingUpCorrectsAWindowOnceForEachSite(t *testing.T) {
	const seconds, size = 2000, 20
	r := newWaitRig(t, setWait+windowedSum("SUM(v)", hopping("t", 1, size), ""), "a", "b", "c")
	for _, site := range []string{"a", "b", "c"} {
		for at := range int64(seconds) {
			r.read(site, at, 0, 1)
			r.pass(site, at+1)
			r.sleep(300 * time.Millisecond)
		}
		r.sleep(2 * rigWait)
		want := 2 * seconds
		if site == "a" {
			want = seconds
		}
		require.Equal(t, want, len(r.changes()), site)
	}
}

func TestProvisionalRowsSurviveOtherSitesAndExpressions(t *testing.T) {
	r := newWaitRig(t, setWait+sumByKey, "a", "b", "c")
	r.read("a", 1, 7, 1)
	r.read("a", 1, 8, 2)
	r.pass("a", 10)
	r.sleep(2 * rigWait)
	require.Equal(t, []string{"+10 7 1 b,c", "+10 8 2 b,c"}, r.changes())

	changed := "SET 'global.max-wait' = '1 h';" + windowedSum("k, SUM(v) * 100", tumbling("t", 10), ", k HAVING k > 7")
	r.join(changed, "d")
	r.startHub(changed, "a", "b", "d")
	require.Equal(t, []string{"-10 7 1 b,c", "-10 8 2 b,c", "+10 8 200 b,d"}, r.changes())
	r.startHub(changed, "a")
	require.Equal(t, []string{"-10 8 200 b,d", "+10 8 200 "}, r.changes())
}

func TestRetiringTheLastSiteMakesItsWindowsFinal(t *testing.T) {
	r := newWaitRig(t, setWait+sumByKey, "a", "b")
	r.read("a", 1, 7, 1)
	r.pass("a", 10)
	r.sleep(2 * rigWait)
	r.startHub(setWait + sumByKey)
	require.Equal(t, []string{"+10 7 1 b", "-10 7 1 b", "+10 7 1 "}, r.changes())
}

func TestNoMoreWindowsAreShownThanTheBudgetHolds(t *testing.T) {
	const windows, long = 40, "REPEAT('x', 20000)"
	r := newWaitRig(t, setWait+"SET 'state.max-memory' = '1 mb';"+windowedSum("SUM(v), "+long, tumbling("t", 1), ""), "a", "b")
	for at := range int64(windows) {
		r.read("a", at, 0, 1)
	}
	r.pass("a", windows)
	r.sleep(2 * rigWait)
	require.Equal(t, 14, len(r.views[0].rows), "just over a quarter of the budget")
	r.pass("b", windows/2)
	require.Equal(t, windows/2+14, len(r.views[0].rows))
}

func TestAlignmentLetsPresentSitesOnWithinTheBudget(t *testing.T) {
	for settings, held := range map[string]bool{"": true, setWait: false, setWait + "SET 'state.max-memory' = '200 kb';": true} {
		r := newWaitRig(t, settings+sumByKey, "a", "b")
		r.hub.host.Tuning.AlignBytes = 1
		for at := int64(0); r.hub.budget.Used() <= 100<<10; at += 10 {
			r.read("a", at, 0, 1)
			r.pass("a", at+10)
		}
		r.hub.nextInput()
		require.Equal(t, held, r.hub.holdsBack(r.hub.receivers[0]), settings)
	}
}

func TestSitesThatAnotherVersionCountsAreMissing(t *testing.T) {
	for name, c := range map[string]struct {
		queries string
		want    []string
	}{
		"tumble": {windowedSum("SUM(v)", tumbling("t", 10), ""), []string{"+10 1 b", "+20 1 ", "+30 1 ", "+40 1 c"}},
		"hop":    {windowedSum("SUM(v)", hopping("t", 10, 20), ""), []string{"+10 1 b", "+20 2 b", "+30 2 ", "+40 2 c", "+50 1 c"}},
		"over a hop": {
			innerView("", hopping("t", 10, 20)) + windowedSum("SUM(v)", tumbling("u", 10), ""),
			[]string{"+10 1 b", "+20 2 b", "+30 2 ", "+40 2 c", "+50 1 c"},
		},
	} {
		for _, settings := range []string{"", setWait} {
			r := newWaitRig(t, settings+c.queries, "a", "b", "c")
			r.spokes["b"].scans[0].from, r.spokes["c"].scans[0].until = 10*progress.Second, 30*progress.Second
			for at := int64(5); at < 40; at += 10 {
				r.read("a", at, 0, 1)
			}
			for _, site := range []string{"c", "b", "a"} {
				r.pass(site, progress.End)
			}
			require.Equal(t, c.want, r.changes(), name)
		}
	}
}
