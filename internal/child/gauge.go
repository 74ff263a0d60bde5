package child

import (
	"context"
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/pause"
	"github.com/headwater/headwater/internal/runtime"
)

// watchedOutbox is an outbox at the agent. It numbers its gauges, as replies may overtake each other.
type watchedOutbox struct {
	runtime.Outbox
	changed chan struct{}

	mu     sync.Mutex
	serial uint64
}

// reading is a gauge on its way to the child. A program outlives its node's build, so its fields are part of
// the protocol, and new ones go at the end.
type reading struct {
	Serial uint64
	link.Gauge
}

func watch(outbox runtime.Outbox) *watchedOutbox {
	w := &watchedOutbox{Outbox: outbox, changed: make(chan struct{}, 1)}
	outbox.Watch(func() {
		select {
		case w.changed <- struct{}{}:
		default:
		}
	})
	return w
}

func (w *watchedOutbox) read() []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.serial++
	body, _ := binary.Append(nil, binary.LittleEndian, reading{w.serial, w.Gauge()}) // Its size is fixed.
	return body
}

func (w *watchedOutbox) await(ctx context.Context) ([]byte, error) {
	select {
	case <-w.changed:
		return w.read(), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// outbox stands, in the child, for the agent's. It has a copy of the gauge.
type outbox struct {
	*channel
	on       uint32
	latest   atomic.Pointer[reading]
	watchers pause.Watchers
}

func (c *channel) openOutbox(index int) (runtime.Outbox, error) {
	opened, err := c.ask(message{verb: verbOpenOutbox, on: uint32(index)})
	if err != nil {
		return nil, err
	}
	o := &outbox{channel: c, on: opened.on}
	o.latest.Store(&reading{})
	o.take(opened.body)
	go func() {
		for {
			reply, err := o.ask(message{verb: verbAwaitGauge, on: o.on})
			if err != nil {
				return
			}
			o.take(reply.body)
			o.watchers.Wake()
		}
	}()
	return o, nil
}

func (o *outbox) take(body []byte) {
	r := new(reading)
	if _, err := binary.Decode(body, binary.LittleEndian, r); err != nil {
		return
	}
	for old := o.latest.Load(); old.Serial < r.Serial && !o.latest.CompareAndSwap(old, r); {
		old = o.latest.Load()
	}
}

func (o *outbox) Append(ctx context.Context, after uint64, frame []byte) (uint64, error) {
	reply, err := o.call(ctx, message{verb: verbAppend, on: o.on, number: after, body: frame})
	if err == nil {
		o.take(reply.body)
	}
	return reply.number, err
}

func (o *outbox) Rebase() (uint64, error) {
	reply, err := o.ask(message{verb: verbRebase, on: o.on})
	return reply.number, err
}

func (o *outbox) Gauge() link.Gauge { return o.latest.Load().Gauge }

func (o *outbox) Watch(wake func()) { o.watchers.Add(wake) }
