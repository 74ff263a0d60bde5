package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The guide's shell blocks, up to its section on real machines, run as one script. Each block of
// output must be in what that prints.
func TestTheGuide(t *testing.T) {
	t.Parallel()
	guide, err := os.ReadFile("../../../docs/guide.md")
	require.NoError(t, err)
	text, _, found := strings.Cut(string(guide), "## On real machines")
	require.True(t, found)
	script, wanted := "trap 'kill $(jobs -p) 2>&- || true' EXIT\n", []string{}
	for _, block := range regexp.MustCompile("(?s)```(sh|json)\n(.*?)```").FindAllStringSubmatch(text, -1) {
		if block[1] == "sh" {
			script += block[2]
		} else {
			wanted = slices.AppendSeq(wanted, strings.Lines(block[2]))
		}
	}
	require.NotEmpty(t, wanted)
	command := exec.CommandContext(t.Context(), "timeout", fmt.Sprint(patience.Seconds()), "bash", "-exc", script)
	command.Dir, command.Env = t.TempDir(), append(environment(), "HEADWATER_LISTEN="+newFleet(t).add("hub", "node1").address(hubPort))
	out, err := command.CombinedOutput()
	require.NoError(t, err, "%s", out)
	for _, line := range wanted {
		require.Contains(t, string(out), line)
	}
}
