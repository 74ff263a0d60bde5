package typed_test

import (
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/aggregate"
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/rowtype"
	"github.com/headwater/headwater/internal/typed"
)

type wordSet struct{ words map[string]int }

func (s *wordSet) Add(word string) {
	if s.words == nil {
		s.words = map[string]int{}
	}
	s.words[word]++
}

func (*wordSet) Merge(*wordSet) {}

type wordList []string

func (l *wordList) Add(word string) { *l = append(*l, word) }
func (*wordList) Merge(*wordList)   {}

type wordChain struct {
	word string
	rest *wordChain
}

func (c *wordChain) Add(word string) { c.word, c.rest = word, new(*c) }
func (*wordChain) Merge(*wordChain)  {}

func accumulateWords[A any, PA typed.Accumulator[string, A]](t *testing.T) aggregate.Function {
	in, err := rowtype.Row[string]()
	require.NoError(t, err)
	newFunction, _, _, err := typed.Accumulate[string, A, PA](in)
	require.NoError(t, err)
	return newFunction("words", 2)
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestTheSizeOfAccumulatorsIsNearTheHeapThatTheyHold(t *testing.T) {
	const n = 100_000
	words, rows := batch.NewColumn(batch.Of(batch.String)), batch.Sequence(nil, n)
	for i := range n {
		words.AppendText([]byte(strings.Repeat("w", 40) + strconv.Itoa(i)))
	}
	for name, f := range map[string]aggregate.Function{
		"map": accumulateWords[wordSet](t), "slice": accumulateWords[wordList](t), "pointer": accumulateWords[wordChain](t),
	} {
		for _, count := range []int{100, n / 2} {
			groups := make([]uint32, n)
			for i := range groups {
				groups[i] = uint32(i % count)
			}
			before, state := liveHeap(), f.NewState()
			state.Grow(count)
			state.Add(groups, rows, []*batch.Column{words})
			require.InEpsilon(t, liveHeap()-before, state.Size(), 0.5, "%d groups with a %s", count, name)
			runtime.KeepAlive(groups)
			state.Reset()
			state.Trim()
			require.Zero(t, state.Size())
		}
	}
	runtime.KeepAlive(words)
}

func TestAMalformedPartialIsRefused(t *testing.T) {
	f := accumulateWords[wordSet](t)
	for _, row := range [][]batch.Value{{{Int: -1}, {Text: "\x00"}}, {{Int: 1}, {Text: "\xff\xff"}}} {
		b, state := batch.New(f.Partial()), f.NewState()
		b.AppendRow(row...)
		state.Grow(1)
		require.ErrorIs(t, state.Merge([]uint32{0}, []uint32{0}, b.Columns), aggregate.ErrMalformed)
	}
}
