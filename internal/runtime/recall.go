package runtime

import (
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/rejects"
)

// Recall implements operator.Recalls.
func (d *discards) Recall(from operator.Source, late bool, b *batch.Batch, schema batch.Schema, row int, reason string) error {
	kind, count := rejects.Rejected, &d.task.Stats.Rejected
	if late {
		kind, count = rejects.Late, &d.task.Stats.Late
	}
	count.Add(1)
	return d.add(rejects.Entry{Kind: kind, Reason: reason, Site: from.Site, Split: from.Split, Line: from.Line, Row: d.render(b, schema, row)})
}
