package runtime_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"

	wire "github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/runtime"
	"github.com/headwater/headwater/internal/transport"
)

var errCrash = errors.New("the test has crashed the task")

// taskStore is what one task keeps at its site: its checkpoints and its outbox.
type taskStore struct {
	records        [][]byte
	outbox         [][]byte
	down           func() bool // If not nil, it says whether the link is down.
	bytesPerSecond float64
	full           func() bool // If not nil, it says whether the outbox is.
}

func (s *taskStore) clone() *taskStore {
	return &taskStore{slices.Clone(s.records), slices.Clone(s.outbox), s.down, s.bytesPerSecond, s.full}
}

// faultyLog fails one append, either before or after storing it.
type faultyLog struct {
	*taskStore
	left   int // Appends until the fault. There is none if it starts at zero.
	stores bool
}

func (l *faultyLog) Append(record []byte, base bool) error {
	if l.left--; l.left == 0 && !l.stores {
		return errCrash
	}
	if base {
		l.records = nil
	}
	if l.records = append(l.records, slices.Clone(record)); l.left == 0 {
		return errCrash
	}
	return nil
}

// memoryOutbox ships each frame as it takes it.
type memoryOutbox struct {
	*taskStore
	to *memoryInbox
}

func (o memoryOutbox) Append(_ context.Context, after uint64, frame []byte) (uint64, error) {
	switch held := uint64(len(o.outbox)); {
	case after == held:
		o.outbox = append(o.outbox, slices.Clone(frame))
		o.to.add(o.outbox[after])
	case after > held || !bytes.Equal(o.outbox[after], frame):
		return 0, transport.ErrDiverged
	}
	return after + 1, nil
}

func (o memoryOutbox) Rebase() (uint64, error) { return uint64(len(o.outbox)), nil }
func (o memoryOutbox) Gauge() wire.Gauge {
	if o.full != nil && o.full() {
		return wire.Gauge{Down: true, Stored: 1, Limit: 1}
	}
	return wire.Gauge{Down: o.down != nil && o.down(), BytesPerSecond: o.bytesPerSecond}
}
func (memoryOutbox) Watch(func()) {}

// memoryInbox keeps every frame that it has been sent.
type memoryInbox struct {
	mu             sync.Mutex
	frames         [][]byte
	next, released uint64
}

func (in *memoryInbox) add(frames ...[]byte) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.frames = append(in.frames, frames...)
}

func (in *memoryInbox) open(after uint64) runtime.Inbox {
	in.next, in.released = after, after
	return in
}

// Next waits for no frame, as senders and receivers take turns.
func (in *memoryInbox) Next(ctx context.Context) ([]byte, uint64, error) {
	if in.next == uint64(len(in.frames)) {
		<-ctx.Done()
		return nil, 0, ctx.Err()
	}
	in.next++
	return in.frames[in.next-1], in.next, nil
}

func (in *memoryInbox) Release(position uint64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.released = position
}

func (in *memoryInbox) consumed() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.released == uint64(len(in.frames))
}
