package node

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/headwater/headwater/internal/pause"
)

const (
	memoryCheckEvery = 10 * time.Second
	// A node that allocates less than idleBytes between two checks is idle. Its garbage is worth a
	// collection once there is garbageBytes of it.
	idleBytes    = 16 << 20
	garbageBytes = 1 << 20
)

// giveBackMemory returns to the system, when a node falls idle, what its work has left unused. Go
// itself takes many minutes over that.
func giveBackMemory(ctx context.Context) {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var last, freed uint64
	for pause.For(ctx, memoryCheckEvery) {
		metrics.Read(allocated)
		total := allocated[0].Value.Uint64()
		if total-last < idleBytes && total-freed > garbageBytes {
			runtime.GC() // What is in a sync.Pool outlasts one collection.
			debug.FreeOSMemory()
			freed = total
		}
		last = total
	}
}
