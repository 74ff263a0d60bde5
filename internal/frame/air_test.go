package frame

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/aggregate"
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec/codectest"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/testing/shared"
)

// The air-quality files have a row for every hour of 1,461 days from 1 March 2013.
const (
	airDays  = 1461
	airStart = 1_362_096_000 * progress.Second
	pm25     = 5 // A column.
)

var airSchema = codectest.Schema(slices.Concat(
	slices.Repeat([]batch.Kind{batch.Int}, 5),
	slices.Repeat([]batch.Kind{batch.Double}, 10),
	[]batch.Kind{batch.String, batch.Double, batch.String})...)

// readStation returns a station's rows and the size of its gzipped file.
func readStation(t testing.TB, name string) (*batch.Batch, int) {
	file, err := os.ReadFile(filepath.Join(shared.Path(t, "data/air"), name+".csv.gz"))
	require.NoError(t, err)
	text, err := gzip.NewReader(bytes.NewReader(file))
	require.NoError(t, err)
	records, err := csv.NewReader(text).ReadAll()
	require.NoError(t, err)
	b := batch.New(airSchema)
	b.Len, b.Origin = len(records)-1, &batch.Origin{Split: name, FirstLine: 2}
	b.Records = batch.Sequence(nil, b.Len)
	for row, record := range records[1:] {
		b.Origin.Records = append(b.Origin.Records, batch.Record{Line: uint32(row)})
		for i, field := range record {
			number, _ := strconv.ParseFloat(field, 64)
			b.Columns[i].Append(batch.Value{Null: field == "NA", Int: int64(number), Float: number, Text: field})
		}
	}
	return b, len(file)
}

// dailyPartials returns each day's end and its partials of COUNT(*) and COUNT, AVG and MAX of PM2.5.
func dailyPartials(t testing.TB, rows *batch.Batch) (batch.Schema, *batch.Batch) {
	schema, days := codectest.Schema(batch.Timestamp), make([]uint32, rows.Len)
	partials := batch.New(schema)
	for day := range int64(airDays) {
		partials.AppendRow(batch.Value{Int: airStart + (day+1)*progress.Day})
	}
	for hour := range days {
		days[hour] = uint32(hour / 24)
	}
	for i, name := range []string{"COUNT", "COUNT", "AVG", "MAX"} {
		args := min(i, 1)
		f, err := aggregate.Bind(name, false, codectest.Types(airSchema[pm25:pm25+args]))
		require.NoError(t, err)
		state, columns := f.NewState(), batch.New(f.Partial()).Columns
		state.Grow(airDays)
		state.Add(days, rows.Records, rows.Columns[pm25:pm25+args])
		state.Export(batch.Sequence(nil, airDays), columns)
		schema, partials.Columns = append(schema, f.Partial()...), append(partials.Columns, columns...)
	}
	return schema, partials
}

// sendInTen returns the bytes that rows take in ten frames.
func sendInTen(t testing.TB, stream Stream, rows *batch.Batch) (size int) {
	b, part := NewBuilder([]Stream{stream}), batch.New(stream.Schema)
	for chunk := range slices.Chunk(batch.Sequence(nil, rows.Len), rows.Len/10+1) {
		part.Select(rows, chunk)
		b.Add(0, part)
		b.Advance(0, airStart+int64(chunk[0]))
		size += len(build(t, b))
	}
	return size
}

func TestAirQualitySizes(t *testing.T) {
	for _, station := range []string{"Dongsi", "Huairou"} {
		rows, gzipped := readStation(t, station)
		raw := sendInTen(t, Stream{airSchema, true}, rows)
		schema, partials := dailyPartials(t, rows)
		daily := sendInTen(t, Stream{Schema: schema}, partials)
		t.Logf("%s: %d bytes gzipped, %d as raw rows, %d as daily partials", station, gzipped, raw, daily)
		require.Less(t, raw, gzipped*2/3)
		require.Less(t, daily, 10_000)
	}
}

func BenchmarkAirQuality(b *testing.B) {
	rows, _ := readStation(b, "Dongsi")
	streams := []Stream{{airSchema, true}}
	builder, decoder, part := NewBuilder(streams), NewDecoder(streams, header.Fingerprint), batch.New(airSchema)
	for _, n := range []int{1, 6000} {
		part.Select(rows, rows.Records[:n])
		var data []byte
		b.Run("build/"+strconv.Itoa(n), func(b *testing.B) {
			b.SetBytes(int64(part.Size()))
			b.ReportAllocs()
			for b.Loop() {
				builder.Add(0, part)
				data = build(b, builder)
			}
		})
		b.Run("decode/"+strconv.Itoa(n), func(b *testing.B) {
			builder.Add(0, part)
			data = build(b, builder)
			b.SetBytes(int64(part.Size()))
			b.ReportAllocs()
			for b.Loop() {
				_, err := decoder.Decode(data, func(int, *batch.Batch) error { return nil }, nil)
				require.NoError(b, err)
			}
		})
	}
}
