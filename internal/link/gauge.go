package link

// Gauge is how a link stands, as one of the channels on it sees it.
type Gauge struct {
	// Down says that nothing can leave for now: the link has failed, or has spent its budget. A link that
	// is being dialled for the first time is not down.
	Down bool
	// Unsent is the bytes of the channel's frames that are not known to have arrived.
	Unsent int64
	// BytesPerSecond is about what the link carries at most, or 0 if that is unknown or has no limit.
	BytesPerSecond float64
}
