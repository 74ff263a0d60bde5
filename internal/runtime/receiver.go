package runtime

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/frame"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/progress"
)

const noLimit = math.MaxUint64

// receiver is the input that reads one channel.
type receiver struct {
	task    *Task
	channel *plan.Channel
	decoder *frame.Decoder
	inbox   Inbox
	streams []*entry

	// Where the last frame consumed was, and who sent it.
	position, sequence, incarnation uint64
	limit                           atomic.Uint64 // The last sequence number to wait for.

	fetched chan fetched // Holds one frame. The rest wait in the inbox.
	view    batch.Batch
}

type fetched struct {
	frame    []byte
	position uint64
	err      error
}

func newReceiver(t *Task, c *plan.Channel) *receiver {
	r := &receiver{
		task: t, channel: c, decoder: frame.NewDecoder(t.frameStreams(c), t.plan.ChannelFingerprint(c)),
		fetched: make(chan fetched, 1),
	}
	for range c.Streams {
		r.streams = append(r.streams, &entry{})
	}
	r.limit.Store(noLimit)
	return r
}

func (r *receiver) start(ctx context.Context, running *sync.WaitGroup) {
	running.Go(func() {
		for f := (fetched{}); f.err == nil; r.task.notify() {
			if f.frame, f.position, f.err = r.inbox.Next(ctx); ctx.Err() != nil {
				return
			}
			select {
			case r.fetched <- f:
			case <-ctx.Done():
				return
			}
		}
	})
}

func (r *receiver) entries() []*entry { return r.streams }

func (r *receiver) ready() bool { return len(r.fetched) > 0 }

func (r *receiver) done() bool { return ended(r) || r.sequence >= r.limit.Load() }

func (r *receiver) consume() error {
	f := <-r.fetched
	if f.err == nil {
		f.err = r.admit(f.frame)
	}
	if f.err != nil {
		return fmt.Errorf("receiving from %s: %w", r.channel.From.Site.Name, f.err)
	}
	_, err := r.decoder.Decode(f.frame, r.rows, func(stream int, to progress.Time) error { return r.streams[stream].advance(to) })
	if err != nil {
		return err
	}
	r.position = f.position
	if r.task.commits.log == nil {
		r.inbox.Release(r.position)
	}
	return nil
}

// admit checks that a frame is the next from the same sender, so that a site whose store was wiped
// or replaced is never counted twice.
func (r *receiver) admit(data []byte) error {
	h, err := frame.ReadHeader(data)
	if err != nil {
		return err
	}
	if h.Sequence != r.sequence+1 || r.sequence > 0 && h.Incarnation != r.incarnation {
		return fmt.Errorf("frame %d of incarnation %x came after frame %d of incarnation %x: "+
			"a site's data was replaced or lost; start again with an empty data directory",
			h.Sequence, h.Incarnation, r.sequence, r.incarnation)
	}
	r.sequence, r.incarnation, r.task.arrived = h.Sequence, h.Incarnation, time.UnixMicro(h.Arrived)
	return nil
}

func (r *receiver) save(w *codec.Writer, _ bool) {
	w.Uint(r.position)
	w.Uint(r.sequence)
	w.Uint(r.incarnation)
	for _, e := range r.streams {
		w.Int(e.watermark)
	}
}

func (r *receiver) load(saved [][]byte) error {
	return readNewest(saved, func(in *codec.Reader) {
		r.position, r.sequence, r.incarnation = in.Uint(), in.Uint(), in.Uint()
		for _, e := range r.streams {
			e.watermark = in.Int()
		}
	})
}

func (r *receiver) rows(stream int, b *batch.Batch) error {
	if b.Len == 0 {
		return nil
	}
	receive := r.channel.Streams[stream]
	r.task.discards.nextOrigin(r.channel.From.Site, b, receive.Inputs[0].Schema)
	r.view = *b
	r.view.Columns = b.Columns[:len(receive.Schema)]
	return r.streams[stream].next.Rows(&r.view)
}
