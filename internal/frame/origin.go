package frame

import (
	"math"
	"slices"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/progress"
)

// places is where some rows of one split were read, as a batch of two columns: the line, and the
// mark, which is NULL for a row that cannot be late.
type places struct {
	*batch.Batch
	split string
	site  string // Empty if the sender has read them itself.
	base  int64  // No line is before it, or more than math.MaxUint32 after it.
}

// placeBytes is what one row's place adds to a builder's size.
const placeBytes = 8 + 8 + 1 + 1

func newPlaces() places {
	return places{Batch: batch.New(batch.Schema{
		{Name: "line", Type: batch.Of(batch.BigInt)},
		{Name: "mark", Type: batch.Of(batch.BigInt)},
	})}
}

// continuedBy reports whether rows can share one origin with those that are here.
func (p *places) continuedBy(rows *batch.Batch) bool {
	o := rows.Origin
	if o == nil || p.Len == 0 {
		return o == nil && p.Len == 0
	}
	if o.Split != p.split || o.Site != p.site || o.FirstLine < p.base {
		return false
	}
	var last uint32
	for _, record := range rows.Records {
		last = max(last, o.Records[record].Line)
	}
	return o.FirstLine-p.base <= int64(math.MaxUint32-last)
}

func (p *places) add(rows *batch.Batch) {
	o, lines, marks := rows.Origin, p.Columns[0], p.Columns[1]
	if p.Len == 0 {
		p.split, p.site, p.base = o.Split, o.Site, o.FirstLine
	}
	marks.Ints = append(marks.Ints, make([]int64, rows.Len)...)
	marks.Nulls = slices.Grow(marks.Nulls, rows.Len)[:len(marks.Ints)]
	for i, record := range rows.Records {
		lines.Ints = append(lines.Ints, o.FirstLine+int64(o.Records[record].Line))
		behind := len(o.Marks) > 0 && o.Marks[record] != progress.Start
		marks.Nulls[p.Len+i] = !behind
		if behind {
			marks.Ints[p.Len+i] = o.Marks[record]
		}
	}
	p.Len += rows.Len
}

// What a run of rows says of its origin.
const (
	noOrigin = iota
	sendersOrigin
	relayedOrigin // The name of a site follows.
)

func (p *places) write(w *codec.Writer) {
	switch {
	case p.Len == 0:
		w.Uint(noOrigin)
		return
	case p.site == "":
		w.Uint(sendersOrigin)
	default:
		w.Uint(relayedOrigin)
		w.String(p.site)
	}
	w.String(p.split)
	w.Batch(p.Batch)
}

// read reads what write wrote into dst, which gets a record for each row. It reports whether there
// is an origin.
func (p *places) read(r *codec.Reader, dst *batch.Origin) bool {
	switch kind := r.Uint(); kind {
	case noOrigin:
		return false
	case sendersOrigin:
		dst.Site = ""
	case relayedOrigin:
		dst.Site = r.String()
	default:
		r.Failf("an origin is of the unknown kind %d", kind)
		return false
	}
	if split := r.Bytes(); dst.Split != string(split) {
		dst.Split = string(split)
	}
	if r.Batch(p.Batch); p.Len == 0 {
		r.Failf("an origin has no rows")
		return false
	}
	lines, marks := p.Columns[0].Ints, p.Columns[1]
	dst.FirstLine, dst.Records, dst.Marks = slices.Min(lines), dst.Records[:0], dst.Marks[:0]
	for _, line := range lines {
		if uint64(line-dst.FirstLine) > math.MaxUint32 {
			r.Failf("lines %d and %d are too far apart for one batch", dst.FirstLine, line)
			return false
		}
		dst.Records = append(dst.Records, batch.Record{Line: uint32(line - dst.FirstLine)})
	}
	if len(marks.Nulls) < p.Len || slices.Contains(marks.Nulls, false) {
		for row, mark := range marks.Ints {
			if marks.IsNull(row) {
				mark = progress.Start
			}
			dst.Marks = append(dst.Marks, mark)
		}
	}
	return true
}
