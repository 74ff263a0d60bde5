package route

import (
	"cmp"
	"math"
	"slices"

	"github.com/headwater/headwater/internal/topology"
)

// Stand-ins for what is not known.
const (
	usualUpdateBytes = 16
	unlimitedRate    = 1e10 // Bytes a second.
)

// survey is a circle's workload in one pane, as its coordinator estimates it from the members' samples.
type survey struct {
	members []topology.Member
	standing
	rates    [MaxMembers]float64 // Of the uplinks, in bytes a second.
	budgeted set                 // Those whose uplinks have a daily budget.
	streams  float64             // How many share a frame or a letter.

	// guessed says that too few samples could be compared, so that it takes all members to be alike.
	guessed bool
	groups  []group
	// For each member: its keys, those of them that another has too, and those that it had before.
	keys, shared, known [MaxMembers]float64
	sampled             float64 // The keys in all samples.
	updateBytes         float64
	growth              float64 // How many times larger a merged partial is.
	roundsPerPane       float64
}

// group is the keys that the same members have.
type group struct {
	holders, known set
	keys           float64
}

// newSurvey compares the samples that start at the given pane, or else the last before it.
func newSurvey(members []topology.Member, seats []seat, now standing, start int64, streams int) *survey {
	s := &survey{members: members, standing: now, streams: float64(max(streams, 1))}
	var samples [MaxMembers]*sample
	var comparable, filled set
	var bytes, weight, grown, measures float64
	for member := range s.live.all() {
		s.rates[member] = cmp.Or(seats[member].status.bytesPerSecond, rateOf(members[member].Uplink))
		if seats[member].status.budgeted {
			s.budgeted |= only(member)
		}
		if !s.reported.has(member) {
			continue
		}
		one := seats[member].sampleAt(start)
		keys, known := one.counts()
		// Keys that churn differ between any two panes, and so do those that come and go from one to the next.
		if one.start == start || one.first || 2*known >= keys && len(one.panes) <= samplePanes {
			comparable |= only(member)
		}
		if keys > 0 {
			filled |= only(member)
		}
		samples[member], s.sampled = one, s.sampled+float64(keys)
		s.growth += max(one.growth, 1) / float64(s.reported.size())
		if one.grown > 0 {
			grown, measures = grown+one.grown, measures+1
		}
		s.roundsPerPane += 1 / max(one.panesPerRound, 1) / float64(s.reported.size())
		if all := float64(keys) / (float64(one.limit) + 1) / float64(len(one.panes)); one.bytesPerUpdate > 0 {
			bytes, weight = bytes+all*one.bytesPerUpdate, weight+all
		}
	}
	s.growth = max(s.growth, grown/max(measures, 1), 1)
	if s.updateBytes = usualUpdateBytes; weight > 0 {
		s.updateBytes = bytes / weight
	}
	if s.guessed = comparable.size() < 2 || comparable&filled == 0; s.guessed {
		keys := weight * (1 << 32) / float64(max(filled.size(), 1))
		s.groups = []group{{holders: s.live, keys: max(keys, 1)}}
	} else {
		s.groups = compare(&samples, comparable)
	}
	for _, g := range s.groups {
		for member := range g.holders.all() {
			if s.keys[member] += g.keys; g.holders != only(member) {
				s.shared[member] += g.keys
			}
			if g.known.has(member) {
				s.known[member] += g.keys
			}
		}
	}
	return s
}

func rateOf(link topology.Link) float64 { return cmp.Or(float64(link.BitsPerSecond)/8, unlimitedRate) }

// compare groups the keys in the panes and the range of hashes that all of the samples cover.
func compare(samples *[MaxMembers]*sample, members set) []group {
	limit, panes := uint32(math.MaxUint32), maxSamplePanes
	for member := range members.all() {
		limit, panes = min(limit, samples[member].limit), min(panes, len(samples[member].panes))
	}
	counts := map[group]int{}
	for pane := range panes {
		keys := map[uint32]group{}
		for member := range members.all() {
			for _, key := range samples[member].panes[pane] {
				if key.id > limit {
					break
				}
				g := keys[key.id]
				if g.holders |= only(member); key.known {
					g.known |= only(member)
				}
				keys[key.id] = g
			}
		}
		for _, g := range keys {
			counts[g]++
		}
	}
	var groups []group
	for g, count := range counts {
		g.keys = float64(count) * (1 << 32) / (float64(limit) + 1) / float64(panes)
		groups = append(groups, g)
	}
	slices.SortFunc(groups, func(a, b group) int { return cmp.Or(cmp.Compare(a.holders, b.holders), cmp.Compare(a.known, b.known)) })
	return groups
}

// union returns how many keys the members have between them.
func (s *survey) union(members set) (keys float64) {
	for _, g := range s.groups {
		if g.holders&members != 0 {
			keys += g.keys
		}
	}
	return keys
}
