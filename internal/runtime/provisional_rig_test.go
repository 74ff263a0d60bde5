package runtime

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/connector/datagen"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/scalar"
	"github.com/headwater/headwater/internal/sql"
	"github.com/headwater/headwater/internal/topology"
)

const (
	rigWait  = 10 * time.Second
	setWait  = "SET 'global.max-wait' = '10 s';"
	rigTable = "CREATE TABLE t (ts TIMESTAMP(3), k BIGINT, v BIGINT, WATERMARK FOR ts AS ts) WITH ('connector' = 'datagen');"
)

type rigT interface {
	require.TestingT
	TempDir() string
	Cleanup(func())
}

// waitRig works the tasks of a fleet by hand, with a clock of its own. Times are in seconds.
type waitRig struct {
	t       rigT
	spokes  map[string]*Task
	links   map[string]*rigLink
	hub     *Task
	views   []*rigView // For each bare SELECT.
	records [][]byte
	now     time.Time
	due     time.Time // When the hub asked to be woken.
}

// rigLink is both ends of a channel.
type rigLink struct {
	frames    [][]byte
	delivered int
}

func (*rigLink) Rebase() (uint64, error) { return 0, nil }
func (*rigLink) Gauge() link.Gauge       { return link.Gauge{} }
func (*rigLink) Watch(func())            {}

func (l *rigLink) Append(_ context.Context, after uint64, frame []byte) (uint64, error) {
	l.frames = append(l.frames, frame)
	return after + 1, nil
}

func (*rigLink) Next(context.Context) ([]byte, uint64, error) { return nil, 0, os.ErrClosed }
func (*rigLink) Release(uint64)                               {}

// Append makes the rig the hub's log.
func (r *waitRig) Append(record []byte, base bool) error {
	if base {
		r.records = nil
	}
	r.records = append(r.records, slices.Clone(record))
	return nil
}

// rigView is a sink that applies changes. A row is its values, joined by spaces.
type rigView struct {
	corrections bool
	rows        map[string]int
	changes     []string
}

func (v *rigView) Write(b *batch.Batch) error {
	if v.corrections != (len(b.Deleted) == b.Len) {
		return fmt.Errorf("%d of %d rows say what they are", len(b.Deleted), b.Len)
	}
	for i := range b.Len {
		var cells []string
		for _, value := range b.Row(i) {
			if value.Type.Kind == batch.Timestamp {
				value = batch.Value{Type: batch.Of(batch.Int), Int: value.Int / progress.Second}
			}
			cells = append(cells, string(scalar.AppendValue(nil, value, time.UTC)))
		}
		row := strings.Join(cells, " ")
		if !v.corrections || !b.Deleted[i] {
			v.rows[row]++
			v.changes = append(v.changes, "+"+row)
		} else if v.changes = append(v.changes, "-"+row); v.rows[row] == 0 {
			return fmt.Errorf("%q is deleted, but is not there", row)
		} else if v.rows[row]--; v.rows[row] == 0 {
			delete(v.rows, row)
		}
	}
	return nil
}

func (*rigView) Open([]byte) error           { return nil }
func (*rigView) Flush() error                { return nil }
func (*rigView) Checkpoint() ([]byte, error) { return []byte{}, nil }
func (*rigView) Sync() error                 { return nil }
func (*rigView) Close() error                { return nil }

func newWaitRig(t rigT, queries string, sites ...string) *waitRig {
	r := &waitRig{t: t, spokes: map[string]*Task{}, links: map[string]*rigLink{}, now: time.Unix(1e9, 0)}
	r.join(queries, sites...)
	r.startHub(queries, sites...)
	return r
}

// rigPlans saves the property tests from compiling the same few pipelines for each run.
var rigPlans sync.Map

func (r *waitRig) plan(queries string, sites []string) *plan.Plan {
	key := fmt.Sprint(sites, queries)
	if p, ok := rigPlans.Load(key); ok {
		return p.(*plan.Plan)
	}
	g, err := sql.Compile(&diag.Source{Name: "p.sql", Text: rigTable + queries})
	require.NoError(r.t, err)
	layout := &topology.Topology{Sites: []topology.Site{{Name: "hub", Tier: topology.Hub}}}
	for _, name := range sites {
		layout.Sites = append(layout.Sites, topology.Site{Name: name, Tier: topology.Spoke, Sources: []topology.Instance{{Table: "t"}}})
	}
	p, err := plan.Fleet(g, layout, "hub", []string{"t"})
	require.NoError(r.t, err)
	rigPlans.Store(key, p)
	return p
}

