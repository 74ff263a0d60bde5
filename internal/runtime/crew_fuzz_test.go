package runtime

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/connector/blackhole"
	"github.com/headwater/headwater/internal/connector/datagen"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/rejects"
	"github.com/headwater/headwater/internal/sql"
	"github.com/headwater/headwater/internal/topology"
)

// smallCrew starts the readers of a task whose crew is its own node. The task has a scan, an
// aggregate and a sink for the scan's rows.
func smallCrew(t testing.TB) (*team, *sharded) {
	g, err := sql.Compile(&diag.Source{Name: "pipeline.sql", Text: `
CREATE TABLE events (ts TIMESTAMP(3), id INT, WATERMARK FOR ts AS ts)
  WITH ('connector' = 'datagen', 'rows-per-second' = 'unlimited', 'number-of-rows' = '6', 'fields.ts.start' = '2020-01-01 00:00:00', 'fields.ts.step' = '1 ms');
CREATE TABLE tallies (id INT, n BIGINT, times BIGINT) WITH ('connector' = 'blackhole');
CREATE TABLE ids (id INT) WITH ('connector' = 'blackhole');
INSERT INTO tallies SELECT id, COUNT(*), COUNT(DISTINCT ts) FROM TUMBLE(events, ts, INTERVAL '1' SECOND) GROUP BY window_start, window_end, id;
INSERT INTO ids SELECT id FROM events;`})
	require.NoError(t, err)
	p, err := plan.New(g, topology.Single(), plan.Auto)
	require.NoError(t, err)
	host := &Host{Connectors: []connector.Connector{datagen.Connector(), blackhole.Connector()}, Getenv: func(string) (string, bool) { return "", false }}
	task, err := NewFleetTask(p, p.Tasks[0], host, Terms{Node: "n1", Crew: &Crew{Self: "n1", Nodes: []string{"n1"}}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, task.Close()) })
	require.NoError(t, task.Open())
	require.NoError(t, task.Restore(Stores{Rejects: filepath.Join(t.TempDir(), "rejects")}))
	tm := task.foreman.teams[0]
	tm.start(t.Context(), nil)
	return tm, task.foreman.keyed[0]
}

// realReport returns a reader's first message with rows, and the items in it.
func realReport(t testing.TB, tm *team) (message, items []byte) {
	for items == nil {
		message = <-tm.hands[0].heard
		require.NoError(t, readParts(message, func(part tag, r *codec.Reader) error {
			if part != tagRouted {
				return tm.hands[0].take(part, r)
			}
			_, _, items = r.Uint(), r.Uint(), r.Bytes()
			return nil
		}, badOrder))
	}
	return message, items
}

func FuzzWhatAnOwnerHears(f *testing.F) {
	tm, k := smallCrew(f)
	report, _ := realReport(f, tm)
	var answer memo
	answer.putNotice("a notice")
	answer.putDiscard(rejects.Entry{Kind: rejects.Late, Split: "a.csv", Line: 2, Reason: "why", Row: []byte("row")})
	answer.put(tagOutput).Batch(batch.New(k.step.Schema))
	for asked := range uint8(3) {
		f.Add(asked, report)
		f.Add(asked, answer.w.Buf)
		f.Add(asked, []byte{byte(tagSaved), 1, 0, byte(tagState), 9, 2, 2, 2})
		f.Add(asked, []byte{byte(tagState), 9, 2, 2, 2})
	}
	f.Fuzz(func(t *testing.T, asked uint8, message []byte) {
		tm, k := smallCrew(t)
		var err error
		switch asked % 3 {
		case 0:
			err = readParts(message, tm.hands[0].take, tm.hands[0].fail)
		case 1:
			k.shards[0].heard <- message
			err = k.Advance(progress.End)
		default:
			k.shards[0].heard <- message
			k.Save(&codec.Writer{}, true)
		}
		requireNoPanic(t, err)
	})
}

func FuzzWhatAnAssistantHears(f *testing.F) {
	tm, k := smallCrew(f)
	_, items := realReport(f, tm)
	t := tm.task
	hello := func(step *plan.Step) []byte { return job{step.Name, shapeOf(t.plan, step), 2, 0}.encode() }
	h := &hand{line: &line{}}
	h.give(tm.splits[0], 0, true)
	savedSplit{name: "gone"}.write(h.put(tagGone))
	tm.putShare(h)
	h.put(tagHold)
	h.put(tagStop)
	f.Add(hello(tm.step), h.w.Buf)
	f.Add(hello(tm.step), []byte{byte(tagPace), 1, 1})

	var orders memo
	orders.put(tagSaved).Bytes(append([]byte{0}, items...))
	orders.put(tagLoad)
	w := orders.put(tagItems)
	w.Buf = append(w.Buf, items...)
	orders.put(tagSave).Bool(true)
	orders.put(tagAdvance).Int(progress.End)
	f.Add(hello(k.step), orders.w.Buf)

	f.Fuzz(func(test *testing.T, hello, message []byte) {
		// The second message is out of place, which ends the job if the first has not.
		err := assist(test.Context(), &monologue{message, {byte(tagState)}}, hello, t.plan, t.Plan, t.host, "n2")
		require.Error(test, err)
		requireNoPanic(test, err)
	})
}

func requireNoPanic(t *testing.T, err error) {
	_, panicked := errors.AsType[*panicError](err)
	require.False(t, panicked, "%v", err)
}

// monologue is an owner that says some things and listens to nothing.
type monologue [][]byte

func (*monologue) Send(context.Context, []byte) error { return nil }
func (*monologue) Close()                             {}

func (m *monologue) Receive(ctx context.Context) (message []byte, err error) {
	if len(*m) == 0 {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	message, *m = slices.Clone((*m)[0]), (*m)[1:]
	return message, nil
}
