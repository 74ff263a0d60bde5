// Package aggregate holds the aggregate functions. Each has a mergeable state, the partial, which
// is what lets a spoke do the work and a hub finish it.
package aggregate

import "github.com/headwater/headwater/internal/batch"

// Function is an aggregate bound to the types of its arguments. It ignores rows whose argument is
// NULL, so a FILTER clause is an argument that is NULL where the filter fails.
type Function interface {
	// Result is the type of the finished value.
	Result() batch.Type
	// Partial lists the columns that Export writes and Merge reads.
	Partial() batch.Schema
	// NewState returns a state with no groups.
	NewState() State
}

// State holds one partial for each of a dense range of groups. In Add and Merge, rows[i] of the
// columns belongs to groups[i].
type State interface {
	// Grow makes sure that groups 0 to n-1 exist. New ones are empty.
	Grow(n int)
	// Add folds rows of the arguments into their groups.
	Add(groups, rows []uint32, args []*batch.Column)
	// Merge folds exported partials into their groups. It fails if one is malformed.
	Merge(groups, rows []uint32, partial []*batch.Column) error
	// Export appends the partials of groups to dst. It leaves the state as it was. Unless the
	// state is a Set, several may run at once.
	Export(groups []uint32, dst []*batch.Column)
	// Finish appends the values of groups to dst. A value that does not fit its type is appended
	// as NULL, and its row in dst is added to failed. It leaves the state as it was.
	Finish(groups []uint32, dst *batch.Column, failed *batch.Failures)
	// Size returns the bytes that the state holds, in constant time.
	Size() int
	// Reset drops every group and keeps the memory.
	Reset()
	// Trim frees the memory that the groups do not need, such as that kept by Reset.
	Trim()
}

// Fallible is a State that may fail to take a row, as one that runs a user's code does.
type Fallible interface {
	State
	// TryAdd is Add, but leaves out the rows that it cannot take, and adds those to failed.
	TryAdd(groups, rows []uint32, args []*batch.Column, failed *batch.Failures)
}

// Set is a State whose partials are sets that only grow, so that one may be too large to send at
// once or to save again and again. Merging the pieces of a partial, in any order and any number of
// times, is the same as merging the partial.
type Set interface {
	State
	// Position returns a number that marks the present. It is 0 for an empty state, and never falls
	// before a Reset.
	Position() int
	// ExportPiece appends one partial to dst, of about limit bytes at most, with some of what group
	// gained between two positions. The rest lies between from and the position that it returns,
	// which is from if nothing is left. to is Position, or what the last piece of group returned.
	ExportPiece(group uint32, from, to, limit int, dst []*batch.Column) int
}
