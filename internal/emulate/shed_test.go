package emulate

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/catalog"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/connector/blackhole"
	"github.com/headwater/headwater/internal/connector/kafka/kafkatest"
	"github.com/headwater/headwater/internal/connector/nats/natstest"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/sql"
	"github.com/headwater/headwater/internal/testing/process"
	"github.com/headwater/headwater/internal/topology"
)

// The flood has a row for each millisecond, in messages of several rows.
const floodRows, messageRows = 30_000, 20

func floodMessages() (messages []string) {
	for first := 0; first < floodRows; first += messageRows {
		var text strings.Builder
		for id := first; id < first+messageRows; id++ {
			fmt.Fprintf(&text, `{"ts":"2025-01-01 00:00:%02d.%03d","id":%d}`+"\n", id/1000, id%1000, id)
		}
		messages = append(messages, text.String())
	}
	return messages
}

// overload is a run whose sink takes a while over each batch.
type overload struct {
	*Run
	finish func() error

	mu       sync.Mutex
	numbers  map[string][]int64 // By table.
	warnings []string
}

type slowSink struct {
	connector.Sink
	to    *overload
	table string
	delay time.Duration
}

func (s slowSink) Write(b *batch.Batch) error {
	time.Sleep(s.delay)
	s.to.mu.Lock()
	defer s.to.mu.Unlock()
	s.to.numbers[s.table] = append(s.to.numbers[s.table], b.Columns[0].Ints...)
	return nil
}

func startOverload(t *testing.T, options string, stdin io.Reader, delay time.Duration) *overload {
	g, err := sql.Compile(&diag.Source{Name: "p.sql", Text: fmt.Sprintf(`
		CREATE TABLE t (ts TIMESTAMP(3), id BIGINT, WATERMARK FOR ts AS ts) WITH (%s);
		CREATE TABLE ids (id BIGINT) WITH ('connector' = 'slow');
		CREATE TABLE counts (n BIGINT) WITH ('connector' = 'slow');
		INSERT INTO ids SELECT id FROM t;
		INSERT INTO counts SELECT COUNT(*) FROM TUMBLE(t, ts, INTERVAL '1' SECOND) GROUP BY window_start, window_end;`, options)})
	require.NoError(t, err)
	p, err := plan.New(g, topology.Single(), plan.Auto)
	require.NoError(t, err)
	o, host := &overload{numbers: map[string][]int64{}}, catalog.NewHost(stdin, io.Discard, os.LookupEnv)
	host.Tuning.BlockBytes, host.Tuning.Workers = 4<<10, 2
	host.Warn = func(text string) {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.warnings = append(o.warnings, text)
	}
	host.Connectors = append(host.Connectors, connector.Connector{Name: "slow", NewSink: func(table connector.Table, s batch.Schema) connector.Sink {
		return slowSink{blackhole.Connector().NewSink(table, s), o, table.Name, delay}
	}})
	o.Run, err = Prepare(p, Options{Host: host, RejectsDir: t.TempDir()})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- o.Execute(ctx) }()
	o.finish = sync.OnceValue(func() error {
		stop()
		defer o.Close()
		return <-done
	})
	t.Cleanup(func() { require.NoError(t, o.finish()) })
	return o
}

// settle waits until the flood is accounted for, and ends the run.
func (o *overload) settle(t *testing.T) Rows {
	eventually(t, func() bool {
		rows, _ := o.Progress()
		return rows.Read+rows.Shed >= floodRows
	})
	require.NoError(t, o.finish())
	return o.Report().Rows
}

