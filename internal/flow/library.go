package flow

import "github.com/headwater/headwater/internal/runtime"

// Library is what a program has registered for its SQL and its tables.
type Library struct{}

// Extend returns a host that also has the library's connectors and formats.
func (l *Library) Extend(host *runtime.Host) *runtime.Host { return host }
