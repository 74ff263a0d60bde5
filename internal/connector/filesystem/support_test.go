package filesystem

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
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
	"github.com/headwater/headwater/internal/testing/seed"
)

func TestMain(m *testing.M) {
	seed.Fix()
	os.Exit(m.Run())
}

func testSchema() batch.Schema {
	return batch.Schema{{Name: "id", Type: batch.Of(batch.BigInt)}, {Name: "note", Type: batch.Of(batch.String)}}
}

func testColumns() format.Columns {
	return format.Columns{Declared: testSchema(), Read: []int{0, 1}, Zone: time.UTC}
}

func optionList(dir string, pairs ...string) (list option.List) {
	at := diag.Pos{Source: &diag.Source{Name: filepath.Join(dir, "pipeline.sql")}}
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, option.Option{Key: pairs[i], Value: pairs[i+1], KeyPos: at, ValuePos: at})
	}
	return list
}

// tableIn returns a table that a pipeline in dir declares, with options given as keys and values.
func tableIn(dir string, pairs ...string) connector.Table {
	return connector.Table{
		Name: "t", Site: "lyon", Zone: time.UTC,
		Formats: []format.Format{csv.Format(), jsonl.Format()},
		Options: option.NewReader(optionList(dir, pairs...), diag.Pos{}, func(string) (string, bool) { return "", false }),
	}
}

func put(t require.TestingT, dir, name string, data []byte) {
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, data, 0o666))
}

// pack compresses each text as a member of its own.
func pack(t require.TestingT, kind compression, texts ...string) []byte {
	var out bytes.Buffer
	c, err := newCompressor(kind)
	require.NoError(t, err)
	for _, text := range texts {
		if c == nil {
			out.WriteString(text)
			continue
		}
		c.Reset(&out)
		_, err := io.WriteString(c, text)
		require.NoError(t, errors.Join(err, c.Close()))
	}
	return out.Bytes()
}

func sourceOf(t require.TestingT, table connector.Table) connector.Source {
	source := Connector().NewSource(table, testColumns())
	require.NoError(t, table.Options.Err())
	return source
}

// reading is one split and a block to read it into.
type reading struct {
	connector.Split
	block connector.Block
	last  connector.Extent
}

func openAll(t require.TestingT, table connector.Table) (readings []*reading) {
	source := sourceOf(t, table)
	splits, err := source.Open()
	require.NoError(t, err)
	block := source.NewBlock()
	for _, s := range splits {
		readings = append(readings, &reading{Split: s, block: block})
	}
	return readings
}

func openOne(t require.TestingT, table connector.Table) *reading {
	readings := openAll(t, table)
	require.Len(t, readings, 1)
	return readings[0]
}

// next reads one block, and describes its rows and rejects in the order of their lines.
func (r *reading) next(ctx context.Context) ([]string, error) {
	extent, err := r.Read(ctx, r.block)
	if err != nil {
		return nil, err
	}
	r.last = extent
	return describe(r.block.Decode()), nil
}

func describe(rows *format.Rows) (lines []string) {
	origin, bad := rows.Origin, rows.Bad
	rejectBefore := func(line uint32) {
		for ; len(bad) > 0 && bad[0].Record.Line < line; bad = bad[1:] {
			at := bad[0].Record
			lines = append(lines, fmt.Sprintf("%s:%d bad %.12q: %s", origin.Split, origin.FirstLine+int64(at.Line), origin.Raw[at.Start:at.End], bad[0].Reason))
		}
	}
	for i, at := range origin.Records {
		rejectBefore(at.Line)
		row := rows.Batch.Row(i)
		lines = append(lines, fmt.Sprintf("%s:%d %d %.12q", origin.Split, origin.FirstLine+int64(at.Line), row[0].Int, row[1].Text))
	}
	rejectBefore(^uint32(0))
	return lines
}

// rest reads to the end and closes the split. The error is nil at a proper end.
func (r *reading) rest() (all []string, err error) {
	defer r.Close()
	for {
		lines, err := r.next(context.Background())
		if errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return all, err
		}
		all = append(all, lines...)
	}
}

func (r *reading) mustRest(t require.TestingT) []string {
	lines, err := r.rest()
	require.NoError(t, err)
	return lines
}

func jsonRows(from, to int) string {
	var text bytes.Buffer
	for id := from; id < to; id++ {
		fmt.Fprintf(&text, "{\"id\":%d,\"note\":\"n\"}\n", id)
	}
	return text.String()
}
