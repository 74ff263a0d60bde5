package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/fleet"
	"github.com/headwater/headwater/internal/pause"
	"github.com/headwater/headwater/internal/program"
)

// binaryPoll is how often a task that waits for its binary looks for it.
const binaryPoll = 50 * time.Millisecond

// binaries is what a node has of its site's Go programs.
type binaries struct {
	cache program.Cache
	look  signal // For keepBinaries.

	mu       sync.Mutex
	underWay map[string]*download // By id.
}

// standing says how far a binary is, and why the last try at it has failed, if it has.
func (b *binaries) standing(id string) (string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if d := b.underWay[id]; d != nil {
		return d.said, d.failure
	}
	return "", nil
}

// binaryID says which binary this node runs. It goes by the node's own settings, whatever
// the hub has heard of them.
func (a *Agent) binaryID(all fleet.Binaries) (string, error) {
	id, why := all.For(a.Offer)
	switch {
	case why != nil:
		return "", diag.Errorf(diag.Pos{}, "node %s %s", a.self.Node, why.Msg).WithHint("%s", why.Hint)
	case !program.IsID(id):
		return "", fmt.Errorf("%.80q is not the id of a binary", id)
	}
	return id, nil
}

// binary waits until a job's program is here, checks all of it, and returns its path. Meanwhile it
// tells progress what it waits for, and at last gives it "".
func (a *Agent) binary(ctx context.Context, job fleet.Job, progress func(string)) (path string, err error) {
	id, err := a.binaryID(job.Binaries)
	if err != nil {
		return "", err
	}
	defer progress("")
	path = a.binaries.cache.Path(id)
	for asked, told := false, ""; ; {
		err := a.binaries.cache.Verify(id)
		if err == nil {
			return path, nil
		}
		if !errors.Is(err, fs.ErrNotExist) {
			a.log.Warn(fmt.Sprintf("the program's file %s is damaged, and is being replaced: %v", path, err))
			if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return "", err
			}
			asked = false
		}
		said, err := a.binaries.standing(id)
		if err != nil {
			return "", err
		}
		if said != told {
			told = said
			progress(said)
		}
		if !asked {
			a.binaries.look.raise()
		}
		if asked = true; !pause.For(ctx, binaryPoll) {
			return "", ctx.Err()
		}
	}
}

// fetching says how far this node is with the binary that a run waits for, if it does.
func (a *Agent) fetching(pipeline, run string) string {
	duty := a.duty(pipeline)
	if duty == nil {
		return ""
	}
	i := slices.IndexFunc(duty.Jobs, func(j fleet.Job) bool { return j.ID == run })
	if i < 0 {
		return ""
	}
	job, all := duty.Jobs[i], duty.Jobs[i].Binaries
	if job.Next != nil {
		all = job.Next.Binaries
	}
	id, _ := a.binaryID(all) // Without one, nothing is under way.
	said, err := a.binaries.standing(id)
	if err != nil {
		said = explain(err)
	}
	if job.Next != nil && said != "" {
		said = fmt.Sprintf("version %d runs until version %d is here; %s", job.Version, job.Next.Version.Version, said)
	}
	return said
}

// lacks reports whether this node is to run one of some binaries, and has yet to fetch it.
func (a *Agent) lacks(all fleet.Binaries) bool {
	id, err := a.binaryID(all)
	return err == nil && !a.binaries.cache.Has(id)
}

// release moves on to the versions whose binaries have come.
func (a *Agent) release() {
	a.adopting.Lock()
	defer a.adopting.Unlock()
	if was := a.Assignment(); was != nil && len(was.Held()) > 0 {
		if next := was.Hold(was, a.lacks); !slices.Equal(next.Held(), was.Held()) {
			a.follow(next)
		}
	}
}

// wantedBinaries returns the ids of those that this node may have to run.
func (a *Agent) wantedBinaries() (ids []string) {
	if assignment := a.Assignment(); assignment != nil {
		for _, all := range assignment.Programs() {
			if id, err := a.binaryID(all); err == nil {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// keepBinaries fetches the binaries of the assignment, and deletes all others, until ctx ends. A node
// that owns no task fetches them too, as it may have to take over without a link.
func (f *foreman) keepBinaries(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	b, sweep := &f.binaries, make(signal, 1)
	running.Go(func() { f.sweepBinariesUntil(ctx, sweep) })
	for ctx.Err() == nil {
		f.release()
		wanted := f.wantedBinaries()
		b.mu.Lock()
		for id, d := range b.underWay {
			if !slices.Contains(wanted, id) {
				d.cancel()
			}
		}
		for _, id := range wanted {
			if b.underWay[id] == nil && !b.cache.Has(id) {
				ctx, cancel := context.WithCancel(ctx)
				d := &download{foreman: f, id: id, cancel: cancel, store: program.Store{Account: f.account}}
				b.underWay[id] = d
				running.Go(func() { d.run(ctx) })
			}
		}
		b.mu.Unlock()
		sweep.raise()
		select {
		case <-b.look:
		case <-ctx.Done():
		}
	}
}

func (f *foreman) sweepBinariesUntil(ctx context.Context, sweep signal) {
	for complaint := ""; ; {
		select {
		case <-ctx.Done():
			return
		case <-sweep:
		}
		if err := f.sweepBinaries(ctx); err != nil && pause.For(ctx, choreRetry) {
			if sweep.raise(); err.Error() != complaint {
				complaint = err.Error()
				f.log.Warn("cannot delete old programs: " + complaint)
			}
		}
	}
}

func (f *foreman) sweepBinaries(ctx context.Context) error {
	if f.Assignment() == nil {
		return nil
	}
	err := f.binaries.cache.Sweep(func(id string) bool { return slices.Contains(f.wantedBinaries(), id) })
	if f.self.Site == f.Home { // That store has those of all versions, and is the manager's to sweep.
		return err
	}
	store := program.Store{Account: f.account}
	ids, listErr := store.IDs(ctx)
	ids = slices.DeleteFunc(ids, f.Assignment().Uses)
	// Another node may have begun one for an assignment that it has yet to share.
	if len(ids) > 0 && f.site.Clustered() && !pause.For(ctx, choreRetry) {
		return ctx.Err()
	}
	for _, id := range ids {
		if !f.Assignment().Uses(id) {
			err = errors.Join(err, store.Delete(ctx, id))
		}
	}
	return errors.Join(err, listErr)
}
