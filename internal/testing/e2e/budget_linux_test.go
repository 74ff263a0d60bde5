package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/api"
)

func TestASiteKeepsToItsBudgetThroughACrash(t *testing.T) {
	if left := time.Until(time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)); left < 3*time.Minute {
		time.Sleep(left)
	}
	f := start(t)
	const limit = 4e6
	settings := []string{"--source", "readings", "--daily-budget", "4MB", "--rate-cap", "50Mbit"}
	lyon := f.spoke("lyon", settings...)
	budget := func() api.Budget {
		sites := get[api.Sites](f, api.RouteSites, nil).Sites
		return *sites[slices.IndexFunc(sites, func(s api.Site) bool { return s.Name == "lyon" })].Budget
	}
	text := readings(long) + localTotals + totals
	f.submit("p", text)
	f.awaitWritten("p", 1)

	t.Log("A low priority stops at its part, and leaves the rest.")
	flood := `CREATE TABLE readings (a BIGINT, b BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = 'unlimited', 'number-of-rows' = '300000');
		CREATE TABLE o (a BIGINT, b BIGINT) WITH ('connector' = 'blackhole'); INSERT INTO o SELECT * FROM readings;`
	withheld := func(text string) func() bool {
		return func() bool {
			return slices.ContainsFunc(f.status("flood").Tasks, func(t api.Task) bool { return strings.Contains(t.Withheld, text) })
		}
	}
	f.submit("flood", "SET 'pipeline.priority' = 'low';"+flood)
	f.await("the flood to be held", withheld("daily budget of 4 MB"))

	t.Log("With the priority of the other, it spends all.")
	require.Equal(t, api.StateKept, f.submit("flood", flood).Effect)
	require.Contains(t, f.awaitAlarm(lyon, api.OverBudget), "is spent down to its reserve until 00:00 UTC")
	require.Contains(t, f.must("status", "flood"), "its frames wait, as the daily budget of 4 MB is spent")
	require.Regexp(t, `lyon +50 Mbit/s +4 MB`, f.must("sites"))
	spent := budget().Spent
	require.Less(t, spent, int64(limit))
	f.awaitLocal(1)

	lyon.kill().start()
	f.await("a new report", func() bool { return budget().Spent != spent })
	require.InDelta(t, spent+50e3, budget().Spent, 50e3)
	f.awaitWait("lyon", api.Rationed)

	t.Log("Nothing is lost.")
	lyon.stop().args[slices.Index(lyon.args, "4MB")] = "unlimited"
	lyon.start()
	require.EqualValues(t, 300000, f.awaitState("flood", api.Finished).Written)
}
