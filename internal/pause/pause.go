// Package pause waits in a way that can be cut short.
package pause

import (
	"context"
	"time"
)

// For reports whether d has passed before ctx has ended.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
