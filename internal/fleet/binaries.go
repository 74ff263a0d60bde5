package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/guard"
	"github.com/headwater/headwater/internal/human"
)

// mostNamed is how many nodes a warning names.
const mostNamed = 5

// Binaries has the id of a Go program's binary for each platform. It is empty for SQL.
type Binaries map[string]string

// Has reports whether one of them has an id.
func (b Binaries) Has(id string) bool { return slices.Contains(slices.Collect(maps.Values(b)), id) }

// For returns the id of the binary that a node runs, or why it runs none. The reason reads on from the node's name.
func (b Binaries) For(node Offer) (string, *diag.Error) {
	switch id := b[node.Platform]; {
	case node.NoPrograms && guard.Ruled(node.Sources):
		return "", diag.Errorf(diag.Pos{}, "has a residency rule, and refuses Go programs").
			WithHint("write the pipeline in SQL, or start it with --no-programs=false to trust all programs")
	case node.NoPrograms:
		return "", diag.Errorf(diag.Pos{}, "refuses Go programs").WithHint("start it without --no-programs, or write the pipeline in SQL")
	case node.Platform == "":
		return "", diag.Errorf(diag.Pos{}, "has not said what platform it is").WithHint("start it with this release of Headwater, and submit the program again")
	case id == "":
		return "", diag.Errorf(diag.Pos{}, "is %s, for which the program was not built", node.Platform).
			WithHint("submit the program again, which builds it for each node that has enrolled")
	default:
		return id, nil
	}
}

// is reports whether a submission would give the fleet nothing that the version has not.
func (v *Version) is(in api.Submission) bool {
	for platform, id := range in.Binaries {
		if v.Binaries[platform] != id {
			return false
		}
	}
	return v.SQL == in.SQL && v.Flow == in.Flow
}

// Uses reports whether a version that is kept has a binary.
func (s *State) Uses(id string) bool {
	return slices.ContainsFunc(s.Pipelines, func(p *Pipeline) bool {
		return slices.ContainsFunc(p.Versions, func(v Version) bool { return v.Binaries.Has(id) })
	})
}

// Programs returns the binaries of each version that the site runs, or is about to.
func (a *Assignment) Programs() (all []Binaries) {
	for _, d := range a.Pipelines {
		for _, job := range d.Jobs {
			if all = append(all, job.Binaries); job.Next != nil {
				all = append(all, job.Next.Binaries)
			}
		}
	}
	return all
}

// Uses reports whether one of Programs has a binary.
func (a *Assignment) Uses(id string) bool {
	return slices.ContainsFunc(a.Programs(), func(b Binaries) bool { return b.Has(id) })
}

// Platforms returns those of the nodes that are to run a program, and those that only other nodes have.
func (s *State) Platforms(r *Run) (needed, others []string) {
	sites := r.Sites()
	for _, site := range s.Sites {
		for _, n := range site.Nodes {
			switch {
			case site.Retired || n.Revoked || n.NoPrograms || n.Platform == "":
			case slices.Contains(sites, site.Name):
				needed = append(needed, n.Platform)
			default:
				others = append(others, n.Platform)
			}
		}
	}
	slices.Sort(needed)
	slices.Sort(others)
	needed = slices.Compact(needed)
	return needed, slices.DeleteFunc(slices.Compact(others), func(platform string) bool { return slices.Contains(needed, platform) })
}

// Unfit warns of the nodes that are to run a program, and cannot.
func (s *State) Unfit(r *Run, b Binaries) (warnings []api.Error) {
	nodes := map[diag.Error][]string{}
	for _, name := range r.Sites() {
		for _, id := range s.Nodes(name) {
			node := s.Site(name).Node(id.Node)
			if _, why := b.For(node.Offer); why != nil && !node.Revoked {
				nodes[*why] = append(nodes[*why], name+"/"+id.Node)
			}
		}
	}
	for why, names := range nodes {
		message := fmt.Sprintf("node %s %s, so its site's tasks will fail", names[0], why.Msg)
		if len(names) > 1 {
			message = fmt.Sprintf("each of the nodes %s %s, so their sites' tasks will fail", human.List(names, mostNamed), why.Msg)
		}
		warnings = append(warnings, api.Error{Message: message, Hint: why.Hint})
	}
	slices.SortFunc(warnings, func(a, b api.Error) int { return cmp.Compare(a.Message, b.Message) })
	return warnings
}

// Hold returns the assignment as a node is to follow it. Where a change keeps state, and the node
// lacks the new version's binary, the job goes on as it is in was, which may be nil: on a thin link
// the download takes minutes, for which local results would stop.
func (a *Assignment) Hold(was *Assignment, lacks func(Binaries) bool) *Assignment {
	held := *a
	held.Pipelines = slices.Clone(a.Pipelines)
	for i := range held.Pipelines {
		d := &held.Pipelines[i]
		d.Jobs = slices.Clone(d.Jobs)
		for j := range d.Jobs {
			job := &d.Jobs[j]
			if job.Next != nil {
				job.take(*job.Next, nil)
			}
			if running := was.running(job.ID); running != nil && running.Version != job.Version && !d.Stopped && lacks(job.Binaries) {
				job.take(running.version(), new(job.version()))
			}
		}
	}
	return &held
}

// running returns the job with an id, unless it is stopped.
func (a *Assignment) running(id string) *Job {
	if a == nil {
		return nil
	}
	for _, d := range a.Pipelines {
		if i := slices.IndexFunc(d.Jobs, func(j Job) bool { return j.ID == id }); i >= 0 && !d.Stopped {
			return &d.Jobs[i]
		}
	}
	return nil
}

func (j *Job) version() Version { return Version{api.Version{Version: j.Version}, j.Text, j.Binaries} }

func (j *Job) take(v Version, next *Version) {
	j.Version, j.Text, j.Binaries, j.Next = v.Version.Version, v.Text, v.Binaries, next
}

// Held returns the ids of the jobs that Hold has kept at an earlier version.
func (a *Assignment) Held() (ids []string) {
	for _, d := range a.Pipelines {
		for _, job := range d.Jobs {
			if job.Next != nil {
				ids = append(ids, job.ID)
			}
		}
	}
	return ids
}
