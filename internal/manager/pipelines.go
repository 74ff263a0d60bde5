package manager

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/fleet"
	"github.com/headwater/headwater/internal/progress"
)

const (
	maxPipelines = 200
	// maxTextBytes bounds the texts that run at once, which one assignment may have to hold.
	maxTextBytes = 8 << 20
	// maxPipelineRecord leaves a record room for the sites that join later.
	maxPipelineRecord = 800 << 10
	maxFileNameBytes  = 200
	// hearingTime is how long the connected sites are given to hear of a change.
	hearingTime = 2 * time.Second
	// lastEventTime is in the year 9000. A boundary after it might have no JSON form.
	lastEventTime = (9000 - 1970) * 365 * 24 * 3600 * 1_000_000
)

func (m *Manager) pipeline(r *http.Request) (*fleet.Pipeline, error) {
	s, name := m.records.state(), r.PathValue("name")
	if p := s.Pipeline(name); p != nil {
		return p, nil
	}
	var names []string
	for _, p := range s.Pipelines {
		names = append(names, p.Name)
	}
	return nil, api.Errorf(http.StatusNotFound, "the fleet has no pipeline %q", name).WithHint("%s", diag.Suggest(name, "pipelines", names))
}

func (m *Manager) pipelines(*http.Request) (any, error) {
	v, list := m.view(), api.Pipelines{Pipelines: []api.Pipeline{}}
	for _, p := range v.Pipelines {
		list.Pipelines = append(list.Pipelines, v.Brief(p))
	}
	return list, nil
}

func (m *Manager) submit(r *http.Request) (any, error) {
	name := r.PathValue("name")
	in, err := readJSON[api.Submission](r, strictly)
	if err = cmp.Or(err, checkName(name, "the pipeline's name")); err != nil {
		return nil, err
	}
	var change api.Change
	_, err = update(r.Context(), m.records, key(kindPipeline, name), func(old *fleet.Pipeline) (*fleet.Pipeline, error) {
		var next *fleet.Pipeline
		if next, change, err = m.propose(r, old, in); err != nil || in.DryRun {
			return old, err
		}
		return next, nil
	})
	if change.Applied = !in.DryRun; err == nil && change.Applied {
		m.audit(r, fmt.Sprintf("submitted version %d (%s)", change.Version, change.Effect), "pipeline", name)
		m.claimBinaries(r.Context(), in.Binaries)
	}
	return change, err
}

func (m *Manager) propose(r *http.Request, old *fleet.Pipeline, in api.Submission) (_ *fleet.Pipeline, _ api.Change, err error) {
	s := m.records.state()
	p := fleet.Proposal{Submission: in, Name: r.PathValue("name"), Graphs: &m.graphs, Time: time.Now().UTC(), Random: strings.ToLower(rand.Text())}
	err = chooseText(&p, old)
	text := fleet.Text{File: p.File, SQL: p.SQL, Flow: p.Flow}
	defer func() { err = refusalOf(text, err) }()
	if err == nil {
		err = cmp.Or(checkRoom(s, old, text), m.checkBinaries(r.Context(), p.Submission))
	}
	c := checker{snapshot: s, text: text, host: m.Host}
	if err == nil {
		p.Graph, err = c.compile(&m.graphs)
	}
	var warnings []api.Error
	if err == nil {
		p.Readable, warnings, err = c.check(p.Graph)
	}
	if err != nil {
		return nil, api.Change{}, err
	}
	p.Latest = func() []progress.Time { return m.latest(r, old) }
	next, change, err := s.Propose(old, p)
	if err != nil {
		return nil, api.Change{}, err
	}
	if len(fleet.Encode(next)) > maxPipelineRecord {
		return nil, api.Change{}, api.Errorf(http.StatusConflict, "the versions of %s that are still running take over %d KiB", p.Name, maxPipelineRecord>>10).
			WithHint("wait until the sites have switched")
	}
	laid, err := next.Current().Plan(p.Graph, nil)
	if err != nil {
		return nil, api.Change{}, err
	}
	s.WarnOfResidency(next.Current(), p.Graph, laid)
	change.Warnings = slices.Concat(c.warnings(laid.Warnings), warnings, misspelt(s, p.Graph), s.Unheard(next.Current(), laid))
	change.Warnings = append(change.Warnings, next.Unbound(p.Graph, &m.graphs)...)
	if p.Flow != "" {
		change.Platforms, change.OtherPlatforms = s.Platforms(next.Current())
	}
	if len(p.Binaries) > 0 {
		change.Warnings = append(change.Warnings, s.Unfit(next.Current(), next.Version(change.Version).Binaries)...)
	}
	if old != nil && m.view().Brief(old).State == api.Finished {
		change.Warnings = append(change.Warnings, api.Error{
			Message: p.Name + " has read its sources to their end, and does not read them again",
			Hint:    "to start over, submit it with another --name, or run `headwater stop --delete " + p.Name + "` first",
		})
	}
	return next, change, nil
}

