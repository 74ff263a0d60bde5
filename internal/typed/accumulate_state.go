package typed

import (
	"fmt"
	"math/bits"
	"reflect"
	"runtime"
	"slices"
	"unsafe"

	"github.com/headwater/headwater/internal/aggregate"
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/rowtype"
	"github.com/headwater/headwater/internal/usercode"
)

const (
	// decodedRows is how many rows or partials are structs at once, so that they stay in the cache.
	decodedRows = 512
	// minForkedRows is the fewest rows for each instance that are worth waking a core for.
	minForkedRows = 64
)

// accumulators is an aggregate.Fallible.
type accumulators[T, A any] struct {
	*accumulation[T, A]
	cells []groupCell[A]
	// If an A has references, behind has the bytes that those of each held when it was last measured.
	behind []int
	held   int // The sum of behind.
}

// groupCell is a group's accumulator, and how many rows are in it.
type groupCell[A any] struct {
	value A
	rows  int64
}

func (s *accumulators[T, A]) Grow(n int) {
	if more := n - len(s.cells); more > 0 {
		s.cells = append(s.cells, make([]groupCell[A], more)...)
		if s.stored.HasReferences() {
			s.behind = append(s.behind, make([]int, more)...)
		}
	}
}

func (s *accumulators[T, A]) Size() int {
	return cap(s.cells)*int(unsafe.Sizeof(groupCell[A]{})) + 8*cap(s.behind) + s.held
}

func (s *accumulators[T, A]) Reset() {
	clear(s.cells)
	s.cells, s.behind, s.held = s.cells[:0], s.behind[:0], 0
}

func (s *accumulators[T, A]) Trim() {
	s.cells, s.behind = slices.Clone(s.cells), slices.Clone(s.behind)
}

// measure returns by how much a group has grown, now that it has gained n rows. It looks only each
// time that the count has grown by about a quarter, so the cost for each row is constant, amortised.
func (s *accumulators[T, A]) measure(group uint32, n int64) int {
	count := s.cells[group].rows
	if shift := max(bits.Len64(uint64(count))-3, 0); count>>shift == (count-n)>>shift {
		return 0
	}
	before := s.behind[group]
	s.behind[group] = footprint(reflect.ValueOf(&s.cells[group].value).Elem())
	return s.behind[group] - before
}

// Add fails the task where TryAdd would fail a row.
func (s *accumulators[T, A]) Add(groups, rows []uint32, args []*batch.Column) {
	var failed batch.Failures
	if s.TryAdd(groups, rows, args, &failed); len(failed) > 0 {
		panic(usercode.Fault{Err: fmt.Errorf("a row cannot be added: %s", failed[0].Reason)})
	}
}

// lot is some rows with their groups.
type lot struct {
	groups, rows []uint32
	failed       batch.Failures
	grown        int
}

func (s *accumulators[T, A]) TryAdd(groups, rows []uint32, args []*batch.Column, failed *batch.Failures) {
	if s.skipNulls && slices.ContainsFunc(args, (*batch.Column).HasNulls) {
		groups, rows = withoutNulls(groups, rows, args)
	}
	n := min(s.instances, len(rows)/minForkedRows, len(s.cells))
	if n <= 1 {
		s.held += s.addRows(groups, rows, args, failed)
		return
	}
	// Where there are many groups, neighbours go together, as they share lines of the cache.
	lots, shift := make([]lot, n), min(bits.Len(uint(len(s.cells)/(16*n))), 4)
	for i, group := range groups {
		l := &lots[group>>shift%uint32(n)]
		l.groups, l.rows = append(l.groups, group), append(l.rows, rows[i])
	}
	usercode.Fork(n, func(i int) {
		l := &lots[i]
		l.grown = s.addRows(l.groups, l.rows, args, &l.failed)
	})
	for _, l := range lots {
		s.held, *failed = s.held+l.grown, append(*failed, l.failed...)
	}
}

func withoutNulls(groups, rows []uint32, args []*batch.Column) (keptGroups, keptRows []uint32) {
	keptGroups, keptRows = make([]uint32, 0, len(rows)), make([]uint32, 0, len(rows))
	for i, row := range rows {
		if !slices.ContainsFunc(args, func(c *batch.Column) bool { return c.IsNull(int(row)) }) {
			keptGroups, keptRows = append(keptGroups, groups[i]), append(keptRows, row)
		}
	}
	return keptGroups, keptRows
}

