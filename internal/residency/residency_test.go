package residency

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/aggregate"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/option"
)

func TestEveryAggregateIsClassified(t *testing.T) {
	require.Equal(t, aggregate.Names(), slices.Sorted(maps.Keys(kinds)), "say in kinds what a new aggregate keeps of its values")
}

func inspect(t *testing.T, pattern string, visit func(ast.Node)) {
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		ast.Inspect(file, func(n ast.Node) bool { visit(n); return true })
	}
}

func TestEveryOperatorIsClassified(t *testing.T) {
	operators, followed := map[string]bool{}, map[string]bool{"Scan": true}
	inspect(t, "../graph/*.go", func(n ast.Node) {
		if f, ok := n.(*ast.FuncDecl); ok && f.Name.Name == "op" {
			operators[f.Recv.List[0].Type.(*ast.StarExpr).X.(*ast.Ident).Name] = true
		}
	})
	inspect(t, "follow.go", func(n ast.Node) {
		if f, ok := n.(*ast.FuncDecl); ok && f.Name.Name == "Follow" {
			ast.Inspect(f, func(n ast.Node) bool {
				if clause, ok := n.(*ast.CaseClause); ok {
					for _, e := range clause.List {
						followed[e.(*ast.StarExpr).X.(*ast.SelectorExpr).Sel.Name] = true
					}
				}
				return true
			})
		}
	})
	require.Equal(t, operators, followed, "give a new operator a case in Follow, and in Partial if it has a first half")
}

func TestOverlap(t *testing.T) {
	for pair, want := range map[string]bool{
		"a.csv a.csv": true, "a.csv b.csv": false, "in in/a.csv": true, "in inner/a.csv": false, ". a.csv": true,
		"in/*.csv in/a.csv": true, "in/*.csv in/a.json": false, "in/a-* in/b-*": false, "in/a-* in/*.csv": true, "*.csv *.json": false,
		"plant/+/temp plant/7/temp": true, "plant/# plant/+/temp": true, "plant/+/temp plant/+/flow": false, "a.> a.b": true,
		"data/*/x.csv data/2026": true,
	} {
		a, b, _ := strings.Cut(pair, " ")
		require.Equal(t, [2]bool{want, want}, [2]bool{overlap(a, b), overlap(b, a)}, pair)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("site", "a, `b`; c", "x.y")
	f.Add("Region", "${a}", ",")
	f.Fuzz(func(t *testing.T, whole, columns, code string) {
		policy, err := Parse(option.List{{Key: SourceOption, Value: whole}, {Key: RegionColumnsOption, Value: columns}, {Key: CodeOption, Value: code}})
		if err != nil {
			require.ErrorAs(t, err, new(*diag.Error))
			return
		}
		require.Greater(t, len(policy), 1, "an option was passed over")
		for _, rule := range policy[1:] {
			require.NotEmpty(t, rule.Column)
			require.False(t, trusted(rule.trust.code, ""))
		}
	})
}
