package format

// Tallier is a Layout that can count records at less cost than decoding them.
type Tallier interface {
	// Tally returns the rows and the bad records that Decode would give, or false if only that can tell.
	Tally(data []byte) (records int, known bool)
}

// Tally is Tallier.Tally for any layout.
func Tally(layout Layout, data []byte) (records int, known bool) {
	if t, ok := layout.(Tallier); ok {
		return t.Tally(data)
	}
	return 0, false
}
