package equivalence

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/testing/gocase"
)

// program is a Go pipeline that has other parallelism and groupings at each start.
type program struct {
	*gocase.Case
	starts uint64
}

func (p *program) SQL() string { return strings.Join(p.Outline, "\n") + "\n" }

func (p *program) compile(dir string) (*graph.Graph, error) {
	p.starts++
	return p.Compile(dir, p.starts)
}

// answer is all that must not depend on how a program is run. A row that two tasks leave out is kept
// by both, so late and rejected are sets.
type answer struct {
	Results, Late, Rejected []string
	Read                    int64
}

func TestRandomPrograms(t *testing.T) {
	const share = 4 // It runs one case for so many of SQL.
	var withResults, withLate, withRejected, alike, ran atomic.Int64
	count := func(n *atomic.Int64, seen bool) {
		if seen {
			n.Add(1)
		}
	}
	t.Run("seed", func(t *testing.T) {
		for i := range (cases() + share - 1) / share {
			seed := *firstSeed + i
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				p := &program{Case: gocase.Generate(seed)}
				ways := configs(seed, p.Sites())
				answers := make([]answer, len(ways))
				for i, way := range ways {
					first := slices.IndexFunc(ways, func(other config) bool { return other.alone == way.alone || !p.BySite })
					how := fmt.Sprintf("%s\nTo repeat it:\n  go test ./internal/testing/equivalence -run RandomPrograms -seed %d -cases 1",
						describe(p, []config{ways[first], way}), seed)
					answers[i] = runProgram(t, p, way, how)
					require.Equal(t, answers[first], answers[i], how)
				}
				ran.Add(1)
				count(&withResults, len(answers[0].Results) > 0)
				count(&withLate, len(answers[0].Late) > 0)
				count(&withRejected, len(answers[0].Rejected) > 0)
				count(&alike, !p.BySite)
			})
		}
	})
	if n := ran.Load(); !t.Failed() && n >= defaultCases/share {
		require.Greater(t, min(withResults.Load(), withLate.Load(), alike.Load()), n/4, "the generator has grown too tame")
		require.Positive(t, withRejected.Load())
	}
}

func runProgram(t *testing.T, p *program, way config, how string) answer {
	dir := t.TempDir()
	got, err := run(dir, p, way)
	require.NoError(t, err, how)
	results, err := gocase.Results(os.DirFS(dir), way.alone)
	require.NoError(t, err, how)
	require.Zero(t, got.results, "every rejected row must name its line\n%s", how)
	require.EqualValues(t, len(results), got.Written, how)
	return answer{results, slices.Compact(got.late), slices.Compact(got.rejected), got.Read}
}
