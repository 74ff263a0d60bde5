package influx

import (
	"github.com/headwater/headwater/internal/format/cell"
	"github.com/headwater/headwater/internal/format/lines"
)

// Tally implements format.Tallier. Only parsing tells which lines are of one measurement.
func (l *layout) Tally(data []byte) (records int, known bool) {
	if l.measurement != "" {
		return 0, false
	}
	for _, line := range lines.Each(data) {
		if line = cell.Trim(line); len(line) > 0 && line[0] != '#' {
			records++
		}
	}
	return records, true
}
