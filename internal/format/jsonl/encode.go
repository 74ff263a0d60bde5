package jsonl

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"time"
	"unicode/utf8"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/format"
	"github.com/headwater/headwater/internal/format/cell"
	"github.com/headwater/headwater/internal/option"
)

type encoder struct {
	keys    [][]byte // Each column's key and colon, and the comma before them.
	writers []cell.Writer
	forms   []batch.Form
}

func newEncoder(schema batch.Schema, zone *time.Location, options *option.Reader) format.Encoder {
	readOptions(options)
	e := &encoder{}
	var comma []byte
	for _, f := range schema {
		e.keys = append(e.keys, append(appendString(comma, []byte(f.Name)), ':'))
		e.writers = append(e.writers, cell.Writer{Zone: zone})
		e.forms = append(e.forms, f.Type.Form)
		comma = []byte{','}
	}
	return e
}

func (*encoder) AppendHeader(dst []byte) []byte { return dst }

func (e *encoder) AppendRows(dst []byte, b *batch.Batch) []byte {
	for row := range b.Len {
		dst = append(dst, '{')
		for i, c := range b.Columns {
			dst = appendValue(append(dst, e.keys[i]...), &e.writers[i], e.forms[i], c, row)
		}
		if len(b.Deleted) > 0 {
			if len(b.Columns) > 0 {
				dst = append(dst, ',')
			}
			if b.Deleted[row] {
				dst = append(dst, `"`+format.OpColumn+`":"delete"`...)
			} else {
				dst = append(dst, `"`+format.OpColumn+`":"insert"`...)
			}
		}
		dst = append(dst, '}', '\n')
	}
	return dst
}

func appendValue(dst []byte, w *cell.Writer, form batch.Form, c *batch.Column, row int) []byte {
	switch kind := c.Type.Kind; {
	case c.IsNull(row) || kind == batch.Null:
		return append(dst, "null"...)
	case form == batch.Binary:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), c.Text(row)), '"')
	case form == batch.JSON && json.Valid(c.Text(row)): // Whatever the column holds, the line is JSON.
		return appendRaw(dst, c.Text(row))
	case kind == batch.String:
		return appendString(dst, c.Text(row))
	case kind == batch.Bool || kind.IsInteger() || kind == batch.Double && math.Abs(c.Floats[row]) <= math.MaxFloat64:
		return w.Append(dst, c, row)
	default:
		return append(w.Append(append(dst, '"'), c, row), '"')
	}
}

// appendString appends text as a JSON string. Beyond what JSON demands it escapes the other control
// characters, which could steer a terminal, and the separators that some readers take for lines.
func appendString(dst, text []byte) []byte {
	dst = append(dst, '"')
	copied := 0
	for at := 0; at < len(text); {
		if c := text[at]; c >= ' ' && c <= '~' && c != '"' && c != '\\' {
			at++
			continue
		}
		r, size := utf8.DecodeRune(text[at:])
		if needsEscape(r, size) {
			dst, copied = appendEscape(append(dst, text[copied:at]...), r), at+size
		}
		at += size
	}
	return append(append(dst, text[copied:]...), '"')
}

// appendRaw appends a JSON value on one line, with the escapes that appendString would add.
func appendRaw(dst, value []byte) []byte {
	copied := 0
	for at := 0; at < len(value); {
		if c := value[at]; c >= ' ' && c <= '~' {
			at++
			continue
		}
		r, size := utf8.DecodeRune(value[at:])
		if r < ' ' { // White space, as no string holds these.
			dst, copied = append(dst, value[copied:at]...), at+size
		} else if needsEscape(r, size) {
			dst, copied = appendEscape(append(dst, value[copied:at]...), r), at+size
		}
		at += size
	}
	return append(dst, value[copied:]...)
}

// needsEscape judges a character that is not plain ASCII. A size of 1 includes invalid bytes.
func needsEscape(r rune, size int) bool {
	return size == 1 || r < 0xa0 || r == '\u2028' || r == '\u2029'
}

func appendEscape(dst []byte, r rune) []byte {
	const hex = "0123456789abcdef"
	switch r {
	case '"', '\\':
		return append(dst, '\\', byte(r))
	case '\n':
		return append(dst, `\n`...)
	case '\r':
		return append(dst, `\r`...)
	case '\t':
		return append(dst, `\t`...)
	default:
		return append(dst, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
	}
}
