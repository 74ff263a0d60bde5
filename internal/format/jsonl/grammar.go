package jsonl

import (
	"bytes"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/headwater/headwater/internal/format/cell"
)

// reader steps through the grammar of RFC 8259 within one line. A method that fails leaves at on
// the byte at fault, and sets want to what belongs there.
type reader struct {
	text []byte
	at   int
	want string
	// Unless it is nil, scalars collects those within nested values, as fields with the slot skip.
	scalars []cell.Field
	skip    uint32
}

func (r *reader) fail(want string) bool {
	r.want = want
	return false
}

// peek returns the next byte, or 0 at the end.
func (r *reader) peek() byte {
	if r.at < len(r.text) {
		return r.text[r.at]
	}
	return 0
}

func (r *reader) take(c byte) bool {
	if r.peek() != c {
		return false
	}
	r.at++
	return true
}

func (r *reader) skipSpace() {
	for c := r.peek(); c == ' ' || c == '\t' || c == '\r'; c = r.peek() {
		r.at++
	}
}

// value reads any value that lies within depth objects and arrays.
func (r *reader) value(depth int) (cell.Cell, bool) {
	start := r.at
	switch r.peek() {
	case '"':
		return r.quoted()
	case '{', '[':
		ok := r.nested(depth + 1)
		return cell.Cell{Bytes: r.text[start:r.at], Kind: cell.Nested}, ok
	case 'n':
		return cell.Cell{Kind: cell.Null}, r.word("null")
	default:
		ok := r.token()
		return cell.Cell{Bytes: r.text[start:r.at], Kind: cell.Text}, ok
	}
}

func (r *reader) nested(depth int) bool {
	if depth > MaxDepth {
		return r.fail("at most " + strconv.Itoa(MaxDepth) + " levels of nesting")
	}
	object := r.peek() == '{'
	for more := r.open(object); more; more = r.next(object) {
		if object {
			if _, ok := r.key(); !ok {
				return false
			}
		}
		start := r.at
		value, ok := r.value(depth)
		switch {
		case !ok:
			return false
		case r.scalars == nil || value.Kind == cell.Nested:
		case r.text[start] == '"':
			r.scalars = append(r.scalars, cell.Field{Span: cell.NewSpan(start+1, r.at-1, cell.Text), Slot: r.skip})
		default:
			r.scalars = append(r.scalars, cell.Field{Span: cell.NewSpan(start, r.at, cell.Token), Slot: r.skip})
		}
	}
	return r.want == ""
}

func closer(object bool) byte {
	if object {
		return '}'
	}
	return ']'
}

// open enters an object or array, and reports whether it has a member.
func (r *reader) open(object bool) bool {
	r.at++
	r.skipSpace()
	return !r.take(closer(object))
}

// next reads what follows a member, and reports whether another comes.
func (r *reader) next(object bool) bool {
	r.skipSpace()
	if r.take(',') {
		r.skipSpace()
		return true
	}
	if !r.take(closer(object)) {
		r.fail("',' or '" + string(closer(object)) + "'")
	}
	return false
}

// key reads a key and its colon.
func (r *reader) key() (cell.Cell, bool) {
	if r.peek() != '"' {
		return cell.Cell{}, r.fail("a key in double quotes")
	}
	key, ok := r.quoted()
	if !ok {
		return key, false
	}
	if r.skipSpace(); !r.take(':') {
		return key, r.fail("':'")
	}
	r.skipSpace()
	return key, true
}

func (r *reader) quoted() (cell.Cell, bool) {
	start, kind := r.at+1, cell.Text
	text, at := r.text, start
	for {
		for at < len(text) && text[at] >= ' ' && text[at] != '"' && text[at] != '\\' {
			at++
		}
		r.at = at
		switch {
		case r.take('"'):
			return cell.Cell{Bytes: text[start:at], Kind: kind}, true
		case at == len(text):
			return cell.Cell{}, r.fail("a closing quote")
		case text[at] != '\\':
			return cell.Cell{}, r.fail("an escape in place of a control character")
		}
		length := escapeLength(text[at:])
		if length == 0 {
			return cell.Cell{}, r.fail(`an escape such as \\, \n or \u00e9`)
		}
		at, kind = at+length, cell.Escaped
	}
}

// token reads a number, true or false.
func (r *reader) token() bool {
	switch c := r.peek(); {
	case c == 't':
		return r.word("true")
	case c == 'f':
		return r.word("false")
	case c != '-' && c-'0' > 9:
		return r.fail("a value")
	}
	r.take('-')
	if !r.take('0') && !r.digits() || r.take('.') && !r.digits() {
		return false
	}
	if r.take('e') || r.take('E') {
		_ = r.take('+') || r.take('-')
		return r.digits()
	}
	return true
}

func (r *reader) word(word string) bool {
	if end := r.at + len(word); end <= len(r.text) && string(r.text[r.at:end]) == word {
		r.at = end
		return true
	}
	return r.fail("a value")
}

func (r *reader) digits() bool {
	start, at := r.at, r.at
	for at < len(r.text) && r.text[at]-'0' <= 9 {
		at++
	}
	r.at = at
	return at > start || r.fail("a digit")
}

// unescaped holds the byte that each short escape stands for.
var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// escapeLength returns the length of the escape that text starts with, or 0 if it is none.
func escapeLength(text []byte) int {
	switch {
	case len(text) >= 2 && unescaped[text[1]] != 0:
		return 2
	case codeUnit(text) >= 0:
		return len(`\u0000`)
	default:
		return 0
	}
}

// codeUnit returns the value of the \u escape that text starts with, or -1.
func codeUnit(text []byte) (unit rune) {
	if len(text) < len(`\u0000`) || text[0] != '\\' || text[1] != 'u' {
		return -1
	}
	for _, c := range text[2:6] {
		switch {
		case c-'0' <= 9:
			unit = unit<<4 | rune(c-'0')
		case c|0x20-'a' < 6:
			unit = unit<<4 | rune(c|0x20-'a'+10)
		default:
			return -1
		}
	}
	return unit
}

// appendUnescaped appends a string whose escapes are well formed. Half a surrogate pair becomes
// invalid UTF-8, so that it is refused like any other and not quietly replaced.
func appendUnescaped(dst, text []byte) []byte {
	for {
		at := bytes.IndexByte(text, '\\')
		if at < 0 {
			return append(dst, text...)
		}
		dst, text = append(dst, text[:at]...), text[at:]
		if c := unescaped[text[1]]; c != 0 {
			dst, text = append(dst, c), text[2:]
			continue
		}
		if text[1] == hiddenQuote {
			dst, text = append(dst, '"'), text[2:]
			continue
		}
		unit := codeUnit(text)
		text = text[6:]
		if !utf16.IsSurrogate(unit) {
			dst = utf8.AppendRune(dst, unit)
		} else if r := utf16.DecodeRune(unit, codeUnit(text)); r != utf8.RuneError {
			dst, text = utf8.AppendRune(dst, r), text[6:]
		} else {
			dst = append(dst, 0xed, 0x80|byte(unit>>6)&0x3f, 0x80|byte(unit)&0x3f)
		}
	}
}
