package budget

import (
	"encoding/json"
	"maps"
	"time"
)

// forgetAfter is how long a node that is silent keeps its part of the cap, and its reserve.
const forgetAfter = 4 * tickEvery

// site is what a meter knows of the others that share its allowance.
type site struct {
	self  string
	say   func([]byte) // Nil for a node that is alone.
	nodes map[string]word

	pressed      bool  // Whether bulk has waited for the cap since the last tick.
	counted      int64 // At the last tick.
	own          word
	due, unsaved bool
}

// word is what a node tells the others each second, and before it spends more than it has told.
type word struct {
	Version int              `json:"version"`
	Node    string           `json:"node"`
	Left    time.Duration    `json:"left"`  // Of its day.
	Spent   map[string]int64 `json:"spent"` // By each node, as far as it knows.
	// Rate is its bytes a second of late. Pressed says that it would have sent more.
	Rate    float64 `json:"rate"`
	Pressed bool    `json:"pressed"`

	heard time.Time
}

// Share makes the allowance that of a whole site, until leave is called. say, which must not block,
// gives a message to the Hear of each other node.
func (m *Meter) Share(node string, say func([]byte)) (leave func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.site.self, m.site.say = node, say
	m.tell()
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.site.say = nil
	}
}

func (m *Meter) tell() {
	if m.site.due = false; m.site.say == nil {
		return
	}
	w := m.site.own
	w.Version, w.Node, w.Left, w.Spent = version, m.site.self, m.left(), map[string]int64{m.site.self: m.stored}
	maps.Copy(w.Spent, m.Others)
	data, _ := json.Marshal(w) // Its rate is finite.
	m.site.say(data)
}

// Hear takes what a node has said. It ignores its own words, and those that it cannot read.
func (m *Meter) Hear(data []byte) {
	w := word{heard: time.Now()}
	m.mu.Lock()
	defer m.mu.Unlock()
	if json.Unmarshal(data, &w) != nil || w.Version != version || m.site.say == nil || w.Node == m.site.self {
		return
	}
	if m.site.nodes == nil {
		m.site.nodes = map[string]word{}
	}
	if _, known := m.site.nodes[w.Node]; !known {
		m.tell()
	}
	m.site.nodes[w.Node] = w
	apart := (w.Left - m.left()).Abs()
	if apart > shortestDay { // Midnight has come for only one of the two.
		return
	}
	if m.Others == nil {
		m.Others = map[string]int64{}
	}
	for node, spent := range w.Spent {
		// Hearsay makes up for a node that has died, but must not bring back an earlier day.
		if was := m.Others[node]; node == w.Node && spent != was || node != m.site.self && spent > was && apart < time.Hour && m.site.nodes[node].Node == "" {
			if m.Others[node], m.site.unsaved = spent, true; spent < was {
				m.lift()
			}
		}
	}
}

// shareCap divides what the nodes that are content leave of the cap among the others.
func (m *Meter) shareCap(passed time.Duration) {
	s := &m.site
	s.own = word{Rate: float64(m.counted-s.counted) / max(passed, time.Millisecond).Seconds(), Pressed: s.pressed}
	s.counted, s.pressed, s.due = m.counted, false, true
	maps.DeleteFunc(s.nodes, func(_ string, w word) bool { return time.Since(w.heard) > forgetAfter })
	all := float64(m.config.RateCap) / 8
	rest, takers := all, 1.0
	for _, w := range s.nodes {
		if w.Pressed {
			takers++
		} else {
			rest -= w.Rate
		}
	}
	m.fill()
	m.rate = max(rest/takers, all/float64(1+len(s.nodes)))
}
