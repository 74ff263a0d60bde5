package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/fleet"
	"github.com/headwater/headwater/internal/pause"
	"github.com/headwater/headwater/internal/rejects"
	"github.com/headwater/headwater/internal/runtime"
	"github.com/headwater/headwater/internal/twin"
)

const replayPoll = 50 * time.Millisecond

// replay has the present version of a pipeline read this node's rejected rows again, and waits a while for that.
func (a *Agent) replay(ctx context.Context, q fleet.Query) (answer api.Replayed, err error) {
	duty := a.duty(q.Pipeline)
	if duty == nil {
		return answer, nil
	}
	ctx, cancel := context.WithTimeout(ctx, q.Wait)
	defer cancel()
	tasks, starting := a.readers(q.Pipeline, q.Version)
	for starting && pause.For(ctx, replayPoll) { // It may just have been submitted.
		tasks, starting = a.readers(q.Pipeline, q.Version)
	}
	request := runtime.Replay{ID: rand.Text(), All: q.All}
	for _, t := range tasks {
		t.Replay(request)
	}
	var total runtime.Replayed
	for waiting := slices.Clone(tasks); len(waiting) > 0; {
		if outcome := waiting[0].Status().Replayed; outcome != nil && outcome.ID == request.ID {
			total, waiting = total.Add(*outcome), waiting[1:]
		} else if !pause.For(ctx, replayPoll) {
			return api.Replayed{Unfinished: true}, nil
		}
	}
	left, err := rejects.CountBacklog(a.path(rejectsFolder, duty.ID))
	if len(tasks) == 0 && left.Ready+left.Doubtful > 0 {
		total.Error = "no task of the present version is reading on this node"
		if starting {
			total.Error = "the present version has not started here yet; ask again once `status` shows it running"
		}
	}
	return api.Replayed{Rows: total.Rows, Reason: total.Error, Ready: left.Ready, Doubtful: left.Doubtful, Unfit: left.Unfit}, err
}

// readers returns the running tasks of one version that have sources, and whether others are to come.
func (a *Agent) readers(pipeline string, version int) (tasks []task, starting bool) {
	f := a.working()
	if f == nil {
		return nil, true
	}
	earlier, present := false, false
	for _, w := range f.list() {
		if w.pipeline != pipeline || len(w.tables) == 0 {
			continue
		}
		if w.job.Version != version {
			earlier = true
			continue
		}
		present = true
		w.mu.Lock()
		if starting = starting || w.now.state == api.Starting; w.now.state == api.Running && !w.paused && w.life != nil {
			tasks = append(tasks, w.life.task)
		}
		w.mu.Unlock()
	}
	return tasks, starting || earlier && !present
}

// RejectsFolder returns where the node with a data directory keeps a pipeline's rejected rows.
func RejectsFolder(dir, pipeline string) (string, error) {
	var assignment fleet.Assignment
	data, err := twin.Read(filepath.Join(dir, assignmentFile))
	if err == nil {
		assignment, err = fleet.Decode[fleet.Assignment](data)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("cannot read the node's list of pipelines: %w", err)
	}
	var names []string
	for _, duty := range assignment.Pipelines {
		if names = append(names, duty.Name); duty.Name == pipeline {
			return filepath.Join(dir, rejectsFolder, duty.ID), nil
		}
	}
	return "", diag.Errorf(diag.Pos{}, "the node in %s has no pipeline %q", dir, pipeline).WithHint("%s", diag.Suggest(pipeline, "pipelines", names))
}
