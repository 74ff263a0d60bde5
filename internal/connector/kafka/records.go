package kafka

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/connector/message"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/format"
)

const (
	keyFormatKey   = "key.format"
	keyFieldsKey   = "key.fields"
	keyPrefixKey   = "key.fields-prefix"
	valueFormatKey = "value.format"
	includeKey     = "value.fields-include"
)

// side is the key or the value of a table's records, as a table of its own.
type side struct {
	table   connector.Table
	kind    connector.Messages
	columns []int // Its columns' indexes in the whole table.
	schema  batch.Schema
}

// readSides divides a table's columns. The key has none unless there is a 'key.format'. An upsert's
// is the PRIMARY KEY.
func readSides(table connector.Table, schema batch.Schema, upsert bool) (key, value side) {
	options := table.Options
	key, value = side{table: table, kind: connector.Messages{FormatPrefix: "key."}}, side{table: table, kind: messages}
	key.table.Metadata, key.table.Corrections, value.table.Metadata = nil, false, nil
	if value.table.Corrections = table.Corrections && !upsert; options.Has(valueFormatKey) {
		if value.kind.FormatPrefix = "value."; options.Has("format") {
			options.Fail("format", "cannot be given together with '"+valueFormatKey+"'", "remove one of them, as they mean the same")
		}
	}
	key.columns = keyColumns(table, schema, upsert)
	prefix, apart := options.String(keyPrefixKey, ""), options.Choice(includeKey, "ALL", "ALL", "EXCEPT_KEY") == "EXCEPT_KEY"
	if prefix != "" && !apart {
		options.Fail(keyPrefixKey, "needs the key's columns left out of the value", "add '"+includeKey+"' = 'EXCEPT_KEY'")
	}
	for _, index := range key.columns {
		f, prefixed := schema[index], false
		if f.Name, prefixed = strings.CutPrefix(f.Name, prefix); !prefixed {
			options.Fail(keyPrefixKey, fmt.Sprintf("is not how the key's column %q starts", f.Name), "rename the column to "+prefix+f.Name)
		}
		key.schema = append(key.schema, f)
	}
	for index, f := range schema {
		if apart && slices.Contains(key.columns, index) {
			continue
		}
		for _, m := range table.Metadata {
			if m.Column == index {
				m.Column = len(value.columns)
				value.table.Metadata = append(value.table.Metadata, m)
			}
		}
		value.columns, value.schema = append(value.columns, index), append(value.schema, f)
	}
	return key, value
}

func keyColumns(table connector.Table, schema batch.Schema, upsert bool) (columns []int) {
	options := table.Options
	stored := func(index int) bool {
		return !slices.ContainsFunc(table.Metadata, func(m connector.Metadatum) bool { return m.Column == index })
	}
	switch listed := options.Has(keyFieldsKey); {
	case upsert && listed:
		options.Fail(keyFieldsKey, "does not apply to upsert-kafka, whose key is the PRIMARY KEY", "remove it")
	case upsert && (len(table.Key) == 0 || slices.ContainsFunc(table.Key, func(index int) bool { return !stored(index) })):
		options.Fail("connector", "selects upsert-kafka, which needs a PRIMARY KEY of columns that are not METADATA", "add one, as in PRIMARY KEY (id) NOT ENFORCED")
	case upsert:
		options.Require(keyFormatKey, "json")
		return table.Key
	case listed:
		options.Require(keyFormatKey, "json")
	case options.Has(keyFormatKey):
		options.Require(keyFieldsKey, schema[0].Name)
	}
	names := list(options.String(keyFieldsKey, ""), ";")
	if options.Has(keyFieldsKey) && (len(names) == 0 || !options.Known(keyFieldsKey)) {
		options.Fail(keyFieldsKey, "must name columns, without variables", "write as in 'shop;item'")
	}
	for _, name := range names {
		index := slices.IndexFunc(schema, func(f batch.Field) bool { return f.Name == name })
		if index < 0 {
			index = slices.IndexFunc(schema, func(f batch.Field) bool { return strings.EqualFold(f.Name, name) })
		}
		switch {
		case index < 0 || !stored(index):
			options.Fail(keyFieldsKey, fmt.Sprintf("names %q, which is not a stored column", name), diag.Suggest(name, "columns", schema.Names()))
		case slices.Contains(columns, index):
			options.Fail(keyFieldsKey, fmt.Sprintf("names %q twice", name), "remove one")
		default:
			columns = append(columns, index)
		}
	}
	return columns
}

// decoder makes the blocks of a source.
type decoder struct {
	keys, values *message.Decoder // keys is nil unless a column that is read is only in the key.
	schema       batch.Schema
	inKey        []bool // For each column of schema.
}

func newDecoder(table connector.Table, columns format.Columns) *decoder {
	key, value := readSides(table, columns.Declared, false)
	d := &decoder{schema: columns.Schema()}
	ofKey, ofValue := columns, columns
	ofKey.Declared, ofKey.Read, ofKey.Spare = key.schema, nil, 0
	ofValue.Declared, ofValue.Read, ofValue.Spare = value.schema, nil, 0
	for i, index := range columns.Read {
		of, at := &ofValue, slices.Index(value.columns, index)
		if d.inKey = append(d.inKey, at < 0); at < 0 {
			of, at = &ofKey, slices.Index(key.columns, index)
		}
		if of.Read = append(of.Read, at); i >= len(columns.Read)-columns.Spare {
			of.Spare++
		}
	}
	if d.values = message.NewDecoder(value.table, ofValue, value.kind); len(key.columns) > 0 {
		if keys := message.NewDecoder(key.table, ofKey, key.kind); len(ofKey.Read) > 0 {
			d.keys = keys
		}
	}
	return d
}

