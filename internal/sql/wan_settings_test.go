package sql_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/sql"
)

func TestStrategyAndStalenessAreChecked(t *testing.T) {
	compile := func(settings string) (*graph.Graph, error) {
		return sql.Compile(&diag.Source{Name: "p.sql", Text: settings + "; CREATE TABLE t (k INT); SELECT k FROM t"})
	}
	g, err := compile("SET 'wan.strategy' = 'all-to-one'")
	require.NoError(t, err)
	require.Equal(t, graph.AllToOne, g.Settings.Strategy)
	require.Equal(t, time.Second, g.Settings.MaxStaleness)

	g, err = compile("SET 'wan.max-staleness' = '0'")
	require.NoError(t, err)
	require.Zero(t, g.Settings.MaxStaleness)

	for settings, want := range map[string]string{
		"SET 'wan.strategy' = 'co-ordinated'":                           `did you mean "coordinated"?`,
		"SET 'wan.strategy' = ''":                                       "auto, oblivious, all-to-one, coordinated",
		"SET 'wan.strategy' = 'auto'; SET 'wan.strategy' = 'oblivious'": "keep this one or the one at",
		"SET 'wan.max-staleness' = '-1 s'":                              "give a length of time",
		"SET 'wan.max-staleness' = '5'":                                 "give a length of time",
	} {
		_, err := compile(settings)
		var mistake *diag.Error
		require.ErrorAs(t, err, &mistake, settings)
		require.Contains(t, mistake.Hint, want)
	}
}
