package aggregate

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/headwater/headwater/internal/batch"
)

// spread says which of the variances and standard deviations a state is.
type spread struct{ sample, root bool }

func (s spread) bind(args []batch.Type) Function {
	if args[0].Kind == batch.Decimal {
		return s.bindDecimal(args[0])
	}
	if args[0].Kind == batch.Double {
		partial := append(fields(batch.BigInt, "count"), fields(batch.Double, "shift", "sum", "squares")...)
		return &shifted{function{batch.Of(batch.Double), partial, func() State { return &floatSpread{spread: s} }}, s}
	}
	partial := fields(batch.BigInt, "count", "sum", "carry", "squares", "squares_carry", "squares_top")
	return &function{batch.Of(batch.Double), partial, func() State { return &intSpread{spread: s} }}
}

// shifted is a variance of doubles. Its partial holds the first value.
type shifted struct {
	function
	spread spread
}

// Centred returns a function like f whose partials hold a mean in place of the first value, and whether
// f's hold that. They merge with f's, but compress less well.
func Centred(f Function) (Function, bool) {
	s, ok := f.(*shifted)
	if !ok {
		return f, false
	}
	return &function{s.result, s.partial, func() State { return &floatSpread{spread: s.spread, centred: true} }}, true
}

// finish appends the result for n values whose squared distances from their mean sum to squares.
func (s spread) finish(dst *batch.Column, n int64, squares float64) {
	if s.sample {
		n--
	}
	if n <= 0 {
		dst.AppendNull()
		return
	}
	result := squares / float64(n)
	if s.root {
		result = math.Sqrt(result)
	}
	if !isFinite(result) {
		result = math.NaN() // Whether an overflow ends as infinity or NaN depends on the order of the rows.
	}
	dst.Floats = append(dst.Floats, result)
}

// intSpread sums the values and their squares exactly, and rounds only the result.
type intSpread struct {
	cells[intMoments]
	spread
}

type intMoments struct {
	n       int64
	sum     int128
	squares [3]uint64 // Low word first. Fewer than 2⁶³ squares of BIGINTs cannot overflow it.
}

// addSquares adds a number of three words, and reports whether the sum fits.
func (m *intMoments) addSquares(low, middle, top uint64) bool {
	var carry uint64
	m.squares[0], carry = bits.Add64(m.squares[0], low, 0)
	m.squares[1], carry = bits.Add64(m.squares[1], middle, carry)
	m.squares[2], carry = bits.Add64(m.squares[2], top, carry)
	return carry == 0
}

// scatter returns n Σx² - (Σx)², and whether it is at least zero, as it is for any real values.
func (m *intMoments) scatter() (uint256, bool) {
	sum := m.sum.wide()
	return uint256{uint64(m.n)}.times(uint256{m.squares[0], m.squares[1], m.squares[2]}).minus(sum.times(sum))
}

func (s *intSpread) Add(groups, rows []uint32, args []*batch.Column) {
	moments, values, nulls := s.groups, args[0].Ints, args[0].Nulls
	for i, row := range rows[:len(groups)] {
		if !isNull(nulls, row) {
			m, v := &moments[groups[i]], values[row]
			size := uint64(max(v, -v))
			hi, lo := bits.Mul64(size, size)
			m.n++
			m.sum.add(v)
			m.addSquares(lo, hi, 0)
		}
	}
}

func (s *intSpread) Merge(groups, rows []uint32, partial []*batch.Column) error {
	for i, row := range rows {
		word := func(column int) int64 { return partial[column].Ints[row] }
		m := &s.groups[groups[i]]
		other := intMoments{word(0), int128{word(1), word(2)}, [3]uint64{uint64(word(3)), uint64(word(4)), uint64(word(5))}}
		if err := addCount(&m.n, other.n); err != nil {
			return err
		}
		_, possible := other.scatter()
		if !possible || !m.sum.merge(other.sum) || !m.addSquares(other.squares[0], other.squares[1], other.squares[2]) {
			return fmt.Errorf("%w: no %d integers have its sum and squares", ErrMalformed, other.n)
		}
	}
	return nil
}

func (s *intSpread) Export(groups []uint32, dst []*batch.Column) {
	for _, group := range groups {
		m := &s.groups[group]
		appendInts(dst, m.n, m.sum.low, m.sum.high, int64(m.squares[0]), int64(m.squares[1]), int64(m.squares[2]))
	}
}

func (s *intSpread) Finish(groups []uint32, dst *batch.Column, _ *batch.Failures) {
	for _, group := range groups {
		m := &s.groups[group]
		scatter, _ := m.scatter()
		s.finish(dst, m.n, scatter.float()/float64(m.n))
	}
}

// floatSpread updates and merges squared distances from the mean, which only ever adds terms that
// are not negative. Values are measured from one of their own, so a large mean costs no digits
// (Chan, Golub and LeVeque, "Algorithms for Computing the Sample Variance", 1983).
type floatSpread struct {
	cells[floatMoments]
	spread
	centred bool
}

type floatMoments struct {
	n       int64
	shift   float64 // The first value.
	sum     float64 // Σ(x - shift)
	squares float64 // Σ(x - mean)², or NaN if any value is not finite.
}

func (m floatMoments) centred() floatMoments {
	mean := m.shift + m.sum/float64(m.n)
	if !isFinite(mean) || !isFinite(m.squares) {
		return floatMoments{n: m.n, squares: math.NaN()}
	}
	return floatMoments{m.n, mean, m.sum - float64(m.n)*(mean-m.shift), m.squares}
}

func (s *floatSpread) Add(groups, rows []uint32, args []*batch.Column) {
	moments, values, nulls := s.groups, args[0].Floats, args[0].Nulls
	for i, row := range rows[:len(groups)] {
		if isNull(nulls, row) {
			continue
		}
		m, v := &moments[groups[i]], values[row]
		if m.n == 0 {
			*m = floatMoments{n: 1, shift: v, squares: math.Abs(v) * 0}
			continue
		}
		n, shifted := float64(m.n), v-m.shift
		gap := n*shifted - m.sum
		m.n++
		m.sum += shifted
		m.squares += gap * (gap / (n * (n + 1)))
	}
}

func (s *floatSpread) Merge(groups, rows []uint32, partial []*batch.Column) error {
	for i, row := range rows {
		m := &s.groups[groups[i]]
		other := floatMoments{partial[0].Ints[row], partial[1].Floats[row], partial[2].Floats[row], partial[3].Floats[row]}
		if other.squares < 0 {
			return fmt.Errorf("%w: its squares sum to %g", ErrMalformed, other.squares)
		}
		ours, theirs := float64(m.n), float64(other.n)
		if err := addCount(&m.n, other.n); err != nil {
			return err
		}
		switch {
		case theirs == 0:
		case ours == 0:
			*m = other
		default:
			shift := other.shift - m.shift
			gap := shift + (other.sum/theirs - m.sum/ours)
			m.sum += other.sum + theirs*shift
			m.squares += other.squares + gap*(gap*(ours*theirs/(ours+theirs)))
		}
	}
	return nil
}

func (s *floatSpread) Export(groups []uint32, dst []*batch.Column) {
	for _, group := range groups {
		m := s.groups[group]
		if s.centred && m.n > 0 {
			m = m.centred()
		}
		appendInts(dst, m.n)
		appendFloats(dst[1:], m.shift, m.sum, m.squares)
	}
}

func (s *floatSpread) Finish(groups []uint32, dst *batch.Column, _ *batch.Failures) {
	for _, group := range groups {
		s.finish(dst, s.groups[group].n, s.groups[group].squares)
	}
}
