//go:build unix

package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/emulate"
)

var (
	leastKills = flag.Int("kills", 5, "how many kills must land in mid-run, in each case of TestKillAndRerun")
	killSeed   = flag.Uint64("kill-seed", 1, "chooses the moments at which TestKillAndRerun kills")
)

// mode is a way to spread a pipeline over the sites in sites.yaml.
type mode struct {
	name    string
	flags   []string
	readers int64 // How many of killSites read the source.
}

func modes() []mode {
	return []mode{
		{"alone", nil, 1},
		{"split", []string{"--topology", "sites.yaml"}, 2},
		{"central", []string{"--topology", "sites.yaml", "--placement", "central"}, 2},
	}
}

// killPipeline has a local sink, a global windowed one and a folder of small parts. Its division
// rejects each thousandth row.
const killPipeline = `
CREATE TABLE t (ts TIMESTAMP(3), id BIGINT, WATERMARK FOR ts AS ts) WITH (%s);
CREATE VIEW good AS SELECT ts, id FROM t WHERE 1000 / MOD(id, 1000) > 0;

CREATE TABLE near (id BIGINT) WITH ('connector' = 'filesystem', 'path' = 'out/near-${site}.csv', 'scope' = 'local');
INSERT INTO near SELECT id FROM good WHERE MOD(id, 10) = 1;

CREATE TABLE far (until TIMESTAMP(3), k BIGINT, n BIGINT, total BIGINT, kinds BIGINT)
WITH ('connector' = 'filesystem', 'path' = 'out/far.csv');
INSERT INTO far SELECT window_end, MOD(id, 3), COUNT(*), SUM(id), COUNT(DISTINCT MOD(id, 701))
FROM HOP(good, ts, INTERVAL '10' SECOND, INTERVAL '30' SECOND) GROUP BY window_start, window_end, MOD(id, 3);

CREATE TABLE parts (site STRING, id BIGINT)
WITH ('connector' = 'filesystem', 'path' = 'out/parts', 'format' = 'json', 'sink.rolling-policy.file-size' = '4 kb');
INSERT INTO parts SELECT SITE(), id FROM good WHERE MOD(id, 50) = 2;
`

// The narrow link keeps frames in flight and in outboxes when a kill comes.
const killSites = `
sites:
  - {name: core, tier: hub, region: eu}
  - {name: lyon, tier: spoke, region: eu, sources: {t: {}}}
  - {name: pune, tier: spoke, region: asia, sources: {t: {}}}
links:
  - {between: [pune, core], latency: 10ms, bandwidth: 2Mbit}
`

// killRows is how many ids each site reads, counting from 1.
const killRows = 20_000

// killSource is a way to make those rows.
type killSource struct {
	name, options string
	files         func(*testing.T) map[string]string
	spoilt, late  int64 // The rows besides those, at each site.
}

func killSources() []killSource {
	return []killSource{
		{
			name: "files", options: "'connector' = 'filesystem', 'path' = '${INPUT}/*', 'format' = 'csv'",
			files: killFiles, spoilt: killRows / 500, late: killRows / 500,
		},
		{
			name: "datagen", files: func(*testing.T) map[string]string { return nil },
			options: fmt.Sprintf(`'connector' = 'datagen', 'rows-per-second' = '${RATE}',
				'fields.ts.start' = '2025-01-01 00:00:00', 'fields.ts.step' = '10 ms',
				'fields.id.kind' = 'sequence', 'fields.id.start' = '1', 'fields.id.end' = '%d'`, killRows),
		},
	}
}