func TestEveryLiveSourceShedsAndAccountsForIt(t *testing.T) {
	const shed = `, 'scan.shed-after' = '100 ms'`
	start := func(t *testing.T, options string, stdin io.Reader) *overload {
		return startOverload(t, options+shed, stdin, 20*time.Millisecond)
	}
	follow := func(t *testing.T, files int) *overload {
		dir := t.TempDir()
		for i, part := range slices.Collect(slices.Chunk(floodMessages(), floodRows/messageRows/files)) {
			require.NoError(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%04d.json", i)), []byte(strings.Join(part, "")), 0o600))
		}
		return start(t, fmt.Sprintf(`'connector' = 'filesystem', 'path' = '%s', 'format' = 'json', 'source.monitor-interval' = '50 ms'`, dir), nil)
	}
	for name, flood := range map[string]func(t *testing.T) *overload{
		"datagen": func(t *testing.T) *overload {
			return start(t, fmt.Sprintf(`'connector' = 'datagen', 'rows-per-second' = '100000', 'fields.ts.start' = '2025-01-01 00:00:00', 'fields.ts.step' = '1 ms',
				'fields.id.kind' = 'sequence', 'fields.id.start' = '0', 'fields.id.end' = '%d'`, floodRows-1), nil)
		},
		"a file":     func(t *testing.T) *overload { return follow(t, 1) },
		"many files": func(t *testing.T) *overload { return follow(t, 375) },
		"a pipe": func(t *testing.T) *overload {
			r, w, err := os.Pipe()
			require.NoError(t, err)
			t.Cleanup(func() { r.Close() })
			go func() {
				defer w.Close()
				_, _ = io.WriteString(w, strings.Join(floodMessages(), ""))
			}()
			return start(t, `'connector' = 'filesystem', 'path' = '-', 'format' = 'json'`, r)
		},
		"http": func(t *testing.T) *overload {
			address := process.FreeAddress(t)
			o := start(t, fmt.Sprintf(`'connector' = 'http', 'listen' = '%s', 'format' = 'json'`, address), nil)
			eventually(t, func() bool { return process.Listening(address) })
			for part := range slices.Chunk(floodMessages(), 10) {
				answer, err := http.Post("http://"+address+"/t", "application/json", strings.NewReader(strings.Join(part, "")))
				require.NoError(t, err)
				require.NoError(t, answer.Body.Close())
				require.Equal(t, http.StatusNoContent, answer.StatusCode)
			}
			return o
		},
		"nats": func(t *testing.T) *overload {
			s := natstest.New(t).Start()
			o := start(t, fmt.Sprintf(`'connector' = 'nats', 'url' = '%s', 'subject' = 'a', 'format' = 'json'`, s.URL), nil)
			eventually(t, func() bool { return s.GlobalAccount().SubscriptionInterest("a") })
			for _, text := range floodMessages() {
				require.NoError(t, s.Conn.Publish("a", []byte(text)))
			}
			return o
		},
		"jetstream": func(t *testing.T) *overload {
			s := natstest.New(t).Start()
			s.Put(jetstream.StreamConfig{})
			s.Publish("s.a", floodMessages()...)
			return start(t, fmt.Sprintf(`'connector' = 'jetstream', 'url' = '%s', 'stream' = 'S', 'scan.start' = '1', 'format' = 'json'`, s.URL), nil)
		},
		"kafka": func(t *testing.T) *overload {
			c := kafkatest.Any(t)
			topic := c.Topic(1)
			c.Put(topic, 0, floodMessages()...)
			return start(t, fmt.Sprintf(`'connector' = 'kafka', 'properties.bootstrap.servers' = '%s', 'topic' = '%s',
				'scan.startup.mode' = 'earliest-offset', 'format' = 'json'`, c.Servers, topic), nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := flood(t)
			rows, ids := o.settle(t), o.numbers["ids"]
			require.Positive(t, rows.Shed)
			require.EqualValues(t, floodRows, rows.Read+rows.Shed)
			require.Zero(t, rows.Late+rows.Rejected)
			slices.Sort(ids)
			require.Len(t, slices.Compact(ids), int(rows.Read))

			var closed int64
			for _, n := range o.numbers["counts"] {
				closed += n
			}
			before, _ := slices.BinarySearch(ids, floodRows-1000)
			if name != "many files" { // Each of those holds its windows open until it rests.
				require.GreaterOrEqual(t, closed, int64(before), "the rows that were shed have closed the windows before the last")
			}
			require.Len(t, o.warnings, 2)
			require.Contains(t, o.warnings[0], `table "t" is shedding rows since `)
			require.Regexp(t, `^table "t" shed [\d,]+ rows between .* and .*, from about event time 2025-01-01`, o.warnings[1])
		})
	}
}

func TestNothingIsShedUnasked(t *testing.T) {
	path := filepath.Join(t.TempDir(), "in.json")
	require.NoError(t, os.WriteFile(path, []byte(strings.Join(floodMessages(), "")), 0o600))
	for name, options := range map[string]string{
		"by default":         `'source.monitor-interval' = '50 ms'`,
		"within the limit":   `'source.monitor-interval' = '50 ms', 'scan.shed-after' = '1 h'`,
		"from a finite file": `'scan.shed-after' = '1 ms'`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := startOverload(t, fmt.Sprintf(`'connector' = 'filesystem', 'path' = '%s', %s`, path, options), nil, time.Millisecond)
			require.Zero(t, o.settle(t).Shed)
			require.Empty(t, o.warnings)
		})
	}
}

