package nodeconfig

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestARuleOfTheNodesOwnIsChecked(t *testing.T) {
	const ruled = "--source t.path=in/*.csv --source t.residency=site "
	for input, want := range map[string]string{
		"--source t.residency=sight":                      `source t: option 'residency' cannot be "sight"`,
		"--source t.residency.site-colums=a":              "unknown option 'residency.site-colums'",
		ruled + "--source t.residency.trusted-sinks=o":    "a pipeline could give any sink that name",
		"--source t.path=a --source u.residency=site":     `source "u" has a residency rule, but no option that says where it is`,
		ruled + "--allow-sinks in":                        `source "t" could read what is written in`,
		ruled + "--allow-sinks out --source u.path=out/a": `source "u" could read what is written in`,
		ruled + "--source u.path=${D}/**/*.jsonl\n$ D=.":  "headwater-data",
		ruled + "--allow-sinks var --data-dir var/node":   "holds the node's data directory",
		ruled + "--region-hubs a/b":                       "the hub's name",
	} {
		_, err := load(input)
		require.ErrorContains(t, err, want, input)
	}
	c, err := load(ruled + "--allow-sinks out,mqtt://broker/alarms")
	require.NoError(t, err)
	require.Equal(t, []string{filepath.Join(c.WorkDir, "out"), "mqtt://broker/alarms"}, c.AllowSinks)
	require.True(t, c.NoPrograms)
	c, err = load(ruled + "--no-programs=false")
	require.NoError(t, err)
	require.True(t, c.TrustsPrograms && !c.NoPrograms)
}
