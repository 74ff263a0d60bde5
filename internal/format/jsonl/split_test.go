package jsonl

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/format/cell"
	"github.com/headwater/headwater/internal/format/formattest"
	"github.com/headwater/headwater/internal/format/scan"
)

func TestSplitUsualAgreesWithItsPortableTwin(t *testing.T) {
	const line = `{"a":"x", "device": -1.5,"thirteen_long":null, "b": "y\"z"}`
	s := newSyntax(newInput(formattest.Columns("a STRING, device DOUBLE"), formattest.Options()).(*input))
	w, fields, twin := new(scan.Window), new(cell.Fields), new(cell.Fields)
	most := 0
	for at := 1; at < len(line); at++ {
		for _, piece := range strings.Split(`|"| |,|}|[|:|1|`+"\n", "|") {
			w.Load([]byte(line[:at] + piece + line[at+1:]))
			s.Index(w)
			s.Split(w, fields, 0, 0) // Makes the keys known.
			count, end, stop := s.keys.splitUsual(w, fields, 0, 0, 0)
			twinCount, twinEnd, twinStop := s.keys.splitCompact(w, twin, 0, 0, 0)
			require.Equal(t, [3]int{twinCount, twinEnd, twinStop}, [3]int{count, end, stop}, "%s", w.Text(0, w.Len))
			require.Equal(t, twin[:count], fields[:count])
			most = max(most, count)
		}
	}
	require.Equal(t, 4, most)
}
