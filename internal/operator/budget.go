package operator

import (
	"fmt"

	"github.com/headwater/headwater/internal/graph"
)

// spareShare is the part of a budget that closed panes may keep for the next ones: one in so many.
const spareShare = 4

// Budget is the memory that the operators of one task share for their state.
type Budget struct {
	Limit int
	used  int
	spare int // Kept for reuse. It counts against the limit, but is given up before anything fails.
	pools []*pool
}

// Used returns the bytes that the operators hold.
func (b *Budget) Used() int { return b.used }

// charge notes that node's operator has grown by delta bytes, or shrunk. It fails if growth has
// passed the limit, even once every operator has freed what it keeps only to save allocations.
func (b *Budget) charge(node *graph.Node, delta int) error {
	if b.used += delta; delta <= 0 || b.used+b.spare <= b.Limit {
		return nil
	}
	for _, pool := range b.pools {
		pool.shed()
	}
	if b.used <= b.Limit {
		return nil
	}
	return fmt.Errorf("%s: the open windows of this aggregate outgrew the task's %.4g MiB of state memory; "+
		"use shorter windows, fewer keys or a shorter watermark delay, or raise the limit, as in SET 'state.max-memory' = '%d mb'",
		node.Pos, float64(b.Limit)/(1<<20), max(b.Limit>>18, 64))
}
