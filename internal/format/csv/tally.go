package csv

import (
	"bytes"

	"github.com/headwater/headwater/internal/format/scan"
)

// Tally implements format.Tallier. It leaves a line with nothing in its fields to Decode, as
// whether that is a row depends on the table.
func (l *layout) Tally(data []byte) (records int, known bool) {
	quotes, filler := bytes.IndexByte(data, l.quote) >= 0, string([]byte{l.delimiter, l.quote})+" \t\r\n"
	for ; len(data) > 0; records++ {
		line := scan.FirstLine(data)
		if c := line[0]; (c <= ' ' || c == l.delimiter || c == l.quote || c == scan.BOM[0]) && len(bytes.TrimLeft(scan.TrimBOM(line), filler)) == 0 {
			return 0, false
		}
		length := len(line)
		if quotes && bytes.IndexByte(line, l.quote) >= 0 {
			length, _ = l.readRecord(data, nil)
		}
		data = data[length:]
	}
	return records, true
}
