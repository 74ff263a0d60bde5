package runtime_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// tallying is counting without its local sink, whose files a site that loses its data would set aside.
func tallying() string {
	text, _, _ := strings.Cut(counting("v1", 10, ""), "INSERT INTO ids")
	return text
}

func TestASenderThatGoesBackIsCountedOnce(t *testing.T) {
	eachSeed(t, 40, func(t *testing.T, _ uint64, r *rand.Rand) {
		dir := t.TempDir()
		pipeline, sites := tallying(), []string{"a", "b"}
		if r.IntN(3) == 0 { // The site sends results, not partials.
			pipeline, sites = strings.Replace(pipeline, "INSERT INTO tallies SELECT window_end, COUNT(*), SUM(id)",
				"CREATE LOCAL VIEW here AS SELECT window_end, COUNT(*) n, SUM(id) s", 1)+"INSERT INTO tallies SELECT * FROM here WHERE n > 0;", sites[:1]
		}
		input := writeEvents(t, r, dir, sites...)
		run := newCountingRun(t, r, dir, pipeline, sites...)
		copies := []*taskStore{{}}
		for range 4 {
			run.read("a", stopAt(1+r.IntN(20)))
			run.stumble()
			copies = append(copies, run.stores["a-0"].clone())
			copies = copies[:1+r.IntN(len(copies))]
			back := copies[len(copies)-1].clone()
			if r.IntN(3) == 0 { // Only its log goes back.
				back.outbox = run.stores["a-0"].outbox
			}
			run.stores["a-0"] = back
			if r.IntN(2) == 0 { // Its shipper starts over from the oldest frame that it holds.
				run.inbox("a-0").add(run.stores["a-0"].outbox...)
			}
		}
		run.finish()
		require.Equal(t, input.windows(10, nil), readTallies(t, dir, "v1"))
		for _, notice := range run.notices {
			require.Contains(t, notice, "site a has lost its checkpoint or gone back")
		}
	})
}

const listing = `
CREATE TABLE events (ts TIMESTAMP(3), id BIGINT, note STRING) WITH ('connector' = 'filesystem', 'format' = 'csv');
CREATE TABLE ids (id BIGINT) WITH ('connector' = 'filesystem', 'path' = 'ids/all.json');
INSERT INTO ids SELECT id FROM events;`

func TestRawRowsAreRepeatedOnlyWithANotice(t *testing.T) {
	t.Parallel()
	dir, r := t.TempDir(), rand.New(rand.NewPCG(1, 1))
	writeEvents(t, r, dir, "a")
	run := newCountingRun(t, r, dir, listing, "a")
	run.read("a", stopAt(12))
	run.read("a", stopAt(1))
	run.inbox("a-0").add(run.stores["a-0"].outbox...)
	run.merge(turn{})
	first := run.status["a-0"]
	require.Len(t, readIDs(t, dir, "all"), int(first.Read-first.Rejected))
	require.Empty(t, run.notices)

	delete(run.stores, "a-0")
	run.finish()
	second := run.status["a-0"]
	require.Len(t, readIDs(t, dir, "all"), int(first.Read-first.Rejected+second.Read-second.Rejected))
	require.Len(t, run.notices, 1)
	require.Contains(t, run.notices[0], "may be repeated")
}

// twoMinutes has an event at each second, whose id is that second.
func twoMinutes() (text string) {
	text = "ts,id,note\n"
	for second := range 120 {
		text += eventLine(second, second)
	}
	return text
}

func TestARestoredHubSaysWhatIsLost(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{"in/a-0.csv": twoMinutes()})
	run := newCountingRun(t, rand.New(rand.NewPCG(1, 1)), dir, tallying(), "a")
	inbox := run.inbox("a-0")
	readUntil := func(second int) int {
		for run.status["a-0"].Watermark < atSecond(second) {
			run.read("a", lineByLine(stopAt(8)))
		}
		return int(run.status["a-0"].Watermark/1e6-firstSecond) / 10 * 10
	}
	from := readUntil(20)
	run.merge(turn{})
	kept := len(inbox.frames)
	to := readUntil(60)

	inbox.frames = inbox.frames[:kept] // A later checkpoint of the hub had let the sender forget the rest.
	readUntil(to + 10)
	run.finish()
	tallies := readTallies(t, dir, "v1")
	for end := 10; end <= 120; end += 10 {
		want := tally{10, 10*end - 55}
		if end > from && end <= to {
			want = tally{}
		}
		require.Equal(t, want, tallies[end], "the window that ends at %d", end)
	}
	require.Len(t, run.notices, 1)
	require.Regexp(t, `^(frames \d+ to \d+ from site a are|frame \d+ from site a is) lost`, run.notices[0])
	require.Contains(t, run.notices[0], "its rows from event time "+time.UnixMicro(atSecond(from)).UTC().Format(time.RFC3339)+" to 2020-")
}

func TestASenderGoesOnWhenOnlyItsOutboxIsLost(t *testing.T) {
	t.Parallel()
	dir, r := t.TempDir(), rand.New(rand.NewPCG(2, 1))
	input := writeEvents(t, r, dir, "a")
	run := newCountingRun(t, r, dir, tallying(), "a")
	for run.read("a", lineByLine(stopAt(10))); len(run.stores["a-0"].outbox) < 2; {
		run.read("a", lineByLine(stopAt(10)))
	}
	run.stores["a-0"].outbox = nil
	run.finish()
	require.Equal(t, input.windows(10, nil), readTallies(t, dir, "v1"))
	require.Empty(t, run.notices)
}