// block is a connector.Block of one partition's records.
type block struct {
	*decoder
	keys, values *message.Block
	first        int64 // The offset of the first record.
	message      connector.Message
	position     []byte

	rows *format.Rows // For those of keys and values together.
	kept []uint32
}

func (d *decoder) newBlock() *block {
	b := &block{decoder: d, values: d.values.NewBlock()}
	if d.keys != nil {
		b.keys, b.rows = d.keys.NewBlock(), format.NewRows(d.schema)
	}
	return b
}

func (b *block) reset(split string) {
	if b.values.Reset(split); b.keys != nil {
		b.keys.Reset(split)
	}
}

// add reports false if b is full. A tombstone makes no row.
func (b *block) add(r *kgo.Record) bool {
	if b.values.Len() == 0 {
		b.first = r.Offset
	} else if b.values.Full() || b.keys != nil && b.keys.Full() || r.Offset-b.first > math.MaxUint32 { // A row's line has 32 bits.
		return false
	}
	if r.Value == nil {
		return true
	}
	m := &b.message
	*m = connector.Message{
		Payload: r.Value, Topic: r.Topic, Key: r.Key, Headers: m.Headers[:0], Number: r.Offset, Partition: r.Partition,
		Time: r.Timestamp, Stamped: r.Attrs.TimestampType() > 0, Epoch: r.LeaderEpoch,
	}
	if r.Attrs.TimestampType() < 0 || r.Timestamp.Unix() < 0 {
		m.Time = time.Time{}
	}
	for _, h := range r.Headers {
		m.Headers = append(m.Headers, connector.Header{Name: h.Key, Value: h.Value})
	}
	if b.values.Add(m); b.keys != nil && r.Key != nil {
		m.Payload = r.Key
		b.keys.Add(m)
	}
	m.Payload, m.Key = nil, nil // They would keep the batch.
	return true
}

// Tally implements connector.Tallier. A key adds no row, and takes none away.
func (b *block) Tally() (int, bool) { return b.values.Tally() }

// Decode gives each row the columns of its record's key, which are NULL if that has none.
func (b *block) Decode() *format.Rows {
	values := b.values.Decode()
	if b.keys == nil {
		return values
	}
	keys, rows := b.keys.Decode(), b.rows
	rows.Reset(values.Origin.Raw)
	rows.Origin.Split, rows.Origin.FirstLine, rows.Bad = values.Origin.Split, values.Origin.FirstLine, append(rows.Bad, values.Bad...)
	rows.Origin.Context = values.Origin.Context
	offset := func(of *format.Rows, r batch.Record) int64 { return of.Origin.FirstLine + int64(r.Line) }
	good, bad, k := keys.Origin.Records, keys.Bad, 0
	b.kept = b.kept[:0]
	for row, record := range values.Origin.Records {
		at := offset(values, record)
		for k < len(good) && offset(keys, good[k]) < at {
			k++
		}
		for len(bad) > 0 && offset(keys, bad[0].Record) < at {
			bad = bad[1:]
		}
		switch {
		case len(bad) > 0 && offset(keys, bad[0].Record) == at:
			rows.Bad = append(rows.Bad, format.Bad{Record: record, Reason: "in the key: " + bad[0].Reason})
		case k+1 < len(good) && offset(keys, good[k+1]) == at:
			rows.Bad = append(rows.Bad, format.Bad{Record: record, Reason: "the key has more than one row"})
		default:
			b.kept, rows.Origin.Records = append(b.kept, uint32(row)), append(rows.Origin.Records, record)
			b.appendKey(keys.Batch, k, k < len(good) && offset(keys, good[k]) == at)
		}
	}
	from := values.Batch.Columns
	for i, c := range rows.Batch.Columns {
		if !b.inKey[i] {
			c.AppendRows(from[0], b.kept)
			from = from[1:]
		}
	}
	slices.SortStableFunc(rows.Bad, func(a, b format.Bad) int { return cmp.Compare(a.Record.Start, b.Record.Start) })
	rows.Seal()
	return rows
}

// Replay implements connector.Replayer.
func (b *block) Replay(split string, context, record []byte) (*format.Rows, error) {
	b.reset(split)
	m, err := b.values.Recall(split, context, record)
	if err != nil {
		return nil, err
	}
	if b.keys != nil && m.Key != nil {
		m.Payload = m.Key
		b.keys.Add(m)
	}
	return b.Decode(), nil
}

func (b *block) appendKey(keys *batch.Batch, row int, present bool) {
	from := keys.Columns
	for i, c := range b.rows.Batch.Columns {
		switch {
		case !b.inKey[i]:
			continue
		case present:
			c.AppendFrom(from[0], row)
		default:
			c.AppendNull()
		}
		from = from[1:]
	}
}