// addRows returns by how much the groups have grown. Calls with different groups may run at once.
func (s *accumulators[T, A]) addRows(groups, rows []uint32, args []*batch.Column, failed *batch.Failures) (grown int) {
	decoder := s.rowDecoders.Get().(*reader[T])
	defer s.rowDecoders.Put(decoder)
	for start := 0; start < len(rows); start += decodedRows {
		end := min(start+decodedRows, len(rows))
		values, kept := decoder.decode(args, rows[start:end], failed)
		into := groups[start:end]
		if len(kept) < len(into) {
			into = groupsOf(kept, into, rows[start:end])
		}
		grown += s.addValues(into, kept, values, failed)
	}
	return grown
}

// groupsOf returns the groups of some of rows, which are in the same order.
func groupsOf(some, groups, rows []uint32) []uint32 {
	found := make([]uint32, 0, len(some))
	for i, row := range rows {
		if len(found) < len(some) && some[len(found)] == row {
			found = append(found, groups[i])
		}
	}
	return found
}

func (s *accumulators[T, A]) addValues(groups, rows []uint32, values []T, failed *batch.Failures) (grown int) {
	var before A
	cells, add, measured := s.cells, s.add, len(s.behind) > 0
	// Loads that wait for nothing overlap, so this fetches the cells far sooner than the calls would.
	var touched int64
	for _, group := range groups {
		touched += cells[group].rows
	}
	runtime.KeepAlive(touched)
	for at := 0; at < len(values); at++ {
		p := usercode.Try(s.where, func() {
			for i := at; i < len(values); i++ {
				c := &cells[groups[i]]
				at, before = i, c.value
				add(&c.value, values[i])
				if c.rows++; measured {
					grown += s.measure(groups[i], 1)
				}
			}
		})
		if p == nil {
			break
		}
		cells[groups[at]].value = before
		failed.Add(int(rows[at]), p.Error())
	}
	return grown
}

func (s *accumulators[T, A]) Merge(groups, rows []uint32, partial []*batch.Column) error {
	decoder := s.partialDecoders.Get().(*rowtype.Decoder[A])
	defer s.partialDecoders.Put(decoder)
	var failed batch.Failures
	for start := 0; start < len(rows); start += decodedRows {
		some := rows[start:min(start+decodedRows, len(rows))]
		values, _ := decoder.Decode(partial[1:], some, &failed)
		if len(failed) > 0 {
			return fmt.Errorf("%w of %s: %s", aggregate.ErrMalformed, s.where, failed[0].Reason)
		}
		var err error
		if p := usercode.Try("Merge of "+s.where, func() { err = s.mergeValues(groups[start:], some, values, partial[0].Ints) }); p != nil {
			return p
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *accumulators[T, A]) mergeValues(groups, rows []uint32, values []A, counts []int64) error {
	for i, row := range rows {
		group, n := groups[i], counts[row]
		switch had := s.cells[group].rows; {
		case n < 0 || had+n < 0:
			return fmt.Errorf("%w of %s: it adds %d rows to %d", aggregate.ErrMalformed, s.where, n, had)
		case n == 0:
			continue
		case had == 0: // So a checkpoint brings back the very value, whatever the user's Merge does.
			s.cells[group].value = values[i]
		default:
			s.merge(&s.cells[group].value, &values[i])
		}
		if s.cells[group].rows += n; len(s.behind) > 0 {
			s.held += s.measure(group, n)
		}
	}
	return nil
}

func (s *accumulators[T, A]) Export(groups []uint32, dst []*batch.Column) {
	values := make([]A, 0, min(len(groups), decodedRows))
	for some := range slices.Chunk(groups, decodedRows) {
		values = values[:0]
		for _, group := range some {
			dst[0].Ints, values = append(dst[0].Ints, s.cells[group].rows), append(values, s.cells[group].value)
		}
		s.stored.Append(dst[1:], values, func(_ int, reason string) { s.cannotStore(reason) })
	}
}

func (s *accumulators[T, A]) Finish(groups []uint32, dst *batch.Column, failed *batch.Failures) {
	s.finish(s, groups, dst, failed)
}
