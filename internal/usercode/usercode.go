// Package usercode is what operators know of the Go code that users write: it takes columns and
// makes columns, and it may fail or panic. Package typed makes such code of typed functions.
package usercode

import (
	"context"

	"github.com/headwater/headwater/internal/batch"
)

// Instance is one of the parallel copies of an operator at one site.
type Instance struct {
	Operator     string // For messages.
	Site, Region string
	Index, Count int
	Life         context.Context // Of its task. Only a Mapper is given one.
}

// Mapper is an instance of code that takes one row at a time and keeps nothing that a checkpoint
// must hold. One goroutine at a time uses it.
type Mapper interface {
	// Map takes the given rows of in, which ascend. For each row that it makes it appends a value to
	// every column of out, and the input row to from, which it returns. An input row for which the
	// code fails or panics makes nothing, and is added to failed.
	Map(in []*batch.Column, rows []uint32, out []*batch.Column, from []uint32, failed *batch.Failures) []uint32
}

// Expander is a Mapper that may make many rows of one. Its Map takes at least one row, and stops
// before the next once the output is Full.
type Expander interface {
	Mapper
	// Left returns how many rows the last Map did not come to.
	Left() int
}

// Lender is a Mapper that can spare the code after it from decoding the same rows again.
type Lender interface {
	Mapper
	// Lend returns a column that stands for in[0] in the calls of Map for one batch, and in what is
	// passed on of that. Its Decoded then holds the values of the rows that Map has not failed.
	Lend(in []*batch.Column) *batch.Column
	// NewLoader may be called from any goroutine.
	NewLoader() Loader
}

// Loader decodes every row of some columns ahead of a Lender, on another core. It returns a column
// that stands for in[0] until its next call.
type Loader func(in []*batch.Column) *batch.Column

// The output of a Mapper is full at so many rows or bytes.
const (
	fullRows  = 1 << 14
	fullBytes = 4 << 20
)

// Full reports whether some columns of n rows should be passed on before they get more.
func Full(out []*batch.Column, n int) bool {
	return n >= fullRows || (&batch.Batch{Columns: out}).Size() >= fullBytes
}

// NewMapper starts an instance. Its error fails the task.
type NewMapper func(Instance) (Mapper, error)

// Router is code that chooses an instance for each row.
type Router interface {
	// Route appends rows to the lists of the instances that are to take them, or adds them to failed.
	Route(in []*batch.Column, rows []uint32, instances [][]uint32, failed *batch.Failures)
}

// NewRouter returns the router of an operator.
type NewRouter func(operator string) Router
