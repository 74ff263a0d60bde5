package operator_test

import (
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/format"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/typed"
	"github.com/headwater/headwater/internal/usercode"
)

// link is an operator that reads the last two columns, and carries them all.
type link struct {
	made   batch.Schema
	code   usercode.NewMapper
	spread graph.Spread
}

func (tr *tray) chain(in batch.Schema, links []link) operator.Operator {
	if len(links) == 0 {
		return tr
	}
	l, out := links[0], slices.Concat(links[0].made, in)
	op := &graph.Func{Reads: []int{len(in) - 2, len(in) - 1}, Spread: l.spread, New: l.code}
	for i := range in {
		op.Carry = append(op.Carry, i)
	}
	return operator.NewFunc(tr.context("f", in, out, tr.chain(out, links[1:])), op)
}

type noted struct {
	Value int
	Note  string
}

type sortKey struct {
	Text string
	Half *float64
	Sum  int
}

func TestChainsOfFiltersAndKeysMatchPlainLoops(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var links []link
		moduli := rapid.SliceOfN(rapid.IntRange(-3, 12), 1, 5).Draw(t, "filters, or keys where not positive")
		for _, m := range moduli {
			l := link{code: typed.Filter(rowOf[noted](), func(n noted) bool { return n.Value%m != 1 && (m < 10 || n.Value%m == 0) })}
			if m <= 0 {
				l.made = rowOf[sortKey]().Schema()
				l.code = typed.Map(rowOf[noted](), rowOf[sortKey](), func(n noted) sortKey {
					k := sortKey{Text: n.Note[:n.Value%3], Sum: 100 / (n.Value + m)}
					if n.Value%2 == 1 {
						k.Half = new(float64(n.Value) / 2)
					}
					return k
				})
			}
			l.spread.Instances = rapid.SampledFrom([]int{1, 1, 1, 2}).Draw(t, "instances")
			links = append(links, l)
		}
		got, want := &tray{}, &tray{}
		first := got.chain(numbered, links)
		for range 3 {
			values := rapid.SliceOfN(rapid.IntRange(-1, 40), 1, 60).Draw(t, "values")
			require.NoError(t, first.Rows(numbers(values...)))
		rows:
			for _, v := range values {
				row := cellsOf(numbers(v), 0)
				for _, m := range moduli {
					switch {
					case v < 0 || m <= 0 && v+m == 0:
						want.discarded = append(want.discarded, row)
						continue rows
					case m <= 0:
						half := []any{"NULL", float64(v) / 2}[v%2]
						row = fmt.Sprintf("%s %v %d %s", fmt.Sprint("n", v)[:v%3], half, 100/(v+m), row)
					case v%m == 1 || m >= 10 && v%m != 0:
						continue rows
					}
				}
				want.rows = append(want.rows, row)
			}
		}
		require.Equal(t, want.rows, got.rows)
		require.ElementsMatch(t, want.discarded, got.discarded)
	})
}

// countedNote counts how often it is decoded.
type countedNote int

var notesDecoded atomic.Int64

func (n countedNote) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "n%d", n), nil }

func (n *countedNote) UnmarshalText(text []byte) error {
	notesDecoded.Add(1)
	v, err := strconv.Atoi(string(text[1:]))
	*n = countedNote(v)
	return err
}

type counted struct {
	Value int
	Note  countedNote
}

func TestTheWorkerThatReadsABlockDecodesItForTheFirstCode(t *testing.T) {
	out := &tray{}
	filter := link{code: typed.Filter(rowOf[counted](), func(c counted) bool { return c.Note != 2 })}
	first := operator.Fanout{&tray{}, out.chain(numbered, []link{filter, filter})}
	intake := operator.NewIntake(&graph.Scan{Table: &graph.Table{NotNull: make([]bool, 2)}, Read: []int{0, 1}, Time: -1}, numbered, expr.Env{})
	intake.Foresee(first)
	decodedByTask := func(values ...int) int64 {
		intake.Prepare(&format.Rows{Batch: numbers(values...)}, progress.End)
		before := notesDecoded.Load()
		require.NoError(t, intake.Deliver(&progress.Split{}, out, first))
		return notesDecoded.Load() - before
	}
	require.EqualValues(t, 2, decodedByTask(1, 2), "the code has not started")
	require.Zero(t, decodedByTask(3, 2, 4))
	require.EqualValues(t, 2, decodedByTask(-1, 5), "a row does not fit")
	require.Zero(t, decodedByTask(6))
	require.Equal(t, []string{"1 n1", "3 n3", "4 n4", "5 n5", "6 n6"}, out.rows)
	require.Equal(t, []string{"NULL n-1"}, out.discarded)
}

func TestAChainDecodesARowOnce(t *testing.T) {
	out, before := &tray{}, notesDecoded.Load()
	filter := link{code: typed.Filter(rowOf[counted](), func(c counted) bool { return c.Note != 2 })}
	key := link{made: numbered[:1], code: typed.Map(rowOf[counted](), rowOf[int](), func(c counted) int { return -int(c.Note) })}
	require.NoError(t, out.chain(numbered, []link{filter, key, filter}).Rows(numbers(1, 2, 3)))
	require.Equal(t, []string{"-1 1 n1", "-3 3 n3"}, out.rows)
	require.EqualValues(t, 3, notesDecoded.Load()-before)
}

func TestWhatCodeChangesInItsRowReachesNoOtherCode(t *testing.T) {
	type pointing struct {
		Value *int
		Note  string
	}
	out := &tray{}
	filter := link{code: typed.Filter(rowOf[pointing](), func(p pointing) bool {
		*p.Value++
		return *p.Value == 2
	})}
	require.NoError(t, out.chain(numbered, []link{filter, filter}).Rows(numbers(0, 1, 2)))
	require.Equal(t, []string{"1 n1"}, out.rows)
}
