package datagen

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/format"
	"github.com/headwater/headwater/internal/option"
	"github.com/headwater/headwater/internal/scalar"
	"github.com/headwater/headwater/internal/testing/seed"
)

func TestMain(m *testing.M) {
	seed.Fix()
	os.Exit(m.Run())
}

// setup describes a table. Its options are written key=value, with spaces between them.
type setup struct {
	options    string
	site       string
	read       string // Names of columns, each a letter.
	blockBytes int
	form       batch.Form // Of the column s.
}

const columnNames = "bidstv"

func (s setup) construct() (connector.Source, error) {
	columns := format.Columns{Zone: time.UTC}
	for i, kind := range []batch.Kind{batch.Bool, batch.Int, batch.Double, batch.String, batch.Timestamp, batch.Interval} {
		columns.Declared = append(columns.Declared, batch.Field{Name: columnNames[i : i+1], Type: batch.Of(kind)})
	}
	columns.Declared[strings.IndexByte(columnNames, 's')].Type.Form = s.form
	for _, name := range s.read {
		columns.Read = append(columns.Read, strings.IndexRune(columnNames, name))
	}
	var list option.List
	for pair := range strings.FieldsSeq(s.options) {
		key, value, _ := strings.Cut(pair, "=")
		if strings.Contains(key, ".") {
			key = "fields." + key
		}
		list = append(list, option.Option{Key: key, Value: value})
	}
	table := connector.Table{Name: "t", Site: s.site, Options: option.NewReader(list, diag.Pos{}, nil), BlockBytes: s.blockBytes}
	source := Connector().NewSource(table, columns)
	return source, table.Options.Err()
}

func (s setup) open(t require.TestingT) (connector.Split, connector.Block) {
	source, err := s.construct()
	require.NoError(t, err)
	splits, err := source.Open()
	require.NoError(t, err)
	return splits[0], source.NewBlock()
}

func texts(rows *format.Rows) (all [][]string) {
	for i := range rows.Batch.Len {
		var row []string
		for _, v := range rows.Batch.Row(i) {
			row = append(row, string(scalar.AppendValue(nil, v, time.UTC)))
		}
		all = append(all, row)
	}
	return all
}

// all generates the whole table at full speed.
func (s setup) all(t require.TestingT) (rows [][]string) {
	s.options += " rows-per-second=unlimited"
	split, block := s.open(t)
	for {
		extent, err := split.Read(context.Background(), block)
		if errors.Is(err, io.EOF) {
			require.EqualValues(t, len(rows), extent.Done)
			return rows
		}
		require.NoError(t, err)
		rows = append(rows, texts(block.Decode())...)
	}
}

const everyKind = "rows-per-second=unlimited number-of-rows=60 i.null-rate=0.3 d.null-rate=0.3 d.min=-1 d.max=1 " +
	"s.null-rate=0.3 s.length=20 s.var-len=true t.start=2026-01-01T00:00:00 t.step=1s t.max-past=5s"

func TestValuesDependOnlyOnColumnAndRow(t *testing.T) {
	want := setup{options: everyKind, read: columnNames}.all(t)
	rapid.Check(t, func(t *rapid.T) {
		read := rapid.StringOfN(rapid.RuneFrom([]rune(columnNames)), 0, 4, -1).Draw(t, "read")
		var position []byte
		for row := 0; row < len(want); {
			split, block := setup{options: everyKind, read: read, blockBytes: rapid.IntRange(1, 1500).Draw(t, "block")}.open(t)
			if position != nil {
				require.NoError(t, split.Resume(position))
			}
			for reads := 0; reads < 2 && row < len(want); reads++ {
				extent, err := split.Read(t.Context(), block)
				require.NoError(t, err)
				rows := block.Decode()
				for i, got := range texts(rows) {
					require.EqualValues(t, row+1, rows.Origin.FirstLine+int64(rows.Origin.Records[i].Line))
					for c, name := range read {
						require.Equal(t, want[row][strings.IndexRune(columnNames, name)], got[c])
					}
					row++
				}
				position = extent.Position
			}
		}
	})
}

