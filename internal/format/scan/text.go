package scan

import (
	"bytes"

	"github.com/headwater/headwater/internal/diag"
)

// BOM is the byte-order mark of UTF-8.
const BOM = "\xef\xbb\xbf"

// sniffBytes bounds how much of a stream's first line CheckText looks at.
const sniffBytes = 1024

// TrimBOM returns data without a leading byte-order mark.
func TrimBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte(BOM)) }

// TrimEnding returns a line without its LF or CRLF.
func TrimEnding(line []byte) []byte {
	return bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
}

// FirstLine returns the first line of data, with its ending if it has one.
func FirstLine(data []byte) []byte {
	if end := bytes.IndexByte(data, '\n'); end >= 0 {
		return data[:end+1]
	}
	return data
}

// CheckText returns a *diag.Error if the stream that starts with data is plainly not UTF-8 text.
func CheckText(name string, data []byte) error {
	line := FirstLine(data[:min(len(data), sniffBytes)])
	starts := func(magic string) bool { return bytes.HasPrefix(line, []byte(magic)) }
	zeros := bytes.Count(line, []byte{0})
	what, hint := "", ""
	switch {
	case starts("\xff\xfe"), starts("\xfe\xff"), zeros > 1 && (2*zeros == len(line) || 2*zeros+1 == len(line)):
		what, hint = "UTF-16", "save it as UTF-8, or convert it: iconv -f UTF-16 -t UTF-8"
	case starts("\x1f\x8b"), starts("\x28\xb5\x2f\xfd"), starts("\xfd7zXZ"):
		what, hint = "compressed data", "decompress it first"
	case starts("PK\x03\x04"):
		what, hint = "a zip archive or a workbook", "unpack it, or export the sheet as CSV"
	case zeros > 0, starts("PAR1\x15"):
		what, hint = "binary data", "check the table's 'path' and 'format'"
	default:
		return nil
	}
	return &diag.Error{Msg: name + ":1: this is " + what + ", not UTF-8 text", Hint: hint}
}
