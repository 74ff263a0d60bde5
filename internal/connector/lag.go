package connector

import "time"

// Lag says what a live split knows of how long a block has waited for its Read. A table that sheds
// load goes by it. The zero value says that the block has only just come, and that nothing follows.
type Lag struct {
	// Last, if not zero, is a time at which all of the block was there to be read.
	Last time.Time
	// Taken is the size of the block, and Left that of what is known to follow, in any one unit.
	// A split that does not count leaves Taken at 0, and sets Left to 1 if more may follow.
	Taken, Left int64
	// Held is how long the split has kept its writer waiting, and has not yet told.
	Held time.Duration
}

// Tallier is a Block that can count its records at less cost than decoding them.
type Tallier interface {
	// Tally returns the rows and the bad records that Decode would give, or false if only that can
	// tell. Decode may follow it.
	Tally() (records int, known bool)
}
