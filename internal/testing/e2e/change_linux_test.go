package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/api"
)

// wider is totals in other windows, which cannot keep state.
var wider = strings.Replace(totals, "'1' SECOND", "'3' SECOND", 1)

func (f *fleet) awaitSwitched() {
	f.Helper()
	f.await("every site to switch", func() bool { return len(f.status("p").Draining) == 0 })
}

func TestAChangeSwitchesAtABoundaryAndRollsBack(t *testing.T) {
	f := start(t)
	f.spoke("lyon", "--source", "readings")
	f.spoke("pune", "--source", "readings")
	text := readings(long) + localTotals + totals
	f.submit("p", text)
	f.awaitWritten("p", 2)

	require.Equal(t, api.Unchanged, f.submit("p", text).Effect)
	dry := f.submit("p", readings(long)+localTotals+wider, "--dry-run")
	require.Equal(t, api.StateFresh, dry.Effect)
	require.Contains(t, dry.Notes[0], "State is not kept")
	require.Equal(t, 1, f.status("p").Version)

	change := f.submit("p", readings(long)+localTotals+wider)
	require.Zero(t, change.SwitchAt.Second()%3)
	f.awaitSwitched()
	f.awaitWritten("p", 1)
	f.must("submit", "--rollback", "p")
	f.awaitSwitched()
	require.Equal(t, 3, f.status("p").Version)
	f.finish("p", text)

	rows := f.parse(f.results("p"))
	require.Equal(t, whole(2, long), sum(rows), "each row counts in one version")
	require.True(t, slices.ContainsFunc(rows, func(row total) bool { return row.N > 5*pace }), "version 2 has written")
	require.Equal(t, whole(2, long), sum(f.parse(f.lines("out/here-*"))))
	require.Len(t, f.lines("out/here-*"), 2*(long+1), "no window is cut in two")
}

func TestASiteThatHearsOfAChangeLateSwitchesOnItsOwn(t *testing.T) {
	f := start(t)
	f.spoke("lyon", "--source", "readings")
	pune := f.spoke("pune", "--source", "readings")
	f.submit("p", readings(long)+localTotals+totals)
	f.awaitWritten("p", 2)
	pune.setLink(cut)
	text := readings(long) + localTotals + wider
	at := f.submit("p", text).SwitchAt
	f.await("pune to pass the boundary", func() bool { return len(f.lines("out/here-pune*")) > at.Second()+4 })
	require.Equal(t, []int{1}, f.status("p").Draining)
	pune.kill().start().setLink(up)
	f.awaitSwitched()
	f.finish("p", text)

	rows := f.parse(f.results("p"))
	require.Equal(t, whole(2, long), sum(rows))
	for _, site := range []string{"lyon", "pune"} {
		require.True(t, slices.ContainsFunc(rows, func(row total) bool { return row.Missing == site }), "a row without %s", site)
	}
	require.Empty(t, rows[len(rows)-1].Missing)
}

func TestAFinishedPipelineCanBeChanged(t *testing.T) {
	f := start(t)
	f.spoke("lyon", "--source", "readings")
	f.submit("p", hurried(readings(5))+totals)
	f.awaitState("p", api.Finished)
	f.submit("p", hurried(readings(5))+wider)
	f.awaitSwitched()
	f.awaitState("p", api.Finished)
	require.Equal(t, whole(1, 5), sum(f.parse(f.results("p"))))
}

func TestVersionsThatNeverStartLoseNoPosition(t *testing.T) {
	f := start(t)
	f.spoke("lyon", "--source", "readings")
	f.submit("p", readings(long)+totals)
	f.awaitWritten("p", 2)
	f.write("out", "") // The sink's folder cannot be made.
	f.submit("p", readings(long)+localTotals+wider)
	f.awaitSwitched()
	text := readings(long) + localTotals + totals
	f.submit("p", text)
	f.awaitSwitched()
	require.NoError(t, os.Remove(f.path("out")))
	f.finish("p", text)
	require.Equal(t, whole(1, long), sum(f.parse(f.results("p"))))
}

func TestATableIsReadOnAfterAVersionThatLeftItOut(t *testing.T) {
	f := start(t)
	f.spoke("lyon", "--source", "readings", "--source", "other")
	text := readings(long) + totals
	f.submit("p", text)
	f.awaitWritten("p", 2)
	f.submit("p", strings.ReplaceAll(readings(long)+localTotals, "readings", "other"))
	f.awaitSwitched()
	f.must("submit", "--rollback", "p")
	f.awaitSwitched()
	f.finish("p", text)
	require.Equal(t, whole(1, long), sum(f.parse(f.results("p"))))
}

func TestNowGetsPastASinkThatHasBroken(t *testing.T) {
	f := start(t)
	lyon := f.spoke("lyon", "--source", "readings")
	f.submit("p", readings(long)+localTotals+totals)
	f.awaitWritten("p", 2)
	lyon.stop()
	require.NoError(t, os.RemoveAll(f.path("out")))
	f.write("out", "")
	lyon.start()
	f.awaitState("p", api.Failing)
	text := readings(long) + totals
	f.submit("p", text, "--now")
	f.awaitSwitched()
	require.Contains(t, f.awaitAlarm(lyon, api.Loss), "table here")
	f.finish("p", text)
	require.Equal(t, whole(1, long), sum(f.parse(f.results("p"))))
}

func TestASiteFarAheadPutsOffNoOthersSwitch(t *testing.T) {
	f := start(t)
	f.spoke("lyon", "--source", "readings")
	f.spoke("ahead", "--source", "readings.fields.ts.start=2025-09-01 00:00:00")
	f.submit("p", readings(long)+totals)
	f.awaitWritten("p", 2)
	text := readings(long) + wider
	require.Equal(t, time.January, f.submit("p", text).SwitchAt.Month())
	f.submit("p", text, "--now")
	f.awaitSwitched()
	require.Zero(t, f.finish("p", text).Late)
	require.Equal(t, whole(2, long), sum(f.parse(f.results("p"))))
}
