package headwatertest

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/format"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/option"
	"github.com/headwater/headwater/internal/rejects"
	"github.com/headwater/headwater/internal/residency"
	"github.com/headwater/headwater/internal/runtime"
)

const (
	connectorName = "memory"
	blockRows     = 1024
)

// inMemory returns the options by which a table uses memory. It keeps those of its watermark and its
// residency, and lets a test choose any dates. inside names the sinks that residency rules need not vouch for.
func inMemory(table *graph.Table, inside []string) option.List {
	options := option.List{{Key: "connector", Value: connectorName}, {Key: "scan.watermark.max-future", Value: "36500 d"}}
	for _, o := range table.Options {
		if strings.HasPrefix(o.Key, "scan.watermark.") {
			options = append(options, o)
		}
	}
	rules := residency.Options(table.Options)
	if sinks, set := rules.Find(residency.SinksOption); set {
		inside = append(slices.Clip(inside), sinks.Value)
	}
	if rules != nil && inside != nil {
		rules = append(rules, option.Option{Key: residency.SinksOption, Value: strings.Join(inside, ",")})
	}
	return append(options, rules...)
}

// instance is a table at a site.
type instance struct{ site, table string }

// memory holds the rows of all sources and sinks.
type memory struct {
	mu        sync.Mutex
	changed   chan struct{} // Closed, and replaced, at each change.
	fed       map[instance][]*batch.Batch
	ended     bool
	finite    map[string]bool // The tables that are reference data, and so end with what they have been fed.
	sinks     map[instance]*output
	discarded []Discard
}

type output struct {
	schema batch.Schema
	rows   [][]batch.Value
}

func newMemory() *memory {
	return &memory{changed: make(chan struct{}), finite: map[string]bool{}, fed: map[instance][]*batch.Batch{}, sinks: map[instance]*output{}}
}

func (m *memory) change(alter func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	alter()
	close(m.changed)
	m.changed = make(chan struct{})
}

func (m *memory) host() *runtime.Host {
	return &runtime.Host{
		Getenv: os.LookupEnv,
		Connectors: []connector.Connector{{
			Name: connectorName,
			NewSource: func(t connector.Table, columns format.Columns) connector.Source {
				return &source{memory: m, instance: instance{t.Site, t.Name}, columns: columns}
			},
			NewSink: func(t connector.Table, schema batch.Schema) connector.Sink {
				t.Options.Has("scan.watermark.max-future")
				return sink{m, instance{t.Site, t.Name}, schema}
			},
		}},
		Results: func(schema batch.Schema, _ *time.Location, _ bool) connector.Sink {
			return sink{m, instance{Hub, Printed}, schema}
		},
		Discarded: func(e rejects.Entry) { m.change(func() { m.discarded = append(m.discarded, discardOf(e)) }) },
	}
}

// feed reports false if the input has ended.
func (m *memory) feed(to instance, b *batch.Batch) (open bool) {
	m.change(func() {
		if open = !m.ended; open && b.Len > 0 {
			m.fed[to] = append(m.fed[to], b)
		}
	})
	return open
}

func (m *memory) end() { m.change(func() { m.ended = true }) }

// count returns how many rows a sink has, and a channel that closes when that may have changed.
func (m *memory) count(sink instance) (int, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sinks[sink] == nil {
		return 0, m.changed
	}
	return len(m.sinks[sink].rows), m.changed
}

func (m *memory) written(sink instance) (*batch.Batch, batch.Schema) {
	m.mu.Lock()
	defer m.mu.Unlock()
	out := m.sinks[sink]
	if out == nil {
		return &batch.Batch{}, nil
	}
	b := batch.New(out.schema)
	for _, row := range out.rows {
		b.AppendRow(row...)
	}
	return b, out.schema
}

func (m *memory) discards() []Discard {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.discarded)
}

// source is also its own one split. It is never resumed, as a test's fleet takes no checkpoints.
type source struct {
	*memory
	instance
	columns    format.Columns
	batch, row int // The next to read.
	line       int64
}

type block struct{ *format.Rows }

func (b block) Decode() *format.Rows { return b.Rows }

func (s *source) Live() bool                       { return true }
func (s *source) Open() ([]connector.Split, error) { return []connector.Split{s}, nil }
func (s *source) NewBlock() connector.Block        { return block{format.NewRows(s.columns.Schema())} }
func (s *source) Name() string                     { return s.table }
func (s *source) Size() int64                      { return -1 }
func (s *source) Resume([]byte) error              { return nil }
func (s *source) Close() error                     { return nil }

func (s *source) Read(ctx context.Context, into connector.Block) (connector.Extent, error) {
	for {
		s.mu.Lock()
		fed, ended, changed := s.fed[s.instance], s.ended, s.changed
		s.mu.Unlock()
		if s.batch < len(fed) {
			s.fill(into.Decode(), fed[s.batch])
			return connector.Extent{Arrived: time.Now()}, nil
		}
		if ended || s.finite[s.table] {
			return connector.Extent{}, io.EOF
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return connector.Extent{}, context.Cause(ctx)
		}
	}
}

func (s *source) fill(dst *format.Rows, from *batch.Batch) {
	dst.Reset(nil)
	dst.Origin.Split, dst.Origin.FirstLine = s.table, s.line+1
	var rows []uint32
	for ; s.row < from.Len && len(rows) < blockRows; s.row++ {
		dst.Origin.Records, rows = append(dst.Origin.Records, batch.Record{Line: uint32(len(rows))}), append(rows, uint32(s.row))
	}
	for i, column := range s.columns.Read {
		dst.Batch.Columns[i].AppendRows(from.Columns[column], rows)
	}
	if s.line += int64(len(rows)); s.row == from.Len {
		s.batch, s.row = s.batch+1, 0
	}
	dst.Seal()
}

// sink applies corrections, so it holds the rows that stand.
type sink struct {
	*memory
	instance
	schema batch.Schema
}

func (s sink) Write(b *batch.Batch) error {
	s.change(func() {
		if s.sinks[s.instance] == nil {
			s.sinks[s.instance] = &output{schema: s.schema}
		}
		out := s.sinks[s.instance]
		for i := range b.Len {
			row := b.Row(i)
			if len(b.Deleted) == 0 || !b.Deleted[i] {
				out.rows = append(out.rows, row)
			} else if j := slices.IndexFunc(out.rows, func(other []batch.Value) bool { return slices.Equal(row, other) }); j >= 0 {
				out.rows = slices.Delete(out.rows, j, j+1)
			}
		}
	})
	return nil
}

func (sink) Open([]byte) error           { return nil }
func (sink) Flush() error                { return nil }
func (sink) Checkpoint() ([]byte, error) { return []byte{}, nil }
func (sink) Sync() error                 { return nil }
func (sink) Close() error                { return nil }
