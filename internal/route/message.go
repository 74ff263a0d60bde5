package route

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
)

// version is the first byte of every message.
const version = 1

// kind says what a message is for.
type kind uint8

const (
	knock      kind = iota // Asks a member that was lost for an answer.
	answer                 // To a knock.
	report                 // To the coordinator.
	ruling                 // From it: the verdict.
	assignment             // From it: the points of listed keys.
)

type message struct {
	kind kind
	// term is a number that a coordinator gives a member. Both start the member's ledger anew when it changes.
	term uint16

	// A report's:
	greets  bool // It is the first to this coordinator, and wants a ruling.
	status  status
	sample  *sample
	changes changes

	// A ruling's:
	verdict verdict
	asks    bool // The coordinator has no sample from this member.

	// An assignment's: places in the ledger, and the point of each.
	places []uint32
	points []uint8
}

// status is how a member's links stand.
type status struct {
	down, budgeted bool
	bytesPerSecond float64
	lost           set
}

// roster is what two members must have in common to understand each other, as they name members by index.
type roster struct {
	digest uint32
	size   int
}

var errRoster = errors.New("the message is for another roster")

func (c roster) encode(m *message) []byte {
	w := &writer{}
	w.put(version, 8)
	w.put(uint64(c.digest), 32)
	w.put(uint64(m.kind), 3)
	w.put(uint64(m.term), 16)
	switch m.kind {
	case report:
		w.flag(m.greets)
		w.flag(m.status.down)
		w.flag(m.status.budgeted)
		w.real(m.status.bytesPerSecond)
		w.put(uint64(m.status.lost), c.size)
		if w.flag(m.sample != nil); m.sample != nil {
			w.sample(m.sample)
		}
		w.rising(m.changes.places)
		w.rising(m.changes.added)
		for _, class := range m.changes.classes {
			w.put(uint64(class), classBits)
		}
	case ruling:
		w.flag(m.asks)
		w.verdict(&m.verdict, c.size)
	case assignment:
		w.rising(m.places)
		for _, point := range m.points {
			w.put(uint64(point), bits.Len(uint(c.size-1)))
		}
	}
	return w.bytes
}

func (c roster) decode(data []byte) (*message, error) {
	r := &reader{bytes: data}
	if v := r.get(8); v != version && !r.bad {
		return nil, fmt.Errorf("it has version %d, and this build reads only version %d", v, version)
	}
	if digest := r.get(32); digest != uint64(c.digest) && !r.bad {
		return nil, errRoster
	}
	m := &message{kind: kind(r.upTo(uint64(assignment), 3)), term: uint16(r.get(16))}
	switch m.kind {
	case report:
		m.greets, m.status = r.flag(), status{r.flag(), r.flag(), r.real(), set(r.get(c.size))}
		if r.flag() {
			m.sample = r.sample()
		}
		m.changes.places, m.changes.added = r.rising(maxListed, maxListed-1), r.rising(maxListed, math.MaxUint32)
		for range len(m.changes.places) + len(m.changes.added) {
			m.changes.classes = append(m.changes.classes, uint8(r.get(classBits)))
		}
	case ruling:
		m.asks, m.verdict = r.flag(), r.verdict(c.size)
	case assignment:
		m.places = r.rising(maxListed, maxListed-1)
		for range m.places {
			m.points = append(m.points, uint8(r.upTo(uint64(c.size-1), bits.Len(uint(c.size-1)))))
		}
	}
	if r.bad || (r.at+7)/8 != len(data) {
		return nil, errors.New("it is damaged")
	}
	return m, nil
}

func (w *writer) sample(s *sample) {
	w.number(uint64(s.start))
	w.flag(s.first)
	w.put(uint64(s.limit), 32)
	w.real(s.bytesPerUpdate)
	w.real(s.panesPerRound)
	w.real(s.growth)
	w.real(s.grown)
	w.put(uint64(len(s.panes)-1), paneBits)
	for _, pane := range s.panes {
		ids := make([]uint32, len(pane))
		for i, key := range pane {
			ids[i] = key.id
		}
		w.rising(ids)
		for _, key := range pane {
			w.flag(key.known)
		}
	}
}

func (r *reader) sample() *sample {
	s := &sample{start: int64(r.number(math.MaxUint64)), first: r.flag(), limit: uint32(r.get(32))}
	s.bytesPerUpdate, s.panesPerRound, s.growth, s.grown = r.real(), r.real(), r.real(), r.real()
	for range r.get(paneBits) + 1 {
		var pane []sampled
		for _, id := range r.rising(sampleKeys, s.limit) {
			pane = append(pane, sampled{id, r.flag()})
		}
		s.panes = append(s.panes, pane)
	}
	return s
}

func (w *writer) verdict(v *verdict, members int) {
	w.put(uint64(v.method), 2)
	w.put(uint64(v.why), 3)
	w.put(uint64(v.joined), members)
	w.put(uint64(v.width), 6)
	w.flag(v.keep)
	w.flag(v.keepFirst)
	w.put(uint64(v.period), 4)
	for _, weight := range v.weights[:members] {
		w.put(uint64(weight), 8)
	}
}

func (r *reader) verdict(members int) verdict {
	v := verdict{
		method: method(r.upTo(uint64(listed), 2)), why: reason(r.upTo(uint64(budgets), 3)), joined: set(r.get(members)),
		width: uint8(r.upTo(32, 6)), keep: r.flag(), keepFirst: r.flag(), period: uint8(r.upTo(maxPeriod, 4)),
	}
	for member := range members {
		v.weights[member] = uint8(r.get(8))
	}
	r.require((v.method == listed) == (v.width > 0) && (v.method == direct) == (v.points() == 0) && v.points()&^v.joined == 0)
	return v
}
