package jsonl

import (
	"bytes"

	"github.com/headwater/headwater/internal/format/scan"
)

// Tally implements format.Tallier.
func (lines) Tally(data []byte) (records int, known bool) {
	for line := range bytes.Lines(data) {
		if line[0] == '{' || len(bytes.Trim(scan.TrimBOM(line), space)) > 0 {
			records++
		}
	}
	return records, true
}
