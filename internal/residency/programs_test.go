package residency_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/testing/gocase"
)

// programFields has, for a field of a random Go pipeline's rows, the text that is replaced to disguise it.
var programFields = [][3]string{{"ts", `Z"`, `.777Z"`}, {"k", `"k":"`, `"k":"secret-`}, {"v", `"v":`, `"v":700000000`}}

var programSource = regexp.MustCompile(`\*\.jsonl'`)

// No code is vouched for, and it makes all sorts of numbers. So a value counts as v if it is as large.
func TestAcceptedProgramsSendNoBoundValue(t *testing.T) {
	var sent, leaked int
	root := t.TempDir()
	for seed := *firstSeed; seed < *firstSeed+*cases/6; seed++ {
		r, c, dir := rand.New(rand.NewPCG(seed, 4)), gocase.Generate(seed), fmt.Sprint(root, "/", seed)
		field, reach := programFields[r.IntN(len(programFields))], []string{"site", "region"}[r.IntN(2)]
		planned := func(sites string) (*plan.Plan, error) {
			g, err := c.Compile(dir, seed)
			require.NoError(t, err)
			return plan.New(g, parseSites(t, dir, sites), plan.Auto)
		}
		leaks := func(p *plan.Plan) (found []string, moved bool) {
			files := c.Inputs()
			for name, text := range files {
				files[name] = strings.ReplaceAll(text, field[1], field[2])
			}
			writeFiles(t, dir, files)
			_, crossed := run(t, dir, p)
			for _, c := range crossed {
				far := c.from != c.to && (reach == "site" || c.from.Region != c.to.Region)
				if far && !c.Null && (disguised(c.Value, true) || c.Type.Kind == batch.BigInt && c.Int >= 7e9 && c.Int < 1e15) {
					found = append(found, fmt.Sprintf("%v in %s from %s to %s", c.Value, c.column, c.from.Name, c.to.Name))
				}
			}
			return found, len(crossed) > 0
		}
		p, err := planned(programSource.ReplaceAllString(c.Topology(), fmt.Sprintf("$0, residency.%s-columns: %s", reach, field[0])))
		if err == nil {
			found, moved := leaks(p)
			require.Empty(t, found, "with -seed %d -cases 6: %s is bound to its %s\n%s\n%s", seed, field[0], reach, strings.Join(c.Outline, "\n"), p.Explain())
			if moved {
				sent++
			}
		} else if require.ErrorContains(t, err, "but would leave"); leaked < 5 { // Without the rule, the same test must find values.
			p, err = planned(c.Topology())
			require.NoError(t, err)
			found, _ := leaks(p)
			leaked += min(len(found), 1)
		}
	}
	t.Logf("%d plans were accepted and sent something", sent)
	if *cases >= 600 {
		require.Greater(t, sent, 5)
		require.Equal(t, 5, leaked)
	}
}
