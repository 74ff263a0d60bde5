package emulate

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyTheNetChangeCrossesAfterACut(t *testing.T) {
	t.Parallel()
	file, err := os.Create(filepath.Join(t.TempDir(), "in.json"))
	require.NoError(t, err)
	defer file.Close()
	run := start(t, fmt.Sprintf(`
		CREATE TABLE u (n BIGINT) WITH ('connector' = 'filesystem', 'path' = '%s', 'source.monitor-interval' = '10 ms');
		CREATE LOCAL VIEW v AS SELECT SUM(n) AS n FROM u;
		CREATE TABLE here (n BIGINT) WITH ('connector' = 'blackhole', 'scope' = 'local');
		INSERT INTO here SELECT n FROM v;
		SELECT n FROM v;`, file.Name()), strings.NewReplacer("a, tier: spoke, sources: {t", "a, tier: spoke, sources: {u").Replace(twoSpokes), 0)
	a, hub := &run.tasks[0].Stats, &run.tasks[len(run.tasks)-1].Stats
	eventually(t, func() bool { return run.sites.outboxes[0].Gauge().Down })
	for changes := int64(1); changes < 8; changes += 2 {
		_, err := file.WriteString(`{"n":1}` + "\n")
		require.NoError(t, err)
		eventually(t, func() bool { return a.Written.Load() == changes })
	}
	run.sites.network.Heal("a")
	run.sites.redial("a")
	eventually(t, func() bool { return hub.Written.Load() > 0 })
	run.stop()
	require.NoError(t, run.wait())
	require.JSONEq(t, `{"n": 4, "_op": "insert"}`, run.stdout.String())
}