// killFiles deals the rows to a plain file and a compressed one, padded so that each is many blocks.
func killFiles(t *testing.T) map[string]string {
	texts := [2]*bytes.Buffer{bytes.NewBufferString("ts,id,pad\n"), bytes.NewBufferString("ts,id,pad\n")}
	start, pad := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC), strings.Repeat("x", 250)
	for id := 1; id <= killRows; id++ {
		ts := start.Add(time.Duration(id) * 10 * time.Millisecond).Format(time.RFC3339Nano)
		text := texts[id/500%2]
		fmt.Fprintf(text, "%s,%d,%s\n", ts, id, pad)
		if id%500 == 7 {
			fmt.Fprintf(text, "%s,spoilt-%d,\n2024-01-01 00:00:00,%d,late\n", ts, id, id)
		}
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.Copy(w, texts[1])
	require.NoError(t, errors.Join(err, w.Close()))
	return map[string]string{"a.csv": texts[0].String(), "b.csv.gz": packed.String()}
}

// TestKillAndRerun kills a run again and again until it is done, and demands the files of a run that
// was left in peace. It starts afresh until enough kills have landed in mid-run, so a slow machine
// makes it longer and never weaker. For a long run:
//
//	go test ./cmd/headwater -run KillAndRerun -v -kills 100 -kill-seed 2
func TestKillAndRerun(t *testing.T) {
	t.Parallel()
	for i, source := range killSources() {
		input := newFolder(t, source.files(t))
		for j, mode := range modes() {
			t.Run(source.name+"/"+mode.name, func(t *testing.T) {
				t.Parallel()
				k := &killer{
					t: t, random: rand.New(rand.NewPCG(*killSeed, uint64(10*i+j))), input: input.path,
					files: map[string]string{"p.sql": fmt.Sprintf(killPipeline, source.options), "sites.yaml": killSites},
					args:  append([]string{"run", "p.sql", "--rejects", "out/rejects", "--report", "r.json"}, mode.flags...),
				}
				peaceful := newFolder(t, k.files)
				peaceful.command(k.args...).env("INPUT="+k.input, "RATE=unlimited").start().requireStatus(3)
				want := collect(peaceful)
				source.requireWhole(t, want, mode.readers)
				k.fullSize = outputSize(peaceful)

				for round := 1; k.midRun < *leastKills; round++ {
					require.Less(t, round, 20**leastKills, "kills keep missing the run")
					f := newFolder(t, k.files)
					k.killUntilDone(f)
					got := collect(f)
					story := fmt.Sprintf("-kill-seed %d, round %d:\n%s", *killSeed, round, strings.Join(k.story, "\n"))
					require.Equal(t, want.files, got.files, story)
					require.Equal(t, want.rows, got.rows, story)
				}
				t.Logf("%d kills: %d at start-up, %d in mid-run, %d at the end; and %d clean stops",
					k.atStart+k.midRun+k.atEnd, k.atStart, k.midRun, k.atEnd, k.stops)
			})
		}
	}
}

// outcome is what a finished run has left.
type outcome struct {
	files map[string][]string // Sorted lines. Where a folder's parts are cut is free to vary.
	rows  emulate.Rows
}

func collect(f folder) outcome {
	report := f.report("r.json")
	require.True(f.t, report.Finished)
	o := outcome{map[string][]string{"out/parts": f.lines("out/parts/*")}, report.Rows}
	for _, name := range slices.Concat(f.glob("out/*.csv"), f.glob("out/rejects/*")) {
		o.files[name] = f.lines(name)
	}
	return o
}

// requireWhole checks the peaceful run against what the input is known to hold.
func (s killSource) requireWhole(t *testing.T, o outcome, sites int64) {
	require.Equal(t, sites*(killRows+s.spoilt+s.late), o.rows.Read)
	require.Equal(t, sites*(killRows/1000+s.spoilt), o.rows.Rejected)
	require.Equal(t, sites*s.late, o.rows.Late)
	var near, discarded, counted int64
	for name, lines := range o.files {
		require.Equal(t, len(lines), len(slices.Compact(slices.Clone(lines))), "%s repeats a line", name)
		if strings.HasPrefix(name, "out/near-") {
			near += int64(len(lines) - 1)
		} else if strings.HasPrefix(name, "out/rejects/") {
			discarded += int64(len(lines))
		}
	}
	for _, line := range o.files["out/far.csv"] {
		var n int64
		if _, err := fmt.Sscan(strings.Split(line, ",")[2], &n); err == nil {
			counted += n
		}
	}
	require.Equal(t, sites*killRows/10, near)
	require.Len(t, o.files["out/parts"], int(sites*killRows/50))
	require.Equal(t, o.rows.Rejected+o.rows.Late, discarded)
	require.Equal(t, 3*sites*(killRows-killRows/1000), counted, "each good row is in three windows")
}

