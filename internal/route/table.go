package route

import (
	"fmt"
	"iter"
	"math"
	"math/bits"
	"slices"
)

// Table says where one site's keys go. It never changes.
type Table struct {
	Points  []string // Self among them for the keys that it keeps. If empty, all go straight to the receiver.
	Senders []string // The other members whose tables name this site.
	Why     string

	slots  []uint8 // The point of each remainder of a hash. If nil, the points have equal shares.
	width  uint8
	listed map[uint32]uint8 // The keys that have a point of their own, by the top width bits of their hashes.
}

// slotCount is how finely hashes are divided among points.
const slotCount = 4096

// Route appends an index into Points for each hash. Slots go by a hash's low half, as samples go by its high one.
func (t *Table) Route(dst []uint8, hashes []uint64) []uint8 {
	from := len(dst)
	dst = append(dst, make([]uint8, len(hashes))...)
	routed := dst[from:]
	for i, hash := range hashes {
		if t.slots == nil {
			routed[i] = uint8(uint64(uint32(hash)) * uint64(len(t.Points)) >> 32)
		} else {
			routed[i] = t.slots[hash%slotCount]
		}
	}
	if len(t.listed) > 0 {
		for i, hash := range hashes {
			if point, ok := t.listed[keyID(hash, t.width)]; ok {
				routed[i] = point
			}
		}
	}
	return dst
}

// set is some members of a circle, by their indexes.
type set uint32

func only(member int) set         { return 1 << member }
func firstOf(members int) set     { return set(uint64(1)<<members - 1) }
func (s set) has(member int) bool { return s&only(member) != 0 }
func (s set) size() int           { return bits.OnesCount32(uint32(s)) }

func (s set) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := s; rest != 0 && yield(bits.TrailingZeros32(uint32(rest))); {
			rest &= rest - 1
		}
	}
}

// verdict is what a coordinator has decided for its circle.
type verdict struct {
	method  method
	why     reason // If there are no points.
	joined  set    // Those that send to the points.
	weights [MaxMembers]uint8
	width   uint8 // The bits of a listed key's hash.
	// Whether keys that are not listed stay where they are, and whether all do until the first are listed.
	keep, keepFirst bool
	period          uint8 // Members report on each pane whose number is a multiple of 2 to this power.
}

// method is how keys find their points. Each costs more to run than the one before.
type method uint8

const (
	direct method = iota
	hashed
	listed
)

type reason uint8

const (
	unshared reason = iota
	unprofitable
	pointless
	slow
	budgets
)

func (r reason) String() string {
	return [...]string{
		"no keys are shared", "merging would not pay", "no other site can merge", "links within the region are too slow",
		"merging would spend a site's daily budget",
	}[r]
}

func (v *verdict) points() (points set) {
	for member, weight := range v.weights {
		if weight > 0 {
			points |= only(member)
		}
	}
	return points
}

// pointOf returns which of some points takes a slot, by rendezvous hashing (Thaler and Ravishankar, IEEE/ACM
// Transactions on Networking, 1998). So sites whose points differ by one agree on the keys of all others.
func (v *verdict) pointOf(slot uint32, points set) (member uint8) {
	least := math.Inf(1)
	for point := range points.all() {
		if draw := -math.Log((float64(lot(slot, point))+1)/(1<<32)) / float64(v.weights[point]); draw < least {
			member, least = uint8(point), draw
		}
	}
	return member
}

// lot is a hash of a number and a member.
func lot(n uint32, member int) uint32 {
	x := (uint64(n)<<8 | uint64(member) + 1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	return uint32((x ^ x>>27) * 0x94d049bb133111eb >> 32)
}

// publish makes the table that follows from the verdict, and from what this site knows of the points.
func (r *Router) publish() {
	if r.verdict == nil {
		return
	}
	t := r.tableOf(r.verdict)
	if old := r.table; old == nil || t.Why != old.Why || !slices.Equal(t.Points, old.Points) || !slices.Equal(t.Senders, old.Senders) ||
		!slices.Equal(t.slots, old.slots) || len(t.listed)+len(old.listed) > 0 {
		r.table = t
	}
}

func (r *Router) tableOf(v *verdict) *Table {
	usable := v.points() &^ r.lost
	if r.down {
		usable &^= only(r.self)
	}
	switch {
	case v.method == direct:
		return &Table{Why: v.why.String()}
	case !v.joined.has(r.self):
		return &Table{Why: "this site shares too few keys"}
	case usable == 0:
		return &Table{Why: pointless.String()}
	}
	t := &Table{Why: fmt.Sprintf("hashed over %d points", usable.size()), slots: make([]uint8, slotCount)}
	points := usable
	if usable.has(r.self) {
		t.Senders = r.names(v.joined &^ only(r.self))
	}
	assigned := r.list != nil && r.list.assigned
	keep := !r.down && (assigned && v.keep || !assigned && v.keepFirst)
	if keep || assigned && !r.down {
		usable |= only(r.self)
	}
	t.Points = r.names(usable)
	index := func(member uint8) uint8 { return uint8((usable & firstOf(int(member))).size()) }
	for slot := range t.slots {
		if keep {
			t.slots[slot] = index(uint8(r.self))
		} else if len(t.Points) > 1 {
			t.slots[slot] = index(v.pointOf(uint32(slot), points))
		}
	}
	switch {
	case assigned:
		t.Why, t.width, t.listed = "each key has a point of its own", v.width, make(map[uint32]uint8, len(r.list.ledger.entries))
		for _, e := range r.list.ledger.entries {
			if e.class > 0 && e.point != noPoint && usable.has(int(e.point)) {
				t.listed[e.id] = index(e.point)
			}
		}
	case keep:
		t.Why = "keys are being listed"
	case len(t.Points) == 1:
		t.Why = "merged at " + t.Points[0]
	}
	return t
}

func (r *Router) names(members set) (names []string) {
	for member := range members.all() {
		names = append(names, r.members[member].Site)
	}
	return names
}
