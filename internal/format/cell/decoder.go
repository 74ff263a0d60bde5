package cell

import (
	"bytes"
	"slices"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/format"
	"github.com/headwater/headwater/internal/format/scan"
	"github.com/headwater/headwater/internal/option"
	"github.com/headwater/headwater/internal/scalar"
)

// Decoder fills rows from the records of a syntax. It is not safe for concurrent use.
type Decoder struct {
	syntax  Syntax
	columns []column
	cells   []Cell
	table   Table

	dst      *format.Rows
	at, line int // Where the next record starts in dst.Origin.Raw.
}

// column is what converting one slot's cells depends on.
type column struct {
	batch.Field
	spare bool
	times *scalar.TimeParser // One for each column, as each has its own run of minutes.
}

// CheckColumns reports a column whose type text cannot hold.
func CheckColumns(columns format.Columns, options *option.Reader) {
	for _, f := range columns.Declared {
		if f.Type.Kind == batch.Interval || f.Type.Kind == batch.Null {
			options.Fail("format", "cannot read column "+Show([]byte(f.Name))+" of type "+f.Type.String(),
				"declare it as BIGINT or STRING, and convert it in a computed column")
		}
	}
}

// NewDecoder returns a decoder of the given columns.
func NewDecoder(columns format.Columns, syntax Syntax) *Decoder {
	d := &Decoder{syntax: syntax, cells: make([]Cell, len(columns.Read))}
	for slot, field := range columns.Schema() {
		c := column{Field: field, spare: slot >= len(columns.Read)-columns.Spare}
		if field.Type.Kind == batch.Timestamp {
			c.times = scalar.NewTimeParser(columns.Zone)
		}
		d.columns = append(d.columns, c)
	}
	t := &d.table
	t.Width = len(columns.Read) + 1
	t.feeds = make([]uint16, max(1, tableSpans/t.Width))
	t.Spans = make([]Span, len(t.feeds)*t.Width)
	return d
}

// Decode does what format.Layout asks.
func (d *Decoder) Decode(dst *format.Rows, data []byte) {
	dst.Reset(data)
	d.dst, d.at, d.line = dst, 0, 0
	t := &d.table
	a, b := d.syntax.Stops()
	for d.at < len(data) {
		base := d.at
		t.Load(data[base:], a, b)
		t.At, t.Next = 0, 0
		for more := true; more; more = t.At < t.Len && d.at < len(data) {
			t.Rows = 0
			d.syntax.Split(t)
			if t.Rows > 0 {
				d.convertTable(base)
			} else {
				d.decodeRecord()
				t.skipTo(d.at - base)
			}
		}
	}
	dst.Seal()
}

// convertTable makes rows of the table, whose window starts at base.
func (d *Decoder) convertTable(base int) {
	t := &d.table
	for from, run := 0, t.Rows; from < t.Rows; {
		limit := min(from+run, t.Rows)
		to := limit
		for slot := range d.columns {
			to = from + d.convertColumn(slot, from, to-from)
		}
		d.addRecords(base, t.feeds[from:to])
		from, run = to, 2*run
		if to < limit {
			// Earlier columns have converted rows in vain. Starting again from a short run keeps
			// that waste in proportion to the rows that succeed.
			d.dropUnrecorded()
			d.decodeRecord()
			from, run = to+1, 1
		}
	}
}

func (d *Decoder) addRecords(base int, feeds []uint16) {
	origin := &d.dst.Origin
	count := len(origin.Records)
	origin.Records = slices.Grow(origin.Records, len(feeds))[:count+len(feeds)]
	records, at, line := origin.Records[count:], d.at, d.line
	for i, feed := range feeds {
		end := base + int(feed)
		records[i] = batch.Record{Line: uint32(line + i), Start: uint32(at), End: uint32(end)}
		if d.table.Byte(int(feed)-1) == '\r' {
			records[i].End--
		}
		at = end + 1
	}
	d.at, d.line = at, line+len(feeds)
}

func (d *Decoder) dropUnrecorded() {
	for _, c := range d.dst.Batch.Columns {
		c.Truncate(len(d.dst.Origin.Records))
	}
}

// decodeRecord takes the next record the careful way.
func (d *Decoder) decodeRecord() {
	data := d.dst.Origin.Raw[d.at:]
	clear(d.cells)
	length, ok, problem := d.syntax.Parse(d.cells, data)
	record := batch.Record{Line: uint32(d.line), Start: uint32(d.at), End: uint32(d.at + len(scan.TrimEnding(data[:length])))}
	d.at += length
	d.line += bytes.Count(data[:length], []byte("\n"))
	for slot := 0; ok && slot < len(d.cells); slot++ {
		c, _ := d.syntax.Resolve(slot, d.cells[slot])
		if ok = d.columns[slot].append(d.dst.Batch.Columns[slot], c); !ok {
			problem = d.columns[slot].explain(c.Bytes)
		}
	}
	if ok {
		d.dst.Origin.Records = append(d.dst.Origin.Records, record)
	} else if problem != "" {
		d.dropUnrecorded()
		d.dst.Bad = append(d.dst.Bad, format.Bad{Record: record, Reason: problem})
	}
}