func TestValuesAndPositionArePinned(t *testing.T) {
	table := setup{options: everyKind, site: "lyon", read: columnNames}
	require.Equal(t, "true NULL NULL 5d4d0ad65ae28582d6 2026-01-01T00:00:00.079Z PT20H50M2.379969S", strings.Join(table.all(t)[1], " "))

	split, block := table.open(t)
	extent, err := split.Read(t.Context(), block)
	require.NoError(t, err)
	require.Equal(t, []byte{1, 0, 0, 0, 0, 0, 0, 0, 60}, extent.Position)
	require.Equal(t, "datagen:t", block.Decode().Origin.Split)
	require.ErrorContains(t, split.Resume([]byte{2, 0, 0, 0, 0, 0, 0, 0, 60}), "cannot resume datagen:t")
}

func TestSeedAndSiteChangeTheValues(t *testing.T) {
	base := setup{options: everyKind, read: "i"}.all(t)
	require.NotEqual(t, base, setup{options: everyKind + " seed=1", read: "i"}.all(t))
	require.NotEqual(t, base, setup{options: everyKind, read: "i", site: "lyon"}.all(t))
}

func TestChoicesAreAllMadeAndEvenly(t *testing.T) {
	for options, want := range map[string]string{
		"b.kind=random":                       "false true",
		"i.min=-1 i.max=1":                    "-1 0 1",
		"i.min=5 i.max=5 i.null-rate=0.5":     "5 NULL",
		"d.values=0.5,2":                      "0.5 2.0",
		"s.values=a,b s.null-rate=0.333":      "NULL a b",
		"s.cardinality=3":                     "s-0 s-1 s-2",
		"s.cardinality=2 s.length=3":          "000 001",
		"s.length=1":                          "0 1 2 3 4 5 6 7 8 9 a b c d e f",
		"t.values=2026-01-01,2026-01-02":      "2026-01-01T00:00:00Z 2026-01-02T00:00:00Z",
		"v.values=1s,2min":                    "PT1S PT2M",
		"b.values=true,false b.kind=sequence": "false true",
	} {
		const rows = 8000
		counts := map[string]int{}
		for _, row := range (setup{options: fmt.Sprint(options, " number-of-rows=", rows), read: options[:1]}).all(t) {
			counts[row[0]]++
		}
		require.Equal(t, strings.Fields(want), slices.Sorted(maps.Keys(counts)), options)
		for value, count := range counts {
			require.InEpsilon(t, rows/len(counts), count, 0.15, "%s: %s", options, value)
		}
	}
}

func TestShortestSequenceEndsTheTable(t *testing.T) {
	options := "i.kind=sequence i.start=-1 i.end=1 d.kind=sequence d.start=1 d.end=9 s.kind=sequence s.start=9 s.end=99 t.start=2026-01-01 t.step=1500us"
	require.Equal(t, [][]string{
		{"1.0", "9", "2026-01-01T00:00:00Z"},
		{"2.0", "10", "2026-01-01T00:00:00.001Z"},
		{"3.0", "11", "2026-01-01T00:00:00.003Z"},
	}, setup{options: options, read: "dst"}.all(t))
	require.Len(t, setup{options: "t.start=9999-12-30 t.step=1d", read: "t"}.all(t), 2)
}

func TestRowsLeaveWhenTheyAreDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		split, block := setup{options: "rows-per-second=450", read: "t"}.open(t)
		require.EqualValues(t, -1, split.Size())
		start := time.Now()
		for row := range 900 {
			extent, err := split.Read(t.Context(), block)
			require.NoError(t, err)
			require.WithinDuration(t, start.Add(time.Duration(row)*time.Second/450), time.Now(), time.Microsecond)
			require.Equal(t, time.Now(), extent.Arrived)
			require.Equal(t, []int64{time.Now().UnixMilli() * 1000}, block.Decode().Batch.Columns[0].Ints)
		}

		stalled := time.Now()
		time.Sleep(time.Second + time.Millisecond)
		extent, err := split.Read(t.Context(), block)
		require.NoError(t, err)
		require.Equal(t, 450, block.Decode().Batch.Len)
		require.WithinDuration(t, stalled.Add(time.Second/450), extent.Arrived, time.Microsecond, "waiting for the reader counts as latency")

		ctx, cancel := context.WithTimeout(t.Context(), time.Microsecond)
		defer cancel()
		_, err = split.Read(ctx, block)
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestHighRateGathersRows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		split, block := setup{options: "rows-per-second=1000000"}.open(t)
		start := time.Now()
		var extent connector.Extent
		for range 1 + 100 {
			var err error
			extent, err = split.Read(t.Context(), block)
			require.NoError(t, err)
		}
		require.Equal(t, 100*gatherTime, time.Since(start))
		require.InDelta(t, 100_000, extent.Done, 1)
	})
}

func TestOptions(t *testing.T) {
	for options, want := range map[string]string{
		"rows-per-second=${R} i.kind=${K} i.start=${A} i.end=5 d.min=${L} d.max=-1 t.start=${T} t.step=${S} b.values=${V}": "",
		"rows-per-second=0":           "must be at least",
		"x.min=1":                     "unknown option 'fields.x.min'",
		"s.min=1":                     "unknown option 'fields.s.min'",
		"i.min=2 i.max=1":             "option 'fields.i.max' is less than the min",
		"i.max=3000000000":            "option 'fields.i.max' cannot be",
		"i.kind=sequence i.start=1":   "option 'fields.i.end' is missing",
		"b.kind=sequence":             "cannot count in a column of type BOOLEAN",
		"i.values=1,two":              `holds "two", which is not of type INT`,
		"d.null-rate=2":               "must be from 0 to 1",
		"s.cardinality=11 s.length=1": "is too short for 11 different strings",
		"t.step=1s":                   "option 'fields.t.start' is missing",
		"t.start=noon t.step=1s":      `holds "noon"`,
		"t.start=2026-01-01 t.step=0": "at least one",
	} {
		if _, err := (setup{options: options, read: columnNames}).construct(); want == "" {
			require.NoError(t, err, options)
		} else {
			require.ErrorContains(t, err, want, options)
		}
	}
}

func BenchmarkGenerate(b *testing.B) {
	split, block := setup{options: "rows-per-second=unlimited s.cardinality=10000 t.start=2026-01-01 t.step=1us", read: "tsdi"}.open(b)
	b.ReportAllocs()
	rows := 0
	for b.Loop() {
		if _, err := split.Read(b.Context(), block); err != nil {
			b.Fatal(err)
		}
		rows += block.Decode().Batch.Len
	}
	b.ReportMetric(float64(rows)/b.Elapsed().Seconds(), "rows/s")
}

func TestForms(t *testing.T) {
	generate := func(form batch.Form, options string) [][]string {
		return setup{options: "number-of-rows=3 " + options, read: "s", form: form}.all(t)
	}
	require.Equal(t, [][]string{{`[1,2]`}, {`"a,b"`}, {"NULL"}}, generate(batch.JSON, `s.kind=sequence s.values=[1,2],"a,b",null`))
	require.Equal(t, [][]string{{"7"}, {"7"}, {"7"}}, generate(batch.JSON, "s.min=7 s.max=7"))
	require.Equal(t, [][]string{{"NULL"}, {"NULL"}, {"NULL"}}, generate(batch.JSON, "s.null-rate=1"))
	require.Equal(t, [][]string{{"/w=="}, {"aGk="}, {"/w=="}}, generate(batch.Binary, "s.kind=sequence s.values=/w==,aGk="))
	for want, s := range map[string]setup{
		"is needed, as the column holds JSON": {form: batch.JSON},
		"is not a list of JSON values":        {form: batch.JSON, options: "s.values=a,b"},
		"is not base64":                       {form: batch.Binary, options: "s.values=?"},
	} {
		_, err := s.construct()
		require.ErrorContains(t, err, want)
	}
}
