package residency_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/catalog"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/frame"
	"github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/runtime"
	"github.com/headwater/headwater/internal/shelf"
	"github.com/headwater/headwater/internal/sql"
	"github.com/headwater/headwater/internal/topology"
)

func planIn(t *testing.T, dir, text, sites string, placement plan.Placement) (*plan.Plan, error) {
	g, err := sql.Compile(&diag.Source{Name: filepath.Join(dir, "p.sql"), Text: text})
	require.NoError(t, err, text)
	return plan.New(g, parseSites(t, dir, sites), placement)
}

func parseSites(t *testing.T, dir, sites string) *topology.Topology {
	parsed, err := topology.Parse(&diag.Source{Name: filepath.Join(dir, "t.yaml"), Text: sites})
	require.NoError(t, err)
	return parsed
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
	}
}

// tape keeps the frames of a channel.
type tape struct {
	frames [][]byte
	played int
}

func (p *tape) Append(_ context.Context, _ uint64, data []byte) (uint64, error) {
	p.frames = append(p.frames, slices.Clone(data))
	return uint64(len(p.frames)), nil
}

func (p *tape) Next(ctx context.Context) ([]byte, uint64, error) {
	if p.played == len(p.frames) {
		<-ctx.Done()
		return nil, 0, ctx.Err()
	}
	p.played++
	return p.frames[p.played-1], uint64(p.played), nil
}

func (p *tape) Rebase() (uint64, error) { return uint64(len(p.frames)), nil }
func (*tape) Gauge() link.Gauge         { return link.Gauge{} }
func (*tape) Watch(func())              {}
func (*tape) Release(uint64)            {}

// crossing is a value that went from one site to another, in a row, a partial or a watermark.
type crossing struct {
	from, to *topology.Site
	column   string
	batch.Value
}

// run runs the tasks of a plan one after another. It returns what they print, sorted, and all that they send.
func run(t *testing.T, dir string, p *plan.Plan) (printed []string, crossed []crossing) {
	var out bytes.Buffer
	host := catalog.NewHost(nil, &out, func(string) (string, bool) { return "", false })
	host.Tuning, host.Stdout = runtime.Tuning{Workers: 1, BlockBytes: 150}, io.Discard
	tapes := map[*plan.Channel]*tape{}
	for _, c := range p.Channels {
		tapes[c] = &tape{}
	}
	stores := runtime.Stores{
		Outbox:  func(c *plan.Channel) (runtime.Outbox, error) { return tapes[c], nil },
		Inbox:   func(c *plan.Channel, _ uint64) (runtime.Inbox, error) { return tapes[c], nil },
		Rejects: filepath.Join(dir, "rejects.jsonl"),
	}
	stores.Borrow = func(supply *plan.Supply) (shelf.Ask, error) {
		reader := runtime.ReferenceReader{Supply: supply, Host: host, Rejects: stores.Rejects}
		s := shelf.New(shelf.Config{Table: supply.Reference.Table.Name, Read: reader.Read})
		return s.Answer, s.Stock(t.Context())
	}
	for _, planned := range p.Tasks {
		task, err := runtime.NewTask(p, planned, host, &runtime.Latencies{})
		require.NoError(t, err)
		require.NoError(t, task.Open())
		require.NoError(t, task.Restore(stores))
		require.NoError(t, task.Run(t.Context()))
		require.NoError(t, task.Close())
	}
	for _, c := range p.Channels {
		crossed = append(crossed, decode(t, p, c, tapes[c].frames)...)
	}
	return slices.Sorted(strings.Lines(out.String())), crossed
}

func decode(t *testing.T, p *plan.Plan, c *plan.Channel, frames [][]byte) (crossed []crossing) {
	var streams []frame.Stream
	for _, receive := range c.Streams {
		streams = append(streams, frame.Stream{Schema: receive.Inputs[0].Schema, Origins: receive.Inputs[0].Raw(p.Placement)})
	}
	note := func(column string, v batch.Value) {
		crossed = append(crossed, crossing{c.From.Site, c.To.Site, column, v})
	}
	mark := func(to progress.Time) {
		if to != progress.Start && to != progress.End {
			note("a watermark", batch.Value{Type: batch.Of(batch.Timestamp), Int: to})
		}
	}
	decoder := frame.NewDecoder(streams, p.ChannelFingerprint(c))
	for _, data := range frames {
		_, err := decoder.Decode(data, func(stream int, b *batch.Batch) error {
			for row := range b.Len {
				for i, v := range b.Row(row) {
					note(streams[stream].Schema[i].Name, v)
				}
			}
			if b.Origin != nil {
				for _, to := range b.Origin.Marks {
					mark(to)
				}
			}
			return nil
		}, func(_ int, to progress.Time) error { mark(to); return nil })
		require.NoError(t, err)
	}
	return crossed
}
