package relay

// OpenMessage returns the encoded batch of partials in a message, or nil. It is for audits of what crosses a link.
func OpenMessage(data []byte) ([]byte, error) {
	m, err := parseMessage(data)
	return m.data, err
}

// OpenLetter returns the encoded batches of partials in a letter, and its routers' messages.
func OpenLetter(data []byte) (partials, others [][]byte, err error) {
	l, err := parseLetter(data)
	for _, n := range l.notes {
		if n.kind == noteShare {
			partials = append(partials, n.data)
		} else if len(n.data) > 0 {
			others = append(others, n.data)
		}
	}
	return partials, others, err
}
