package emulate

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/post"
	"github.com/headwater/headwater/internal/post/office"
	"github.com/headwater/headwater/internal/topology"
)

// post returns how a task opens its end for letters, or nil if it neither is in a circle nor receives from one.
func (s *sites) post(task *plan.Task) func() (post.Post, error) {
	site, receiver := task.Site.Name, task
	c := office.Config{Site: site}
	if task.Circle != nil {
		receiver, c.Members = task.Circle.Receiver, task.Circle.Members
	} else if !slices.ContainsFunc(task.In, func(c *plan.Channel) bool { return c.From.Circle != nil && c.From.Circle.Receiver == task }) {
		return nil
	}
	for _, in := range task.In {
		c.Senders = append(c.Senders, in.From.Site.Name)
		if circle := in.From.Circle; circle != nil && circle.Receiver == task && circle.Tasks[0] == in.From {
			var pool []string
			for _, m := range circle.Members {
				pool = append(pool, m.Site)
			}
			c.Pools = append(c.Pools, pool)
		}
	}
	c.Store, c.Receiver = s.brokers[site], receiver.Site.Name
	c.Channel = "l" + strconv.Itoa(receiver.ID) // Shorter than that of any frames.
	c.Link = func(to string) (*link.Peer, func(), error) {
		peer, err := s.peer(site, to)
		return peer, func() {}, err
	}
	return func() (post.Post, error) {
		o, err := office.Open(c)
		if err != nil {
			return nil, fmt.Errorf("site %s: %w", site, err)
		}
		s.offices[task] = o
		return o, nil
	}
}

// dismiss takes out of their circles the members whose input had ended in an earlier run. They will
// answer no letter, so the others would wait for them.
func (r *Run) dismiss() {
	for task, o := range r.sites.offices {
		if task.Circle == nil {
			continue
		}
		var members []topology.Member
		for i, member := range task.Circle.Tasks {
			if !r.tasks[member.ID].Exhausted() {
				members = append(members, task.Circle.Members[i])
			}
		}
		o.SetRoster(members, nil)
	}
}
