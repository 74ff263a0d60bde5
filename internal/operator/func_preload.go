package operator

import (
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/usercode"
)

// preloader decodes blocks for a function while they are still with the workers that read them,
// as the task's own core is the busiest.
type preloader struct {
	function *function
	load     usercode.Loader
	reads    []*batch.Column
}

// preloaderFor returns nil unless next, or one of its branches, is a function.
func preloaderFor(next Operator) *preloader {
	switch next := next.(type) {
	case *function:
		return &preloader{function: next}
	case Fanout:
		for _, branch := range next {
			if p := preloaderFor(branch); p != nil {
				return p
			}
		}
	}
	return nil
}

// prepare puts a column of the same rows in place of one of b's.
func (p *preloader) prepare(b *batch.Batch) {
	if p.load == nil {
		lender := p.function.loads.Load()
		if lender == nil {
			return
		}
		p.load = (*lender).NewLoader()
	}
	reads := p.function.op.Reads
	p.reads = appendColumns(p.reads[:0], b, reads)
	b.Columns[reads[0]] = p.load(p.reads)
}
