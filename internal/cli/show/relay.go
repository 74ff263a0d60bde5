package show

import (
	"cmp"
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/human"
)

// Partials sums up what some tasks' partials have done on their way, or is "" if all took the plain path.
func Partials(relays []api.Relay) string {
	var all api.Relay
	for _, r := range relays {
		all.Lent, all.Merged, all.Early, all.Resent = all.Lent+r.Lent, all.Merged+r.Merged, all.Early+r.Early, all.Resent+r.Resent
	}
	if all.Lent+all.Early == 0 {
		return ""
	}
	var parts []string
	add := func(n int64, what string) {
		if n > 0 {
			parts = append(parts, human.Count(n)+" "+what)
		}
	}
	add(all.Lent, "sent within a region")
	add(all.Merged, "sent on after merging")
	add(all.Early, "of those early")
	add(all.Resent, "sent again directly")
	return strings.Join(parts, ", ")
}

// relays shows how sites route their partials. Those that do so alike go together.
func (p *statusPage) relays(tasks []api.Task) {
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(t api.Task) bool { return t.Relay == nil })
	if len(tasks) == 0 {
		return
	}
	p.heading("Partials")
	sets := groups(tasks, func(t api.Task) string { return t.Relay.Routing })
	shown := p.fit(len(sets), mostTrouble)
	for _, set := range sets[:shown] {
		var relays []api.Relay
		for _, t := range set {
			relays = append(relays, *t.Relay)
		}
		p.line("  %s: %s", p.sites(set), strings.TrimSuffix(cmp.Or(relays[0].Routing, "not coordinated")+"; "+Partials(relays), "; "))
	}
	p.more(len(sets) - shown)
}