func (r *waitRig) task(queries, at string, sites []string, stores Stores) *Task {
	p := r.plan(queries, sites)
	planned := p.Tasks[slices.IndexFunc(p.Tasks, func(task *plan.Task) bool { return task.Site.Name == at })]
	host := &Host{Connectors: []connector.Connector{datagen.Connector()}, Getenv: os.LookupEnv}
	task, err := NewFleetTask(p, planned, host, Terms{Results: func(_ batch.Schema, _ *time.Location, corrections bool, index int) connector.Sink {
		for len(r.views) <= index {
			r.views = append(r.views, &rigView{rows: map[string]int{}})
		}
		r.views[index].corrections = corrections
		return r.views[index]
	}})
	require.NoError(r.t, err)
	require.NoError(r.t, task.Open())
	stores.Outbox = func(*plan.Channel) (Outbox, error) { return r.links[at], nil }
	stores.Inbox = func(*plan.Channel, uint64) (Inbox, error) { return &rigLink{}, nil }
	stores.Rejects = filepath.Join(r.t.TempDir(), at+".jsonl")
	r.t.Cleanup(func() { require.NoError(r.t, task.Close()) })
	require.NoError(r.t, task.Restore(stores))
	task.ctx = context.Background()
	require.NoError(r.t, task.resume())
	return task
}

func (r *waitRig) join(queries string, sites ...string) {
	for _, site := range sites {
		r.links[site] = &rigLink{}
		r.spokes[site] = r.task(queries, site, []string{site}, Stores{})
	}
}

// startHub starts the hub's task, from a checkpoint of the one before if there is one.
func (r *waitRig) startHub(queries string, sites ...string) {
	if r.hub != nil {
		r.commit()
	}
	r.hub = r.task(queries, "hub", sites, Stores{Log: r, Records: r.records})
	r.tick()
}

func (r *waitRig) commit() {
	require.NoError(r.t, r.hub.beginCommit())
	require.NoError(r.t, r.hub.collectCommit(true))
}

// read gives a site one row.
func (r *waitRig) read(site string, at, k, v int64) {
	s := r.spokes[site].scans[0]
	b := batch.New(s.step.Schema)
	for i, f := range s.step.Schema {
		b.Columns[i].Append(batch.Value{Int: map[string]int64{"ts": at * progress.Second, "k": k, "v": v}[f.Name]})
	}
	b.Len = 1
	require.NoError(r.t, s.next.Rows(b))
}

// pass moves a site's watermark, and gives the hub what it sends.
func (r *waitRig) pass(site string, to int64) {
	if to != progress.End {
		to *= progress.Second
	}
	require.NoError(r.t, r.spokes[site].scans[0].advance(to))
	require.NoError(r.t, r.spokes[site].senders[0].seal())
	r.deliver(site)
}

func (r *waitRig) deliver(site string) {
	in := r.hub.receivers[slices.IndexFunc(r.hub.receivers, func(in *receiver) bool { return in.channel.From.Site.Name == site })]
	for l := r.links[site]; l.delivered < len(l.frames); l.delivered++ {
		in.fetched <- fetched{frame: l.frames[l.delivered]}
		require.NoError(r.t, in.consume())
		r.tick()
	}
}

func (r *waitRig) tick() {
	r.due = time.Time{}
	for _, c := range r.hub.clocked {
		at, err := c.tick(r.now)
		require.NoError(r.t, err)
		if !at.IsZero() && (r.due.IsZero() || at.Before(r.due)) {
			r.due = at
		}
	}
}

// sleep lets time pass, and wakes the hub only when it has asked for that.
func (r *waitRig) sleep(d time.Duration) {
	end := r.now.Add(d)
	for !r.due.IsZero() && !r.due.After(end) {
		if r.due.After(r.now) {
			r.now = r.due
		}
		r.tick()
	}
	r.now = end
}

// changes returns what the first sink has been given since the last call.
func (r *waitRig) changes() []string {
	changes := r.views[0].changes
	r.views[0].changes = nil
	return changes
}

// ifAllEnded returns the answers of queries without max-wait, had the sites sent nothing more.
func (r *waitRig) ifAllEnded(queries string) []*rigView {
	twin := &waitRig{t: r.t, links: map[string]*rigLink{}}
	twin.startHub(queries, slices.Sorted(maps.Keys(r.links))...)
	for _, in := range twin.hub.receivers {
		site := in.channel.From.Site.Name
		twin.links[site] = &rigLink{frames: r.links[site].frames}
		twin.deliver(site)
		for _, e := range in.streams {
			require.NoError(r.t, e.advance(progress.End))
		}
	}
	return twin.views
}
