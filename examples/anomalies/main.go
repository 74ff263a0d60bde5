// Anomalies watches temperatures. Each site raises its own alarms, with the WAN up or down, when a
// sensor jumps or falls silent. The hub gets statistics of all sites, and never sees a reading.
package main

import (
	"math"
	"time"

	"github.com/headwater/headwater"
)

const (
	maxJump  = 5.0 // Degrees from the sensor's usual temperature.
	maxQuiet = 3 * time.Minute
)

// Reading is a row of the source.
type Reading struct {
	Time    time.Time
	Sensor  string
	Room    string
	Celsius float64
}

// Alarm is a local result.
type Alarm struct {
	Time   time.Time
	Site   string
	Sensor string
	Cause  string
}

// history is what is remembered of one sensor.
type history struct {
	usual float64 // A moving average.
	last  time.Time
}

type watch = headwater.Context[string, history, Alarm]

func onReading(c watch, r Reading) error {
	h := c.State()
	if h.last.IsZero() {
		h.usual = r.Celsius
	} else {
		c.DeleteTimer(h.last.Add(maxQuiet))
	}
	if math.Abs(r.Celsius-h.usual) > maxJump {
		c.Emit(Alarm{r.Time, c.Instance().Site, r.Sensor, "jump"})
	}
	h.usual, h.last = 0.9*h.usual+0.1*r.Celsius, r.Time
	c.SetTimer(h.last.Add(maxQuiet))
	return nil
}

// onSilence is also called for each sensor when a finite input ends.
func onSilence(c watch) error {
	c.Emit(Alarm{c.Time(), c.Instance().Site, c.Key(), "silence"})
	c.Clear()
	return nil
}

// Stats is a global result.
type Stats struct {
	Start     time.Time
	Room      string
	Readings  int
	Mean, Max float64
}

// summary is what a site sends the hub for each kind of room and window.
type summary struct {
	count    int
	sum, max float64
}

func (s *summary) Add(r Reading) { s.Merge(&summary{1, r.Celsius, r.Celsius}) }

func (s *summary) Merge(other *summary) {
	if s.count == 0 || other.count > 0 && other.max > s.max {
		s.max = other.max
	}
	s.count, s.sum = s.count+other.count, s.sum+other.sum
}

func stats(room string, window headwater.Span, s *summary) Stats {
	return Stats{window.Start, room, s.count, s.sum / float64(s.count), s.max}
}

func pipeline() *headwater.Pipeline {
	p := headwater.New()
	edge, core := p.LocalTask("edge"), p.GlobalTask("core")
	readings := headwater.From[Reading](p, "readings", headwater.File("data/*.csv"), headwater.EventTime("time", 0), edge)

	sensors := headwater.KeyBy(readings, func(r Reading) string { return r.Sensor }, edge)
	headwater.Process(sensors, onReading, onSilence, headwater.Name("watch"), edge).
		To("alarms", headwater.With{"connector": "print"}, edge)

	rooms := headwater.KeyBy(readings, func(r Reading) string { return r.Room }, edge)
	headwater.Aggregate(rooms, headwater.Tumbling(5*time.Minute), stats, headwater.Name("stats"), core).Print()
	return p
}

func main() { headwater.Main(pipeline()) }
