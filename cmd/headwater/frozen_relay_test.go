//go:build unix

package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

var freezeRelay = flag.String("freeze-relay", "", "write testdata/frozen/relay/`NAME`.tar.gz from a run of this build")

// Each site has each of 500 keys once in each of 12 windows. flood is more than its site can read.
const relayPipeline = `SET 'wan.strategy' = 'coordinated';
SET 'wan.max-staleness' = '0 s';
CREATE TABLE t (ts TIMESTAMP(3), id BIGINT, noise INT, WATERMARK FOR ts AS ts)
WITH ('connector' = 'datagen', 'rows-per-second' = '${RATE}', 'fields.noise.min' = '0', 'fields.noise.max' = '60000',
  'fields.ts.start' = '2025-01-01 00:00:00', 'fields.ts.step' = '2 ms', 'fields.id.kind' = 'sequence', 'fields.id.start' = '0', 'fields.id.end' = '5999');
CREATE TABLE far (n BIGINT, ids BIGINT, least BIGINT) WITH ('connector' = 'filesystem', 'path' = 'far.json', 'format' = 'json');
INSERT INTO far SELECT SUM(n), SUM(ids), MIN(n) FROM (
  SELECT window_start, window_end, COUNT(*) AS n, SUM(id) AS ids, MAX(noise) AS noise FROM TUMBLE(t, ts, INTERVAL '1' SECOND)
  GROUP BY window_start, window_end, MOD(id, 500))
WHERE noise >= 0 GROUP BY window_start, window_end;

CREATE TABLE flood (id BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '1000000000', 'number-of-rows' = '5000000', 'scan.shed-after' = '1 ms');
CREATE TABLE drain (id BIGINT) WITH ('connector' = 'blackhole', 'scope' = 'local');
INSERT INTO drain SELECT id FROM flood;
`

const relaySites = `
sites:
  - {name: core, tier: hub}
  - {name: bern, tier: spoke, region: eu, sources: {t: {}}}
  - {name: oslo, tier: spoke, region: eu, sources: {t: {}}}
  - {name: pune, tier: spoke, sources: {t: {}}}
  - {name: lyon, tier: spoke, sources: {t: {}, flood: {}}}
`

// With these, bern and oslo have loans, of which the hub has covers for only bern's lanes; pune sends
// early, so the hub has pieces staged; and lyon holds a backlog. Whether a checkpoint catches the pieces
// depends on the moment of the kill.
const relayTrouble = `links:
  - {between: [oslo, core], latency: 2200ms}
  - {between: [pune, core], bandwidth: 9kbit}
` + lyonIsCut

// TestFrozenRelays finishes each run that an earlier build left in testdata/frozen/relay when it was killed.
// When a stored format changes, keep the fixtures of all releases and add one:
//
//	go test ./cmd/headwater -run FrozenRelays -freeze-relay NAME
func TestFrozenRelays(t *testing.T) {
	t.Parallel()
	fixtures := filepath.Join("testdata", "frozen", "relay")
	if *freezeRelay != "" {
		require.NoError(t, os.WriteFile(filepath.Join(fixtures, *freezeRelay+".tar.gz"), packFolder(killedRelays(t)), 0o666))
	}
	archives, err := filepath.Glob(filepath.Join(fixtures, "*.tar.gz"))
	require.NoError(t, err)
	require.NotEmpty(t, archives)
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			f := unpackFolder(t, archive)
			f.command("run", "p.sql", "--topology", "sites.yaml", "--data-dir", "state", "--report", "r.json").
				env("RATE=unlimited").start().requireStatus(0)
			report := f.report("r.json")
			require.True(t, report.Resumed && report.Finished)
			require.Positive(t, report.Shed)
			require.EqualValues(t, 4*6000+5_000_000, report.Read+report.Shed)
			var resent int64
			for _, relay := range report.Relays() {
				resent += relay.Resent
			}
			require.Positive(t, resent, "the checkpoints must hold loans")
			var want []string
			for first := 0; first < 6000; first += 500 {
				want = append(want, fmt.Sprintf(`{"n":2000,"ids":%d,"least":4}`+"\n", 4*250*(2*first+499)))
			}
			require.ElementsMatch(t, want, f.lines("far.json"))
		})
	}
}

func killedRelays(t *testing.T) folder {
	f := newFolder(t, map[string]string{"p.sql": relayPipeline + `
CREATE TABLE near (id BIGINT) WITH ('connector' = 'print', 'scope' = 'local');
INSERT INTO near SELECT id FROM t WHERE id = 2740;
`, "sites.yaml": relaySites, "trouble.yaml": relaySites + relayTrouble})
	p := f.command("run", "p.sql", "--topology", "trouble.yaml", "--data-dir", "state").env("RATE=250").start()
	p.await("the middle of the sixth window", func() bool { return p.stdout.has("2740") })
	p.signal(os.Kill)
	p.wait()
	require.NoError(t, os.Remove(filepath.Join(f.path, "trouble.yaml")))
	return f
}
