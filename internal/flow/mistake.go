package flow

import "github.com/headwater/headwater/internal/diag"

// Noted is a mistake that has been kept for later, and may still get a hint.
type Noted struct{ mistake *diag.Error }

// Note keeps a mistake in first, unless that holds an earlier one.
func Note(first *error, mistake *diag.Error) Noted {
	if *first == nil {
		*first = mistake
	}
	return Noted{mistake}
}

// Hint says what to do about the mistake.
func (n Noted) Hint(format string, args ...any) { _ = n.mistake.WithHint(format, args...) }
