package printer

import (
	"bytes"
	"io"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/format"
	"github.com/headwater/headwater/internal/format/csv"
	"github.com/headwater/headwater/internal/format/jsonl"
	"github.com/headwater/headwater/internal/option"
)

func printTo(w io.Writer, options ...option.Option) (connector.Sink, *batch.Batch, error) {
	schema := batch.Schema{{Name: "n", Type: batch.Of(batch.Int)}}
	table := connector.Table{
		Options: option.NewReader(options, diag.Pos{}, nil), Zone: time.UTC, Stdout: w,
		Formats: []format.Format{csv.Format(), jsonl.Format()},
	}
	rows := batch.New(schema)
	rows.AppendRow(batch.Value{Int: 1})
	rows.AppendRow(batch.Value{Int: 2})
	sink := Connector().NewSink(table, schema)
	return sink, rows, table.Options.Err()
}

func TestPrint(t *testing.T) {
	for want, options := range map[string][]option.Option{
		"{\"n\":1}\n{\"n\":2}\n":   nil,
		"hot> n\nhot> 1\nhot> 2\n": {{Key: "format", Value: "csv"}, {Key: "print-identifier", Value: "hot"}},
	} {
		var out bytes.Buffer
		sink, rows, err := printTo(&out, options...)
		require.NoError(t, err)
		require.NoError(t, sink.Open(nil))
		require.NoError(t, sink.Write(rows))
		state, err := sink.Checkpoint()
		require.NoError(t, err)
		require.NotNil(t, state)
		require.Equal(t, want, out.String())
	}
	_, _, err := printTo(io.Discard, option.Option{Key: "standard-error", Value: "true"})
	require.ErrorContains(t, err, "option 'standard-error' cannot be 'true'")
}

func TestClosedPipeStopsTheSink(t *testing.T) {
	reader, writer := io.Pipe()
	require.NoError(t, reader.Close())
	sink, rows, err := printTo(writer)
	require.NoError(t, err)
	for i := 0; i < bufferBytes && err == nil; i++ {
		err = sink.Write(rows)
	}
	require.ErrorIs(t, err, io.ErrClosedPipe, "the buffer is bounded")
	require.ErrorIs(t, sink.Close(), io.ErrClosedPipe)
}

func TestTable(t *testing.T) {
	schema := batch.Schema{
		{Name: "at", Type: batch.Of(batch.Timestamp)}, {Name: "city", Type: batch.Of(batch.String)},
		{Name: "n", Type: batch.Of(batch.BigInt)}, {Name: "mean", Type: batch.Of(batch.Double)},
	}
	noon := time.Date(2026, 1, 1, 11, 0, 0, 0, time.UTC).UnixMicro()
	first, second := batch.New(schema), batch.New(schema)
	first.AppendRow(batch.Value{Int: noon}, batch.Value{Text: "北京"}, batch.Value{Int: 7}, batch.Value{Float: 100.0 / 3})
	first.AppendRow(batch.Value{Int: noon + 250_000}, batch.Value{Text: "São Paulo"}, batch.Value{Null: true}, batch.Value{Float: 2})
	second.AppendRow(batch.Value{Null: true}, batch.Value{Text: "a\x1b[2J\n\u202eb"}, batch.Value{Int: -1}, batch.Value{Float: 0.5})

	var out bytes.Buffer
	sink := NewTable(&out, schema, time.FixedZone("", 3600))
	require.NoError(t, sink.Open(nil))
	require.NoError(t, sink.Flush())
	require.Empty(t, out.String(), "the header waits for the rows that set its widths")
	require.NoError(t, sink.Write(first))
	require.NoError(t, sink.Write(second))
	require.NoError(t, sink.Close())
	require.Equal(t, strings.TrimPrefix(`
at                       city            n      mean
───────────────────────  ─────────  ──────  ────────
2026-01-01 12:00:00.000  北京            7   33.3333
2026-01-01 12:00:00.250  São Paulo    NULL       2.0
NULL                     a\x1b[2J\n\u202eb      -1       0.5
`, "\n"), out.String())
}

func TestEmptyTableShowsItsHeader(t *testing.T) {
	var out bytes.Buffer
	sink := NewTable(&out, batch.Schema{{Name: "a\tb", Type: batch.Of(batch.String)}}, nil)
	require.NoError(t, sink.Open(nil))
	require.NoError(t, sink.Close())
	require.Equal(t, "a\\tb\n─────\n", out.String())
}

func TestShortDoubles(t *testing.T) {
	for f, want := range map[float64]string{
		0: "0.0", 0.30000000000000004: "0.3", -21.37: "-21.37", 0.000123456789: "0.000123457", 9.9999999: "10.0",
		123456789.25: "123456789.2", 1.23456789e-7: "1.23457e-07", 1e300: "1e+300", math.Inf(-1): "-Infinity",
	} {
		require.Equal(t, want, string(appendShort(nil, f)))
	}
}

func TestTableShowsCorrectionsFirst(t *testing.T) {
	var out bytes.Buffer
	schema := batch.Schema{{Name: "missing", Type: batch.Of(batch.String)}, {Name: "n", Type: batch.Of(batch.Int)}}
	sink, b := NewTable(&out, schema, nil), batch.New(schema)
	b.AppendRow(batch.Value{Text: "pune"}, batch.Value{Int: 2})
	b.AppendRow(batch.Value{}, batch.Value{Int: 3})
	b.Deleted = []bool{true, false}
	require.NoError(t, sink.Open(nil))
	require.NoError(t, sink.Write(b))
	require.NoError(t, sink.Close())
	require.Equal(t, `_op     missing       n
──────  ───────  ──────
delete  pune          2
insert                3
`, out.String())
}

func TestTableShowsBytesInBase64(t *testing.T) {
	schema := batch.Schema{{Name: "b", Type: batch.Type{Kind: batch.String, Form: batch.Binary}}}
	rows := batch.New(schema)
	rows.AppendRow(batch.Value{Text: "\xff\x1b"})
	var out bytes.Buffer
	sink := NewTable(&out, schema, nil)
	require.NoError(t, sink.Open(nil))
	require.NoError(t, sink.Write(rows))
	require.NoError(t, sink.Close())
	require.Equal(t, "b\n─────\n/xs=\n", out.String())
}
