package cell

import (
	"math"
	"slices"
	"unicode/utf8"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/format/scan"
	"github.com/headwater/headwater/internal/scalar"
)

// run is one column's cells in some rows of a table: spans[0], spans[width] and so on.
type run struct {
	spans       []Span
	width, rows int
}

// convertColumn appends a slot's cells from the given rows of the table. It returns how many it
// appended before one that does not fit.
//
// Each type has a loop that stops at the first cell that is not written in the usual way.
func (d *Decoder) convertColumn(slot, from, rows int) int {
	t, c, dst := &d.table, &d.columns[slot], d.dst.Batch.Columns[slot]
	for done := 0; done < rows; done++ {
		r := run{t.Spans[(from+done)*t.Width+slot:], t.Width, rows - done}
		var n int
		switch kind := c.Type.Kind; {
		case kind == batch.String:
			n = appendStrings(dst, &t.Window, r)
		case kind == batch.Double:
			n = appendFloats(dst, &t.Window, r)
		case kind == batch.Timestamp:
			n = appendTimes(dst, &t.Window, r, c.times)
		case kind.IsInteger():
			n = appendInts(dst, &t.Window, r)
		}
		if done += n; done == rows {
			break
		}
		span := r.spans[n*r.width]
		cell, ok := d.syntax.Resolve(slot, Cell{t.Text(int(span.Start), int(span.End)), span.Kind})
		if !ok || !c.append(dst, cell) {
			return done
		}
	}
	return rows
}

// room makes room for n more values, and returns it.
func room[T any](values *[]T, n int) []T {
	*values = slices.Grow(*values, n)
	return (*values)[len(*values):][:n]
}

// keep takes n values from the room into use.
func keep[T any](values *[]T, n int) int {
	*values = (*values)[:len(*values)+n]
	return n
}

func appendStrings(dst *batch.Column, w *scan.Window, r run) int {
	ends, text, row := room(&dst.Ends, r.rows), dst.Bytes, 0
	for ; row < len(ends); row++ {
		span := &r.spans[row*r.width]
		start, end := int(span.Start), int(span.End)
		if span.Kind != Text || !w.ASCII && !utf8.Valid(w.Text(start, end)) {
			break
		}
		// Copying a fixed size needs no call, and no branch on the exact length.
		if chunk := *w.Chunk(start); end-start <= len(chunk) && cap(text)-len(text) >= len(chunk) {
			*(*[len(chunk)]byte)(text[len(text) : len(text)+len(chunk)]) = chunk
			text = text[:len(text)+end-start]
		} else {
			text = append(text, w.Text(start, end)...)
		}
		ends[row] = uint32(len(text))
	}
	dst.Bytes = text
	return keep(&dst.Ends, row)
}

func appendTimes(dst *batch.Column, w *scan.Window, r run, times *scalar.TimeParser) int {
	out, row := room(&dst.Ints, r.rows), 0
	for ; row < len(out); row++ {
		span := &r.spans[row*r.width]
		micros, ok := times.Parse(w.Text(int(span.Start), int(span.End)))
		if !ok || span.Kind != Text {
			break
		}
		out[row] = micros
	}
	return keep(&dst.Ints, row)
}

func appendInts(dst *batch.Column, w *scan.Window, r run) int {
	least, greatest := dst.Type.Kind.Range()
	out, row := room(&dst.Ints, r.rows), 0
	for ; row < len(out); row++ {
		start, length, minus := unsigned(w, &r.spans[row*r.width])
		word := w.Word(start) ^ zeros
		if leadingZero(word, length) {
			break
		}
		var n uint64
		if uint(length-1) < 8 {
			if word = alignRight(word, length); nonDigits(word) != 0 {
				break
			}
			n = eightDigits(word)
		} else {
			var ok bool
			if n, ok = longDigits(w, 0, start, length); !ok || length >= scalar.MaxDigits {
				break
			}
		}
		value := int64(n ^ -minus + minus)
		if value < least || value > greatest {
			break
		}
		out[row] = value
	}
	return keep(&dst.Ints, row)
}

func appendFloats(dst *batch.Column, w *scan.Window, r run) int {
	out, row := room(&dst.Floats, r.rows), 0
	for ; row < len(out); row++ {
		start, length, minus := unsigned(w, &r.spans[row*r.width])
		word := w.Word(start) ^ zeros
		if byte(word) > 9 || leadingZero(word, length) {
			break
		}
		var f float64
		var ok bool
		if uint(length-1) < 8 {
			f, ok = shortDecimal(alignRight(word, length))
		} else {
			f, ok = longDecimal(w, start, length)
		}
		if !ok {
			break
		}
		out[row] = math.Float64frombits(math.Float64bits(f) | minus<<63)
	}
	return keep(&dst.Floats, row)
}
