package protobuf

// Tally implements format.Tallier.
func (l *layout) Tally(data []byte) (records int, known bool) {
	if !l.delimited {
		return 1, true
	}
	for ; len(data) > 0; records++ {
		_, end, whole := next(data)
		if !whole {
			return records + 1, true
		}
		data = data[end:]
	}
	return records, true
}
