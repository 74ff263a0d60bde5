package results

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/format"
)

const (
	maxTapBytes = 1 << 20
	// tapTime is how long after its last Read a tap goes on keeping rows.
	tapTime = time.Minute
)

// Tap shows what a table's sink is writing. It costs nothing unless somebody has read in the last
// minute. It is safe for concurrent use.
type Tap struct {
	zone   *time.Location
	id     uint32 // Tells its cursors from those of another tap or process.
	wanted atomic.Bool
	missed atomic.Bool // Rows went by while it was not wanted.

	mu       sync.Mutex
	readers  int
	lastRead time.Time
	schema   batch.Schema
	encoder  format.Encoder
	text     []byte        // The latest rows.
	end      uint64        // The offset of text's end among all that was written.
	grown    chan struct{} // If not nil, closed by the next Write.
	turned   chan struct{} // If not nil, closed when wanted next changes.
}

// NewTap returns a tap that spells times in zone.
func NewTap(zone *time.Location) *Tap { return &Tap{zone: zone, id: rand.Uint32()} }

// Wanted reports whether it is worth bringing rows to Write. changed is closed when that changes.
func (t *Tap) Wanted() (wanted bool, changed <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.turned == nil {
		t.turned = make(chan struct{})
	}
	return t.wanted.Load(), t.turned
}

func (t *Tap) want(wanted bool) (was bool) {
	if was = t.wanted.Swap(wanted); was != wanted && t.turned != nil {
		close(t.turned)
		t.turned = nil
	}
	return was
}

// Write offers rows to the readers.
func (t *Tap) Write(schema batch.Schema, b *batch.Batch) {
	if b.Len == 0 {
		return
	}
	if !t.wanted.Load() {
		t.missed.Store(true)
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.readers == 0 && time.Since(t.lastRead) > tapTime {
		t.text = nil
		t.want(false)
		t.missed.Store(true)
		return
	}
	if t.encoder == nil || !slices.Equal(schema, t.schema) {
		t.schema, t.encoder = schema, newEncoder(schema, t.zone)
	}
	before := len(t.text)
	t.text = t.encoder.AppendRows(t.text, b)
	t.end += uint64(len(t.text) - before)
	if excess := len(t.text) - maxTapBytes; excess > 0 {
		_, t.text, _ = bytes.Cut(t.text[excess-1:], []byte{'\n'})
	}
	if t.grown != nil {
		close(t.grown)
		t.grown = nil
	}
}

// Read returns the rows after a cursor, and waits for a first one until ctx ends. With the cursor ""
// it returns those that are written from now on. skipped says that rows may have gone by unseen, as
// they do if the cursor is not this tap's.
func (t *Tap) Read(ctx context.Context, cursor string) (rows []json.RawMessage, next string, skipped bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.want(true) && t.missed.Swap(false) {
		t.end++ // Leaves a gap after every cursor that was given out.
	}
	from, ours := t.parse(cursor)
	skipped = !ours && cursor != ""
	if from == t.end && !skipped {
		t.wait(ctx)
	}
	t.lastRead = time.Now()
	start := t.end - uint64(len(t.text))
	text := t.text[max(from, start)-start:]
	if from > start && t.text[from-start-1] != '\n' {
		_, text, _ = bytes.Cut(text, []byte{'\n'})
	}
	return splitRows(bytes.Clone(text)), t.cursorAt(t.end), skipped || from < start
}

func (t *Tap) wait(ctx context.Context) {
	if t.grown == nil {
		t.grown = make(chan struct{})
	}
	grown := t.grown
	t.readers++
	t.mu.Unlock()
	select {
	case <-ctx.Done():
	case <-grown:
	}
	t.mu.Lock()
	t.readers--
}

func (t *Tap) cursorAt(offset uint64) string { return fmt.Sprintf("%d-%x-%d", version, t.id, offset) }

// parse returns the end for a cursor that is not this tap's.
func (t *Tap) parse(cursor string) (offset uint64, ours bool) {
	_, err := fmt.Sscanf(cursor, "%d-%x-%d", new(int), new(uint32), &offset)
	if err != nil || offset > t.end || cursor != t.cursorAt(offset) {
		return t.end, false
	}
	return offset, true
}
