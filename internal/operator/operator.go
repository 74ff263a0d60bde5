// Package operator turns batches into batches. Operators are pure: they touch no clock or socket,
// no goroutine outlives their calls, and each pushes its output to the next before it returns.
package operator

import (
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/progress"
)

// maxOutputRows bounds a batch that an operator makes from its state or by repeating rows.
const maxOutputRows = 2048

// maxOutputBytes is the size at which such a batch leaves early.
const maxOutputBytes = 1 << 20

// Operator takes one stream.
type Operator interface {
	// Rows takes a batch that is not empty.
	Rows(*batch.Batch) error
	// Advance says that the stream's watermark is at least to. progress.End ends the stream.
	Advance(to progress.Time) error
}

// Stateful is an operator that remembers rows.
type Stateful interface {
	Operator
	// Size returns the bytes of state that it holds.
	Size() int
	// Save writes its state: all of it, or what has changed since the last Save or Load.
	Save(w *codec.Writer, all bool)
	// Load restores a new operator from a Save of all and the Saves after it, newest first.
	Load(saved [][]byte) error
}

// Discards takes the rows that leave the pipeline early, so that none vanishes.
type Discards interface {
	// Reject takes a row that cannot be computed. schema names its columns.
	Reject(b *batch.Batch, schema batch.Schema, row int, reason string) error
	// Late takes a row whose pane had ended when it came.
	Late(b *batch.Batch, schema batch.Schema, row int, reason string) error
}

// Fanout hands a stream to each of several operators in turn.
type Fanout []Operator

// Rows implements Operator.
func (f Fanout) Rows(b *batch.Batch) error {
	for _, next := range f {
		if err := next.Rows(b); err != nil {
			return err
		}
	}
	return nil
}

// Advance implements Operator.
func (f Fanout) Advance(to progress.Time) error {
	for _, next := range f {
		if err := next.Advance(to); err != nil {
			return err
		}
	}
	return nil
}

// Union returns n operators that feed next one stream, whose watermark is the least of theirs.
func Union(n int, next Operator) []Operator {
	if n == 1 {
		return []Operator{next}
	}
	frontier := progress.NewFrontier(n)
	inputs := make([]Operator, n)
	for i := range inputs {
		inputs[i] = &unionInput{Operator: next, frontier: frontier, index: i}
	}
	return inputs
}

type unionInput struct {
	Operator
	frontier *progress.Frontier
	index    int
}

func (u *unionInput) Advance(to progress.Time) error {
	if !u.frontier.Advance(u.index, to) {
		return nil
	}
	return u.Operator.Advance(u.frontier.Low())
}
