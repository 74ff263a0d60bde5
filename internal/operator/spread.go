package operator

import (
	"math"
	"slices"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/usercode"
)

// spread shares the rows of a batch between the instances of a function, runs those side by side,
// and puts what they make back in the order of the input.
type spread struct {
	*function
	router usercode.Router
	turn   int // The instance that a shuffle deals to next.

	// waiting is what has been made and not passed on, as an instance has yet to take an earlier row.
	// It is empty between batches.
	waiting product

	// Scratch.
	lists        [][]uint32
	hashes       []uint64
	busy         []*instance
	order, start []uint32
	from         []uint32
	sorted       *batch.Batch
}

func newSpread(f *function) *spread {
	s := &spread{function: f, lists: make([][]uint32, len(f.instances)), sorted: batch.New(f.made)}
	s.waiting.Columns = batch.New(f.made).Columns
	if f.op.Spread.Grouping == graph.Custom {
		s.router = f.op.Spread.Route(f.Node.Name)
	}
	return s
}

func (s *spread) deal(b *batch.Batch, rows []uint32) {
	n := len(s.lists)
	for i := range s.lists {
		s.lists[i] = s.lists[i][:0]
	}
	switch s.op.Spread.Grouping {
	case graph.Custom:
		s.router.Route(s.reads, rows, s.lists, &s.sieve.failed)
	case graph.Fields:
		s.hashes = HashKeys(s.hashes, &batch.Batch{Len: b.Len, Columns: s.reads}, s.op.Spread.Fields)
		for _, row := range rows {
			i := s.hashes[row] >> 32 * uint64(n) >> 32
			s.lists[i] = append(s.lists[i], row)
		}
	default:
		for _, row := range rows {
			s.lists[s.turn] = append(s.lists[s.turn], row)
			if s.turn++; s.turn == n {
				s.turn = 0
			}
		}
	}
	for i, in := range s.instances {
		in.rows = s.lists[i]
	}
}

// noRow is after every row of a batch.
const noRow = math.MaxUint32

// next returns the first row that its instance has not taken.
func (s *spread) next() uint32 {
	first := uint32(noRow)
	for _, in := range s.instances {
		if len(in.rows) > 0 {
			first = min(first, in.rows[0])
		}
	}
	return first
}

func (s *spread) run(b *batch.Batch, rows []uint32) error {
	s.deal(b, rows)
	for next := s.next(); ; {
		// While much is waiting, only the instance that it waits for may add to it.
		s.busy = s.busy[:0]
		for _, in := range s.instances {
			if len(in.rows) > 0 && (in.rows[0] == next || !s.waiting.full()) {
				s.busy = append(s.busy, in)
			}
		}
		usercode.Fork(len(s.busy), func(i int) { s.step(s.busy[i]) })
		if err := s.reject(b); err != nil {
			return err
		}
		for _, in := range s.busy {
			for i, c := range s.waiting.Columns {
				c.AppendColumn(in.out.Columns[i])
			}
			s.waiting.from = append(s.waiting.from, in.out.from...)
		}
		next = s.next()
		if err := s.release(b, next); err != nil || next == noRow {
			return err
		}
	}
}

// release passes on, in order, what has been made of the rows before next.
func (s *spread) release(b *batch.Batch, next uint32) error {
	w := &s.waiting
	if len(w.from) == 0 {
		return nil
	}
	s.sort(w.from)
	s.from = batch.Gather(s.from[:0], w.from, s.order)
	ready, _ := slices.BinarySearch(s.from, next)
	s.sorted.Select(&w.Batch, s.order[:ready])
	if err := s.pass(b, s.sorted.Columns, s.from[:ready]); err != nil {
		return err
	}
	s.sorted.Select(&w.Batch, s.order[ready:])
	w.Columns, s.sorted.Columns = s.sorted.Columns, w.Columns
	w.from = append(w.from[:0], s.from[ready:]...)
	return nil
}

// sort sets order to the indexes of from in the order of their values, by a stable counting sort.
func (s *spread) sort(from []uint32) {
	least := slices.Min(from)
	s.start = append(s.start[:0], make([]uint32, slices.Max(from)-least+2)...)
	for _, row := range from {
		s.start[row-least+1]++
	}
	for i := 1; i < len(s.start); i++ {
		s.start[i] += s.start[i-1]
	}
	s.order = slices.Grow(s.order[:0], len(from))[:len(from)]
	for i, row := range from {
		s.order[s.start[row-least]] = uint32(i)
		s.start[row-least]++
	}
}
