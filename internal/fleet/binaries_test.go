package fleet

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/api"
)

func TestAProgramIsBuiltForTheNodesThatTakeIt(t *testing.T) {
	r := newRig(t, "lyon", "pune", "oslo", "lima", "idle", "gone")
	for site, platform := range map[string]string{
		"hub": "linux/amd64", "lyon": "linux/arm64", "pune": "linux/arm64", "oslo": "linux/386", "idle": "windows/amd64", "gone": "plan9/386",
	} {
		r.Site(site).Nodes[0].Platform = platform
	}
	r.Site("oslo").Nodes[0].NoPrograms, r.Site("idle").Nodes[0].Sources, r.Site("gone").Retired = true, nil, true
	p, _ := r.submit(nil, text)
	needed, others := r.Platforms(p.Current())
	require.Equal(t, []string{"linux/amd64", "linux/arm64"}, needed)
	require.Equal(t, []string{"windows/amd64"}, others)

	var messages []string
	for _, warning := range r.Unfit(p.Current(), Binaries{"linux/amd64": "a", "linux/386": "b"}) {
		messages = append(messages, warning.Message)
	}
	require.Equal(t, []string{
		"each of the nodes lyon/n, pune/n is linux/arm64, for which the program was not built, so their sites' tasks will fail",
		"node lima/n has not said what platform it is, so its site's tasks will fail",
		"node oslo/n refuses Go programs, so its site's tasks will fail",
	}, messages)
}

func TestAProgramIsUnchangedOnlyIfItBringsNoNewBinary(t *testing.T) {
	v := Version{Text: Text{Flow: "f"}, Binaries: Binaries{"linux/amd64": "a", "linux/arm64": "b"}}
	require.True(t, v.is(api.Submission{Flow: "f", Binaries: Binaries{"linux/amd64": "a"}}))
	require.False(t, v.is(api.Submission{Flow: "g", Binaries: v.Binaries}))
	require.False(t, v.is(api.Submission{Flow: "f", Binaries: Binaries{"linux/amd64": "c"}}))
	require.False(t, v.is(api.Submission{Flow: "f", Binaries: Binaries{"linux/amd64": "a", "linux/386": "c"}}))
}

func TestAVersionRunsUntilTheBinaryOfTheNextHasCome(t *testing.T) {
	assign := func(run string, version int, id string) *Assignment {
		job := Job{Run: Run{ID: run, Version: version}, Text: Text{Flow: id}, Binaries: Binaries{"linux/amd64": id}}
		return &Assignment{Pipelines: []Duty{{Name: "p", ID: "p", Jobs: []Job{job}}}}
	}
	job := func(a *Assignment) Job { return a.Pipelines[0].Jobs[0] }
	lacks := func(b Binaries) bool { return !b.Has("a") }
	first, second, third := assign("r", 1, "a"), assign("r", 2, "b"), assign("r", 3, "c")
	require.Equal(t, second, second.Hold(nil, lacks))

	held := third.Hold(second.Hold(first, lacks), lacks)
	require.Equal(t, assign("r", 3, "c"), third, "the hub's is not changed")
	require.Equal(t, []string{"r"}, held.Held())
	require.Equal(t, []any{1, "a", 3}, []any{job(held).Version, job(held).Flow, job(held).Next.Version.Version})
	require.True(t, held.Uses("a") && !held.Uses("b") && held.Uses("c"))
	require.Equal(t, held, held.Hold(held, lacks))
	require.Equal(t, third, held.Hold(held, func(Binaries) bool { return false }))
	require.Equal(t, third, held.Hold(nil, lacks), "another node does not take the hold with the assignment")
	require.Empty(t, held.Forgets(second), "it has not gone back")
	require.Equal(t, []string{"p"}, second.Forgets(held))

	require.Empty(t, assign("r", 4, "a").Hold(held, lacks).Held(), "a rollback needs no download")
	require.Empty(t, assign("s", 2, "b").Hold(first, lacks).Held(), "another run takes over at its boundary")
	first.Pipelines[0].Stopped = true
	require.Empty(t, second.Hold(first, lacks).Held(), "what was stopped does not start again")
}
