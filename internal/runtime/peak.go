package runtime

import (
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/progress"
)

// peak is the greatest watermark, short of the end, that any split or input of a stream has shown.
//
// A Process acts on the last watermark that it gets before the end. The least of several streams' would
// depend on which of them ends last, so each stream that feeds one gives its peak just before its end.
// Checkpoints hold those of entries and holders, which give them again at a restart. So a union
// needs no state, and no name that would have to outlast changes of its inputs.
type peak struct{ at progress.Time }

// peakOf returns nil unless the step's output needs a peak.
func peakOf(step *plan.Step) *peak {
	if !step.Peaks {
		return nil
	}
	return &peak{progress.Start}
}

func (p *peak) raise(to progress.Time) {
	if p != nil && to != progress.End {
		p.at = max(p.at, to)
	}
}

// pass gives next a watermark, and before the last one the peak.
func (p *peak) pass(to progress.Time, next operator.Operator) error {
	if p.raise(to); p != nil && to == progress.End {
		if err := next.Advance(p.at); err != nil {
			return err
		}
	}
	return next.Advance(to)
}

// before returns an operator that passes a stream on to next.
func (p *peak) before(next operator.Operator) operator.Operator {
	if p == nil {
		return next
	}
	return peakOutput{next, p}
}

// union is operator.Union, for streams that may have peaks.
func (p *peak) union(n int, next operator.Operator) []operator.Operator {
	if p == nil || n < 2 {
		return operator.Union(n, next)
	}
	inputs := operator.Union(n, p.before(next))
	for i, input := range inputs {
		inputs[i] = peakInput{input, p}
	}
	return inputs
}

// parts returns the part of a checkpoint that holds the peak of a scan or a holder, if it has one.
func (p *peak) parts(step *plan.Step) []part {
	if p == nil {
		return nil
	}
	return []part{{"peak of " + step.Name, p}}
}

func (p *peak) save(w *codec.Writer, _ bool) { w.Int(p.at) }

func (p *peak) load(saved [][]byte) error {
	return readNewest(saved, func(r *codec.Reader) { p.at = r.Int() })
}

type peakOutput struct {
	operator.Operator
	peak *peak
}

func (o peakOutput) Advance(to progress.Time) error { return o.peak.pass(to, o.Operator) }

type peakInput struct {
	operator.Operator
	peak *peak
}

func (in peakInput) Advance(to progress.Time) error {
	in.peak.raise(to)
	return in.Operator.Advance(to)
}
