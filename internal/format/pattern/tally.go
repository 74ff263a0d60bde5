package pattern

import (
	"github.com/headwater/headwater/internal/format/cell"
	"github.com/headwater/headwater/internal/format/lines"
)

// Tally implements format.Tallier.
func (*layout) Tally(data []byte) (records int, known bool) {
	for _, line := range lines.Each(data) {
		if len(cell.Trim(line)) > 0 {
			records++
		}
	}
	return records, true
}