// chooseText checks a submission against the present version, and fills in the text of a rollback.
func chooseText(p *fleet.Proposal, old *fleet.Pipeline) error {
	present := 0
	if old != nil {
		present = old.Current().Version
	}
	switch {
	case p.IfVersion != nil && *p.IfVersion != present:
		return api.Errorf(http.StatusConflict, "%s is at version %d, not %d: somebody has changed it meanwhile", p.Name, present, *p.IfVersion).
			WithHint("look at `headwater status %s`, and submit again", p.Name)
	case p.SQL != "" && p.Flow != "":
		return api.Errorf(http.StatusBadRequest, "a submission has SQL or a Go program, not both")
	case (p.SQL+p.Flow == "") == (p.Rollback == 0), p.Rollback != 0 && len(p.Binaries) > 0:
		return api.Errorf(http.StatusBadRequest, "a submission needs a pipeline's text, or else a version to roll back to")
	case len(p.SQL+p.Flow) > api.MaxPipelineBytes:
		return api.Errorf(http.StatusRequestEntityTooLarge, "the pipeline is over the limit of %d KiB", api.MaxPipelineBytes>>10)
	case p.Rollback == 0:
		if p.File = path.Base(strings.ReplaceAll(p.File, `\`, "/")); strings.Trim(p.File, "./") == "" || len(p.File) > maxFileNameBytes {
			p.File = p.Name + ".sql"
		}
		return nil
	case old == nil:
		return api.Errorf(http.StatusNotFound, "the fleet has no pipeline %q to roll back", p.Name)
	}
	number := p.Rollback
	if number == -1 {
		if number = present - 1; number == 0 {
			return api.Errorf(http.StatusNotFound, "%s has never been changed, so there is nothing to roll back to", p.Name)
		}
	}
	version := old.Version(number)
	if version == nil {
		return api.Errorf(http.StatusNotFound, "%s has no version %d", p.Name, number).WithHint("`headwater status %s` lists those that are kept", p.Name)
	}
	p.File, p.SQL, p.Flow, p.Binaries = version.File, version.SQL, version.Flow, version.Binaries
	return nil
}

func checkRoom(s *snapshot, old *fleet.Pipeline, text fleet.Text) error {
	size := len(text.SQL) + len(text.Flow)
	for _, p := range s.Pipelines {
		for _, r := range p.Runs {
			size += len(p.Version(r.Version).SQL) + len(p.Version(r.Version).Flow)
		}
	}
	if size > maxTextBytes || old == nil && len(s.Pipelines) >= maxPipelines {
		return api.Errorf(http.StatusConflict, "a fleet may have %d pipelines, with %d MiB of text", maxPipelines, maxTextBytes>>20).
			WithHint("remove one with `headwater stop --delete NAME`")
	}
	return nil
}

// latest returns about the greatest event time that each connected site will have read when it hears
// of a change, if event time passes as the clock does.
func (m *Manager) latest(r *http.Request, p *fleet.Pipeline) (times []progress.Time) {
	for _, tasks := range m.askTasks(r.Context(), p.Name, p.Sites()...) {
		latest := progress.Start
		for _, task := range tasks {
			if at := task.Progress.Latest; len(task.Tables) > 0 && at != progress.Start && at < lastEventTime {
				latest = max(latest, at+hearingTime.Microseconds())
			}
		}
		if latest != progress.Start {
			times = append(times, latest)
		}
	}
	return times
}

func (m *Manager) stop(r *http.Request) (any, error) {
	p, err := m.pipeline(r)
	if err != nil {
		return nil, err
	}
	stopped := p
	if _, err := update(r.Context(), m.records, key(kindPipeline, p.Name), func(old *fleet.Pipeline) (*fleet.Pipeline, error) {
		if old == nil {
			return nil, nil
		}
		stopped = old.Clone()
		stopped.Stopped = true
		return stopped, nil
	}); err != nil {
		return nil, err
	}
	m.audit(r, "stopped it", "pipeline", p.Name)
	return m.view().Brief(stopped), nil
}

func (m *Manager) delete(r *http.Request) (any, error) {
	p, err := m.pipeline(r)
	if err != nil {
		return nil, err
	}
	if err := m.drop(r.Context(), p.ID); err != nil {
		return nil, err
	}
	if err := set[fleet.Pipeline](r.Context(), m.records, key(kindPipeline, p.Name), nil); err != nil {
		return nil, err
	}
	m.audit(r, "deleted it", "pipeline", p.Name)
	brief := m.view().Brief(p)
	brief.State = api.Stopped
	return brief, nil
}
