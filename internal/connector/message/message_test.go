package message_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/connector/message"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/format"
	"github.com/headwater/headwater/internal/format/csv"
	"github.com/headwater/headwater/internal/format/jsonl"
	"github.com/headwater/headwater/internal/option"
	"github.com/headwater/headwater/internal/scalar"
)

var (
	kind = connector.Messages{Properties: []connector.Property{
		{Name: "topic", Field: connector.TopicField, Writable: true}, {Name: "offset", Field: connector.NumberField},
	}}
	schema = batch.Schema{{Name: "topic", Type: batch.Of(batch.String)}, {Name: "n", Type: batch.Of(batch.Int)}, {Name: "s", Type: batch.Of(batch.String)}}
)

func table(name, key string) connector.Table {
	return connector.Table{
		Formats: []format.Format{jsonl.Format(), csv.Format()}, Zone: time.UTC, Metadata: []connector.Metadatum{{Column: 0, Key: key}},
		Options: option.NewReader(option.List{{Key: "format", Value: name}}, diag.Pos{}, nil),
	}
}

// decode returns each row, and then each bad one, after its message's number.
func decode(t testing.TB, name string, files bool, payloads ...string) (lines []string) {
	tb, kind := table(name, "topic"), kind
	kind.Files = files
	b := message.NewDecoder(tb, format.Columns{Declared: schema, Read: []int{0, 1, 2}, Zone: time.UTC}, kind).NewBlock()
	require.NoError(t, tb.Options.Err())
	var rows *format.Rows
	for range 2 { // A block is reused.
		b.Reset("split")
		for i, p := range payloads {
			b.Add(&connector.Message{Payload: []byte(p), Topic: fmt.Sprint("t", i), Number: int64(10 + 2*i)})
		}
		records, known := b.Tally()
		if rows = b.Decode(); known {
			require.Equal(t, rows.Batch.Len+len(rows.Bad), records)
		}
	}
	for row := range rows.Batch.Len {
		line := fmt.Sprint(rows.Origin.FirstLine + int64(rows.Origin.Records[row].Line))
		for _, v := range rows.Batch.Row(row) {
			line += " " + string(scalar.AppendValue(nil, v, time.UTC))
		}
		lines = append(lines, line)
	}
	for _, bad := range rows.Bad {
		lines = append(lines, fmt.Sprintf("%d bad %s", rows.Origin.FirstLine+int64(bad.Record.Line), rows.Origin.Raw[bad.Record.Start:bad.Record.End]))
	}
	return lines
}

func TestJSONPayloads(t *testing.T) {
	require.Equal(t, []string{"10 t0 1 a", "12 t1 2 b", "14 t2 3 c,]", "14 t2 4 d", "20 t5 5 e", "20 t5 6 f", `18 bad [{"n":9}`, `22 bad {"n":"x"}`},
		decode(t, "json", false, `{"n":1,"s":"a"}`, "{\n\t\"n\": 2,\r\n\t\"s\": \"b\"\n}\n", "[\n{\"n\":3,\"s\":\"c,]\"},\n{\"n\":4,\n\"s\":\"d\"}]", "",
			`[{"n":9}`, "{\"n\":5,\"s\":\"e\"}\n{\"n\":6,\"s\":\"f\"}\n", `{"n":"x"}`))
}

func TestAnOpenQuoteStaysInItsMessage(t *testing.T) {
	require.Equal(t, []string{"10 t0 1 a", "16 t3 4 x\ny", `12 bad 2,"b`, `14 bad 3,c",`}, decode(t, "csv", false, "1,a", `2,"b`, `3,c",`, "4,\"x\ny\""))
}

func TestEachFileHasItsOwnHeader(t *testing.T) {
	require.Equal(t, []string{"10 t0 1 a", "12 t1 2 b", "14 bad 3,c"}, decode(t, "csv", true, "n,s\n1,a\n", "s,n\nb,2", "3,c"))
}

func TestOrdinaryPayloads(t *testing.T) {
	require.Equal(t, []string{"10 t0 1 a", "12 t1 2 ü", "14 t2 3 c"},
		decode(t, "csv", true, "\xff\xfes\x00\t\x00n\x00\n\x00a\x00\t\x001\x00", "Title\r\nN;S\r\n2,0;\xfc\r\n;\r\n", "n,s\r3,c\r"))
	require.Equal(t, []string{"10 t0 NULL NULL", "12 t1 1 NULL", "12 t1 2 NULL", "14 t2 3 NULL"},
		decode(t, "json", false, "{\x00}\x00", "{\n \"n\": 1\n}\n{\n \"n\": 2\n}", `{"n":3}`))
}

func FuzzPayloadsStayApart(f *testing.F) {
	f.Add(`[{"n":1},`, true)
	f.Add("{\n\"s\":\"\\", true)
	f.Add(`1,"a`, false)
	f.Fuzz(func(t *testing.T, payload string, isJSON bool) {
		name, sound := "csv", "7,z"
		if isJSON {
			name, sound = "json", `{"n":7,"s":"z"}`
		}
		require.Subset(t, decode(t, name, false, sound, payload, sound), []string{"10 t0 7 z", "14 t2 7 z"})
	})
}

func TestRowsBecomeMessages(t *testing.T) {
	tb, b := table("json", "topic"), batch.New(schema)
	e := message.NewEncoder(tb, schema, kind)
	require.NoError(t, tb.Options.Err())
	b.AppendRow(batch.Value{Text: "own"}, batch.Value{Int: 1}, batch.Value{Text: "a\nb"})
	b.AppendRow(batch.Value{Null: true}, batch.Value{Int: 2}, batch.Value{Null: true})
	var w codec.Writer
	require.NoError(t, e.Each(b, connector.Message{Topic: "usual", QoS: 2}, func(_ int, m *connector.Message) error {
		message.Write(&w, m)
		return nil
	}))
	var got []string
	for r, m := codec.NewReader(w.Buf), (connector.Message{}); r.Len() > 0; {
		message.Read(r, &m)
		got = append(got, fmt.Sprintf("%s %d %s", m.Topic, m.QoS, m.Payload))
	}
	require.Equal(t, []string{`own 2 {"n":1,"s":"a\nb"}`, `usual 2 {"n":2,"s":null}`}, got)
}

func TestWrongMetadataIsRefused(t *testing.T) {
	for key, want := range map[string]string{"topik": "has no METADATA 'topik'", "offset": `does not fit column "topic"`} {
		tb := table("json", key)
		message.NewEncoder(tb, schema, kind)
		require.ErrorContains(t, tb.Options.Err(), want)
	}
}
