package kafka

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/connector"
)

const (
	positionVersion = 1

	nowhere  = -1 // The offset of a partition for which the options give none.
	endless  = math.MaxInt64
	noEpoch  = -1
	noLeader = -1
)

// position is how far a partition has been read.
type position struct {
	id    topicID
	next  int64
	epoch int32 // That of the leader who wrote the record before next, or noEpoch.
	end   int64
}

func (at position) ended() bool { return at.next >= at.end }

func (at position) appendTo(dst []byte) []byte {
	w := codec.Writer{Buf: dst}
	w.Uint(positionVersion)
	w.Bytes(at.id[:])
	w.Int(at.next)
	w.Int(int64(at.epoch))
	w.Int(at.end)
	return w.Buf
}

func parsePosition(data []byte) (at position, sound bool) {
	r := codec.NewReader(data)
	version, id := r.Uint(), r.Bytes()
	at.next, at.epoch, at.end = r.Int(), int32(r.Int()), r.Int()
	return at, copy(at.id[:], id) == len(at.id) && version == positionVersion && r.Err() == nil && r.Len() == 0
}

// piece is what a partition's reader is handed: whole batches as the broker sent them, or a jump.
type piece struct {
	from    position
	notice  string // Why from is not where the piece before ended.
	batches []byte
	aborted []kmsg.FetchResponseTopicPartitionAbortedTransaction
}

// partition is a split.
type partition struct {
	*source
	address
	name       string
	start      position // Where the startup mode would have it begin.
	discovered bool
	arrived    chan struct{} // Holds a token if a Read that waits should look again.
	wake       func()        // In place of that, if not nil.

	quietAt  atomic.Pointer[time.Time] // When the broker said that it has no more, if that was its last word.
	readable atomic.Int64              // Where it last said that the partition ends.

	// The reader's.
	at      position
	started bool
	held    piece
	records []*kgo.Record // What is left of the batch in hand.
	slab    slab          // It holds those.
	after   position      // Where that ends.

	// Under the source's lock.
	queue     []piece
	queued    int // Bytes.
	forgotten bool
	trouble   error
	troubled  time.Time // Since when.
	placement
}

// waker is a partition of a source without an end.
type waker struct{ *partition }

func (w waker) OnInput(wake func()) { w.wake = wake }

func (p *partition) split() connector.Split {
	if p.Live() {
		return waker{p}
	}
	return p
}

func (p *partition) Name() string { return p.name }
func (p *partition) Size() int64  { return -1 }
func (p *partition) Pin() []byte  { return p.start.appendTo(nil) }

// Start is nil for a partition that Open has listed, as that waits for its Pin.
func (p *partition) Start() []byte {
	if !p.discovered {
		return nil
	}
	return p.at.appendTo(nil)
}

func (p *partition) Resume(data []byte) error {
	at, sound := parsePosition(data)
	if !sound {
		return fmt.Errorf("cannot resume %s of table %q: its checkpoint is damaged, of another connector or from a later release", p.name, p.table.Name)
	}
	if at.next == nowhere && p.start.id != (topicID{}) { // The group may have an offset by now.
		at = p.start
	}
	if p.Live() || at.end == endless {
		at.end = p.at.end
	}
	p.at = at
	return nil
}

func (p *partition) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.active = slices.DeleteFunc(p.active, func(other *partition) bool { return other == p })
	p.queue, p.held, p.records, p.forgotten = nil, piece{}, nil, p.at.ended() && p.Live()
	if p.forgotten {
		p.at.end = endless
	}
	return nil
}

// rouse has Read called, or go on. It needs the lock.
func (p *partition) rouse() {
	if p.wake != nil {
		p.wake()
	} else {
		signal(p.arrived)
	}
}

// hand queues a piece. It needs the lock.
func (p *partition) hand(next piece) {
	p.queue, p.queued = append(p.queue, next), p.queued+len(next.batches)
	p.rouse()
}

func (p *partition) Read(ctx context.Context, into connector.Block) (connector.Extent, error) {
	if p.at.next == nowhere && p.at.end > 0 {
		return connector.Extent{}, p.failure(fmt.Errorf("nothing says where to start %s, as its group has no offset and '%s' is 'none'; "+
			"set that to 'earliest' or 'latest'", p.name, resetKey))
	}
	if !p.started {
		p.begin()
	}
	b := into.(*block)
	b.reset(p.name)
	for from := p.at; ctx.Err() == nil; {
		if p.at.ended() {
			return connector.Extent{}, io.EOF
		}
		notice, err := p.fill(b)
		switch {
		case err != nil:
			return connector.Extent{}, p.failure(err)
		case p.at != from || notice != "":
			b.position = p.at.appendTo(b.position[:0])
			lag := connector.Lag{Taken: p.at.next - from.next, Left: p.readable.Load() - p.at.next}
			return connector.Extent{Position: b.position, Arrived: time.Now(), Notice: notice, Lag: lag}, nil
		case p.wake != nil:
			return connector.Extent{}, connector.ErrQuiet
		}
		select {
		case <-p.arrived:
		case <-ctx.Done():
		}
	}
	return connector.Extent{}, ctx.Err()
}

// begin has the partition fetched. One that another node reads never is.
func (p *partition) begin() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.at.next = max(p.at.next, 0)
	p.started, p.asks, p.active = true, p.at, append(p.active, p)
	signal(p.unplaced)
}

// fill moves records into b until that is full, none has arrived, or there is a notice to give.
func (p *partition) fill(b *block) (notice string, err error) {
	for !p.at.ended() {
		for ; len(p.records) > 0; p.records = p.records[1:] {
			r := p.records[0]
			if r.Offset >= p.at.end {
				p.at.next = p.at.end
				return "", nil
			}
			if !b.add(r) {
				return "", nil
			}
			p.at.next, p.at.epoch = r.Offset+1, r.LeaderEpoch
		}
		if p.records != nil {
			p.at, p.records = p.after, nil
			p.slab.release()
			continue
		}
		if len(p.held.batches) == 0 && p.held.notice == "" {
			if took, err := p.take(); !took {
				return "", err
			}
		}
		if notice = p.held.notice; notice != "" {
			if b.values.Len() > 0 {
				return "", nil
			}
			p.at, p.held = p.held.from, piece{}
			return notice, nil
		}
		p.at.id = p.held.from.id
		if err := p.unpack(); err != nil {
			return "", err
		}
	}
	return "", nil
}

// take moves the next piece from the queue to p.held.
func (p *partition) take() (took bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held = (piece{}); len(p.queue) == 0 {
		return false, p.fatal
	}
	p.held, p.queue[0] = p.queue[0], piece{}
	p.queue, p.queued = p.queue[1:], p.queued-len(p.held.batches)
	if p.leader != noLeader {
		signal(p.fetchers[p.leader])
	}
	return true, nil
}