func TestTheLimitForSheddingNeedsAUnit(t *testing.T) {
	g, err := sql.Compile(&diag.Source{Name: "p.sql", Text: `CREATE TABLE t (id INT) WITH ('connector' = 'datagen', 'scan.shed-after' = '30'); SELECT * FROM t`})
	require.NoError(t, err)
	p, err := plan.New(g, topology.Single(), plan.Auto)
	require.NoError(t, err)
	_, err = Prepare(p, Options{Host: catalog.NewHost(nil, io.Discard, os.LookupEnv), RejectsDir: t.TempDir()})
	require.ErrorContains(t, err, "option 'scan.shed-after' has no unit")
}

func TestASiteShedsWhileItsOutboxIsFull(t *testing.T) {
	t.Parallel()
	layout := strings.Replace(twoSpokes, "t: {}", "t: {rows-per-second: 200000, scan.shed-after: 100ms}", 1)
	run := start(t, `CREATE TABLE o (k BIGINT, j BIGINT, i BIGINT, h BIGINT) WITH ('connector' = 'blackhole');
		INSERT INTO o SELECT k, k / 3, k / 5, k / 7 FROM t;`, layout, 64<<10)
	a := &run.tasks[0].Stats
	eventually(t, func() bool { return a.Shed.Load() > 0 && a.Read.Load()+a.Shed.Load() > rowsPerSite*9/10 })
	run.sites.network.Heal("a")
	require.NoError(t, run.wait())
	rows := run.Report().Rows
	require.Equal(t, Rows{Read: 2*rowsPerSite - a.Shed.Load(), Shed: a.Shed.Load(), Written: rows.Read}, rows, "only a has the option")
}

func TestWhatIsShedLeavesTheIntakeLogWhileThereIsNoRoom(t *testing.T) {
	t.Parallel()
	for name, sink := range map[string]string{
		"in the outbox": `'connector' = 'blackhole'`,
		"in a sink":     `'connector' = 'http', 'url' = 'URL', 'format' = 'json', 'scope' = 'local'`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mended, mend := context.WithCancel(t.Context())
			hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				<-mended.Done()
				_, _ = io.Copy(io.Discard, r.Body)
			}))
			t.Cleanup(hook.Close)
			address := process.FreeAddress(t)
			run := start(t, fmt.Sprintf(`
				CREATE TABLE u (text STRING) WITH ('connector' = 'http', 'listen' = '%s', 'format' = 'json', 'intake.max-size' = '1 mb', 'scan.shed-after' = '50 ms');
				CREATE TABLE o (text STRING) WITH (%s);
				INSERT INTO o SELECT text FROM u;`, address, strings.Replace(sink, "URL", hook.URL, 1)), strings.Replace(twoSpokes, "t: {}", "u: {}", 1), 64<<10)
			for noise := make([]byte, 8<<10); run.tasks[0].Stats.Shed.Load() < 150; { // Over twice what the log holds.
				_, _ = rand.Read(noise)
				eventually(t, func() bool {
					answer, err := http.Post("http://"+address+"/u", "application/json", strings.NewReader(fmt.Sprintf(`{"text":"%x"}`, noise)))
					return err == nil && answer.Body.Close() == nil && answer.StatusCode == http.StatusNoContent
				})
			}
			eventually(t, func() bool {
				return name == "in a sink" || run.tasks[0].Status().Blocked == "its outbox is nearly full"
			})
			mend()
			run.sites.network.Heal("a")
			run.sites.redial("a")
		})
	}
}
