package typed

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/connector"
)

const (
	// A split's emit waits while this much awaits a Read.
	maxSplitRows      = 4096
	defaultSplitBytes = 256 << 10
	maxPositionBytes  = 64 << 10
	// splitGatherTime is the least time between two blocks that are not full.
	splitGatherTime = time.Millisecond
	// splitCloseTime is how long Close waits for code that ignores its context.
	splitCloseTime = 5 * time.Second

	splitPositionVersion = 1
)

// userSplit runs a user's Read in a goroutine, and cuts what that emits into blocks.
type userSplit[P, T any] struct {
	*userSource[P, T]
	split    string
	from     P
	taken    int64 // The rows in blocks so far, those of earlier runs included.
	lastRead time.Time

	cancel context.CancelFunc // Nil until the goroutine has started.
	wake   chan struct{}      // There is a first row, or no room for another.
	ended  chan struct{}

	mu      sync.Mutex
	room    sync.Cond
	waiting *inflow[T]
	full    bool
	arrived time.Time // Of the first that waits.
	fullAt  time.Time
	next    P      // Working space.
	saved   []byte // The position after the last that waits.
	spare   []byte
	// err is why emit takes no more rows: io.EOF, a failure, or connector.ErrStopped.
	err error
}

func newUserSplit[P, T any](s *userSource[P, T], name string) *userSplit[P, T] {
	sp := &userSplit[P, T]{userSource: s, split: name, wake: make(chan struct{}, 1), ended: make(chan struct{})}
	sp.room.L = &sp.mu
	return sp
}

func (s *userSplit[P, T]) Name() string {
	if s.split == "" {
		return s.name
	}
	return s.name + "/" + s.split
}

func (*userSplit[P, T]) Size() int64 { return -1 }

func (s *userSplit[P, T]) shape() uint64 {
	return uint64(crc32.ChecksumIEEE([]byte(s.positions.Shape())))
}

func (s *userSplit[P, T]) Resume(position []byte) error {
	r := codec.NewReader(position)
	version, shape, taken, saved := r.Uint(), r.Uint(), r.Int(), r.Bytes()
	known := r.Err() == nil && r.Len() == 0 && version == splitPositionVersion && taken >= 0
	if known && shape != s.shape() {
		return fmt.Errorf("cannot resume %s: the type of its position has changed; change it back, or start afresh", s.Name())
	}
	if !known || s.positions.Read(saved, &s.from) != nil {
		return fmt.Errorf("cannot resume %s: its checkpoint is damaged or from a later release; start afresh with an empty data directory", s.Name())
	}
	s.taken = taken
	return nil
}

func (s *userSplit[P, T]) start() {
	ctx, cancel := context.WithCancel(context.Background())
	s.cancel, s.waiting = cancel, s.newInflow()
	go func() {
		err := fmt.Errorf("%s ended its goroutine, as runtime.Goexit and t.Fatal do; return an error instead", s.where)
		defer close(s.ended)
		defer func() { s.halt(cmp.Or(err, io.EOF)) }()
		err = guarded(s.where, func() error { return s.code.Read(ctx, s.split, s.from, s.emit) })
	}()
}

// halt makes emit refuse rows. The first cause stands, so what Read returns after a stop is ignored.
func (s *userSplit[P, T]) halt(cause error) {
	s.mu.Lock()
	s.err = cmp.Or(s.err, cause)
	s.mu.Unlock()
	s.room.Broadcast()
	s.cancel()
}

func (s *userSplit[P, T]) emit(row T, next P) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.full && s.err == nil {
		s.room.Wait()
	}
	if s.err != nil {
		return context.Canceled
	}
	s.next = next
	position, err := s.positions.Append(s.spare[:0], &s.next)
	if err == nil && len(position) > maxPositionBytes {
		err = fmt.Errorf("it takes more than the limit of %d bytes", maxPositionBytes)
	}
	if err != nil {
		s.err = fmt.Errorf("%s: cannot save a position: %v", s.where, err) //nolint:errorlint // As in guarded.
		s.signal()
		return s.err
	}
	s.saved, s.spare = position, s.saved
	before := s.waiting.len()
	s.waiting.add(row, batch.Record{Line: uint32(before)})
	if before == 0 {
		s.arrived = time.Now()
	}
	s.full = before+1 >= maxSplitRows || s.waiting.fields.Size() >= cmp.Or(s.blockBytes, defaultSplitBytes)
	if s.full {
		s.fullAt = time.Now()
	}
	if before == 0 || s.full {
		s.signal()
	}
	return nil
}

func (s *userSplit[P, T]) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *userSplit[P, T]) Read(ctx context.Context, into connector.Block) (connector.Extent, error) {
	if s.cancel == nil {
		if err := ctx.Err(); err != nil {
			return connector.Extent{}, err
		}
		s.start()
	}
	for {
		if ctx.Err() != nil {
			// A stop hands over what has been emitted, as a live source may not have it a second time.
			if s.halt(connector.ErrStopped); !connector.Stopping(ctx) {
				return connector.Extent{}, ctx.Err()
			}
		}
		s.mu.Lock()
		rows, urgent, err := s.waiting.len(), s.full || s.err != nil, s.err
		s.mu.Unlock()
		var due <-chan time.Time
		switch wait := time.Until(s.lastRead.Add(splitGatherTime)); {
		case rows > 0 && (urgent || wait <= 0):
			return s.take(into.(*userBlock[T])), nil
		case rows > 0:
			due = time.After(wait)
		case err != nil:
			return connector.Extent{}, err
		}
		select {
		case <-due:
		case <-s.wake:
		case <-s.ended:
		case <-ctx.Done():
		}
	}
}

// take gives b the rows that wait, in exchange for its memory.
func (s *userSplit[P, T]) take(b *userBlock[T]) connector.Extent {
	b.values.reset()
	s.mu.Lock()
	defer s.room.Broadcast()
	defer s.mu.Unlock()
	var lag connector.Lag
	if s.full {
		lag = connector.Lag{Last: s.fullAt, Left: 1, Held: time.Since(s.fullAt)}
	}
	b.values, s.waiting, s.full = s.waiting, b.values, false
	b.split, b.first = s.Name(), s.taken+1
	s.taken, s.lastRead = s.taken+int64(b.values.len()), time.Now()
	w := codec.Writer{Buf: b.position[:0]}
	w.Uint(splitPositionVersion)
	w.Uint(s.shape())
	w.Int(s.taken)
	w.Bytes(s.saved)
	b.position = w.Buf
	return connector.Extent{Position: b.position, Done: s.taken, Arrived: s.arrived, Lag: lag}
}

func (s *userSplit[P, T]) Close() error {
	if s.cancel == nil {
		return nil
	}
	s.halt(connector.ErrStopped)
	select {
	case <-s.ended:
		return nil
	case <-time.After(splitCloseTime):
		return fmt.Errorf("%s still reads %s after its context ended; make Read return when that ends or emit fails", s.where, splitCloseTime)
	}
}
