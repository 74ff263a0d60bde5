package emulate

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/headwater/headwater/internal/checkpoint"
	"github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/runtime"
	"github.com/headwater/headwater/internal/shelf"
)

func (r *Run) reader(supply *plan.Supply) runtime.ReferenceReader {
	base := filepath.Join(r.options.RejectsDir, fmt.Sprintf("%s+reference%d", supply.Site.Name, supply.ID))
	return runtime.ReferenceReader{Supply: supply, Host: r.options.Host, Rejects: base + ".jsonl", Later: base + "+refresh.jsonl"}
}

// openReaders returns a task for each reference table, only so that it can be checked. The caller
// closes them, also after an error.
func (r *Run) openReaders() (tasks []*runtime.Task, err error) {
	for _, supply := range r.plan.Supplies {
		if len(supply.Parts) > 0 {
			continue
		}
		reader := r.reader(supply)
		task, err := reader.NewTask()
		if err == nil {
			tasks, err = append(tasks, task), reader.Open(task)
		}
		if err != nil {
			return tasks, err
		}
	}
	return tasks, nil
}

// makeShelves gives each supply a shelf, with the edition that an earlier run has left.
func (r *Run) makeShelves() error {
	s := r.sites
	for _, supply := range r.plan.Supplies {
		c := shelf.Config{Table: supply.Reference.Table.Name, Refresh: supply.Reference.Refresh, Read: r.reader(supply).Read, Notice: r.notice}
		var parts []shelf.Ask
		for _, part := range supply.Parts {
			ask, err := s.borrow(supply.Site.Name, part)
			if err != nil {
				return err
			}
			parts = append(parts, ask)
		}
		if len(parts) > 0 {
			c.Read = shelf.Union(parts)
		}
		made := shelf.New(c)
		if s.shelves[supply.ID] = made; s.dir == nil {
			continue
		}
		log, records, err := checkpoint.Open(s.brokers[supply.Site.Name], "reference-"+strconv.Itoa(supply.ID))
		if err == nil {
			err = made.Restore(log, records, supply.Name())
		}
		if err != nil {
			return fmt.Errorf("site %s: %w", supply.Site.Name, err)
		}
	}
	return nil
}

func (r *Run) notice(text string) {
	if r.options.Notice != nil {
		r.options.Notice(text)
	}
}

// keepShelves reads each reference table, and refreshes it until ctx ends.
func (r *Run) keepShelves(ctx context.Context, running *sync.WaitGroup, abort context.CancelCauseFunc) {
	for _, kept := range r.sites.shelves {
		running.Go(func() {
			if err := kept.Stock(ctx); err != nil {
				abort(err)
				return
			}
			kept.Watch(ctx)
		})
	}
}

// borrow returns how a site reaches the shelf of a supply.
func (s *sites) borrow(site string, supply *plan.Supply) (shelf.Ask, error) {
	if site == supply.Site.Name {
		return func(ctx context.Context, question []byte) ([]byte, error) {
			return s.shelves[supply.ID].Answer(ctx, question)
		}, nil
	}
	peer, err := s.peer(site, supply.Site.Name)
	return func(ctx context.Context, question []byte) ([]byte, error) {
		return peer.Ask(link.WithPriority(ctx, s.plan.Graph.Settings.Priority), strconv.Itoa(supply.ID), question)
	}, err
}

// lend answers a site that asks for the supply which verb numbers.
func (s *sites) lend(ctx context.Context, _ link.Caller, verb string, question []byte) ([]byte, error) {
	id, err := strconv.Atoi(verb)
	if err != nil || id < 0 || id >= len(s.shelves) {
		return nil, fmt.Errorf("nothing here answers %q", verb)
	}
	return s.shelves[id].Answer(ctx, question)
}

// referenceRows counts the rows of a supply, unless its parts do.
func (r *Run) referenceRows(supply *plan.Supply) (read, rejected int64) {
	if len(supply.Parts) > 0 {
		return 0, 0
	}
	return r.sites.shelves[supply.ID].Counts()
}
