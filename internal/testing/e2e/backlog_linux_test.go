package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/api"
)

func TestABacklogOutlastsAKill(t *testing.T) {
	f := start(t)
	lyon := f.spoke("lyon", "--source", "readings")
	text := readings(long/10) + localTotals + `
		CREATE TABLE sums (device STRING, n BIGINT, ids BIGINT, PRIMARY KEY (device) NOT ENFORCED) WITH ('connector' = 'filesystem', 'path' = 'out/sums.jsonl');
		INSERT INTO sums SELECT device, COUNT(*), SUM(id) FROM readings GROUP BY device;` + totals
	f.submit("p", text)
	f.awaitWritten("p", 1)
	lyon.setLink(cut)
	lyon.awaitLog("no link to hub")
	f.awaitLocal(2)
	lyon.kill().start()
	lyon.setLink(up)
	f.awaitOnline(lyon)
	status := f.finish("p", text)
	f.requireAnswer("p", text, "lyon")
	require.Len(t, f.lines("out/sums.jsonl"), 12)
	f.requireSame(f.lines("answer/out/sums.jsonl"), f.lines("out/sums.jsonl"))
	require.Zero(t, status.Shed)
}

func TestASiteThatShedsSaysSo(t *testing.T) {
	f := start(t)
	lyon := f.spoke("lyon", "--source", "readings.scan.shed-after=1ms", "--source", "readings.rows-per-second=1000000000")
	f.spoke("pune", "--source", "readings.rows-per-second=1000000000")
	f.submit("p", readings(5000)+strings.ReplaceAll(totals, "'1' SECOND", "'1' MINUTE"))
	status := f.awaitState("p", api.Finished)
	require.EqualValues(t, 2*5000*pace, status.Read+status.Shed)
	require.Positive(t, status.Shed)
	require.False(t, slices.ContainsFunc(status.Tasks, func(t api.Task) bool { return t.Shed > 0 && t.Site != "lyon" }))
	require.Regexp(t, `Shed under load, and in no result: [\d,]+ rows, at lyon`, f.must("status", "p"))
	require.Contains(t, f.awaitAlarm(lyon, api.Loss), `table "readings"`)
}