// outputSize measures progress by the bytes in the sinks.
func outputSize(f folder) (size int64) {
	for _, name := range slices.Concat(f.glob("out/*.csv"), f.glob("out/parts/*")) {
		if info, err := os.Stat(filepath.Join(f.path, name)); err == nil { // A restart removes parts.
			size += info.Size()
		}
	}
	return size
}

type killer struct {
	t        *testing.T
	random   *rand.Rand
	files    map[string]string
	args     []string
	input    string
	fullSize int64

	story                         []string // Of this round.
	atStart, midRun, atEnd, stops int
}

// killUntilDone lets each attempt get a little further than the last, and then one finish.
func (k *killer) killUntilDone(f folder) {
	k.story = nil
	// This rate makes a run outlast the second between periodic checkpoints.
	start := func() *process {
		return f.command(slices.Concat(k.args, []string{"--data-dir", "state"})...).
			env("INPUT="+k.input, fmt.Sprint("RATE=", killRows*2/3)).start()
	}
	for target := int64(0); target < k.fullSize; {
		if target == 0 || k.random.IntN(3) == 0 {
			k.killAtStart(f, start())
		}
		// A clean stop leaves a checkpoint in the middle of even the quickest input.
		clean := target == 0 && k.stops == 0 || k.random.IntN(4) == 0
		target = min(target+k.fullSize/20+k.random.Int64N(k.fullSize/4), k.fullSize)
		k.interruptAt(f, start(), target, clean)
	}
	start().requireStatus(3)
}

// killAtStart aims at the making or the recovery of the data directory.
func (k *killer) killAtStart(f folder, p *process) {
	p.awaitOrEnd("the data directory", func() bool { return len(f.glob("state")) > 0 })
	if k.end(p, os.Kill, 50*time.Millisecond, "at start-up") {
		k.atStart++
	}
}

// interruptAt kills or stops the process soon after the sinks reach a size.
func (k *killer) interruptAt(f folder, p *process, target int64, clean bool) {
	// Output beyond the last checkpoint is still there, so wait for this process to change it.
	before := outputSize(f)
	changed := before == k.fullSize
	p.awaitOrEnd("progress", func() bool {
		size := outputSize(f)
		changed = changed || size != before
		return changed && size >= target
	})
	when := fmt.Sprintf("at %d of %d bytes", target, k.fullSize)
	switch {
	case clean && before < k.fullSize:
		k.end(p, os.Interrupt, time.Millisecond, when)
		k.stops++
	case !k.end(p, os.Kill, 5*time.Millisecond, when):
	case outputSize(f) < k.fullSize:
		k.midRun++
	default:
		k.atEnd++
	}
}

// end sends a signal after a random pause, which only varies the moment, and reports whether that
// signal killed the process.
func (k *killer) end(p *process, signal os.Signal, longestPause time.Duration, when string) bool {
	time.Sleep(time.Duration(k.random.Int64N(int64(longestPause))))
	p.signal(signal)
	status := p.wait()
	k.story = append(k.story, fmt.Sprintf("%s %s: status %d", signal, when, status))
	require.Contains(k.t, []int{signalled, 0, 3}, status, "-kill-seed %d:\n%s\n%s", *killSeed, strings.Join(k.story, "\n"), &p.stderr)
	return status == signalled
}
