// Package forecast predicts the rates of many series at once, one step ahead. A series is known by its
// index, and is taken to have been 0 before it was first given.
package forecast

import "time"

// Step is a stretch of event time. Steps come in order, and need not be equally long.
type Step struct {
	End    int64 // In microseconds since the Unix epoch.
	Length time.Duration
}

// Forecaster is one method, with what it has learned.
type Forecaster interface {
	// Next learns the rates that a step had, and overwrites dst, which is as long, with those to expect of
	// the next. There may be more series than before, but never fewer.
	Next(dst []float32, step Step, rates []float32)
	// Forget makes a series new, so that its index can be used for another.
	Forget(series int)
}

func grow[T any](s []T, length int) []T { return append(s, make([]T, length-len(s))...) }

// Mean is a weighted mean of the last steps, as in Peiro Sajjad, Liu and Vlassov, "Optimizing Windowed
// Aggregation over Geo-Distributed Data Streams", IEEE EDGE 2018.
type Mean struct {
	History int     // How many steps count.
	Fading  float32 // What a step weighs against the one after it.

	past  []float32 // History for each series, the newest first.
	steps int
}

// Next implements Forecaster.
func (m *Mean) Next(dst []float32, _ Step, rates []float32) {
	m.past, m.steps = grow(m.past, len(rates)*m.History), min(m.steps+1, m.History)
	for i, rate := range rates {
		past := m.past[i*m.History:][:m.steps]
		copy(past[1:], past)
		past[0] = rate
		var sum, weights float32
		weight := float32(1)
		for _, rate := range past {
			sum, weights, weight = sum+weight*rate, weights+weight, weight*m.Fading
		}
		dst[i] = sum / weights
	}
}

// Forget implements Forecaster.
func (m *Mean) Forget(series int) { clear(m.past[series*m.History:][:m.History]) }

// Trend is Holt's linear method, with the damping of Gardner and McKenzie (Management Science, 1985).
type Trend struct {
	series []struct{ level, slope float32 }
	steps  int
}

// Next implements Forecaster.
func (t *Trend) Next(dst []float32, _ Step, rates []float32) {
	const levelGain, slopeGain, damping = 0.3, 0.2, 0.95
	t.series, t.steps = grow(t.series, len(rates)), t.steps+1
	gain := max(levelGain, 1/float32(t.steps)) // A plain mean, while there are few steps.
	for i, rate := range rates {
		s := &t.series[i]
		miss := rate - (s.level + s.slope)
		s.level = flush(s.level + s.slope + gain*miss)
		if t.steps > 1 {
			s.slope = flush(damping * (s.slope + slopeGain*levelGain*miss))
		}
		dst[i] = max(s.level+s.slope, 0)
	}
}

// Forget implements Forecaster.
func (t *Trend) Forget(series int) { clear(t.series[series:][:1]) }

// flush keeps a fading number from becoming subnormal, which is slow.
func flush(x float32) float32 {
	if -1e-9 < x && x < 1e-9 {
		return 0
	}
	return x
}

const hours = 24

// Daily keeps a mean for each hour of the day, and scales it by how the last steps compared with theirs.
// It is a form of Winters's seasonal method (Management Science, 1960) that can take rates of 0.
type Daily struct {
	series []daily
	seen   [hours]time.Duration // How much of each hour it has learned from.
}

type daily struct {
	profile          [hours]float32
	actual, expected float32 // Fading sums over the last steps.
}

// Next implements Forecaster.
func (d *Daily) Next(dst []float32, step Step, rates []float32) {
	const (
		days   = 5    // About how many a profile remembers.
		fading = 0.75 // Of the sums, at each step.
		// Each step is taken to have one arrival more. So a few do not move the scale, and a series with no
		// profile gets the mean of its last steps.
		prior = 1 / (1 - fading)
	)
	d.series = grow(d.series, len(rates))
	half := step.Length.Microseconds() / 2
	now, next := hourOf(step.End-half), hourOf(step.End+half)
	length := min(max(step.Length, 1), time.Hour)
	learned := d.seen[now] > 0
	d.seen[now] = min(d.seen[now]+length, days*time.Hour)
	gain := float32(length) / float32(d.seen[now])
	if d.seen[next] == 0 {
		next = now
	}
	for i, rate := range rates {
		s := &d.series[i]
		if learned {
			s.actual, s.expected = flush(fading*s.actual+rate), flush(fading*s.expected+s.profile[now])
		}
		s.profile[now] = flush(s.profile[now] + gain*(rate-s.profile[now]))
		dst[i] = max((s.profile[next]+1)*(s.actual+prior)/(s.expected+prior)-1, 0)
	}
}

// Forget implements Forecaster.
func (d *Daily) Forget(series int) { d.series[series] = daily{} }

func hourOf(micros int64) int {
	const day = hours * int64(time.Hour/time.Microsecond)
	return int((micros%day + day) % day / (day / hours))
}

// Best runs several methods, and gives the forecast of the one with the least squared error of late, over all series.
type Best struct {
	methods []Forecaster
	last    [][]float32
	misses  []float64
}

// NewBest returns a Best of the methods. The first wins a tie.
func NewBest(methods ...Forecaster) *Best {
	return &Best{methods: methods, last: make([][]float32, len(methods)), misses: make([]float64, len(methods))}
}

// New returns the forecaster that routing uses.
func New() Forecaster { return NewBest(&Mean{History: 8, Fading: 0.8}, &Trend{}, &Daily{}) }

// Next implements Forecaster.
func (b *Best) Next(dst []float32, step Step, rates []float32) {
	const fading = 0.95
	best := 0
	for m, method := range b.methods {
		b.misses[m] *= fading
		for i, expected := range b.last[m] {
			miss := float64(rates[i] - expected)
			b.misses[m] += miss * miss
		}
		b.last[m] = grow(b.last[m], len(rates))
		method.Next(b.last[m], step, rates)
		if b.misses[m] < b.misses[best] {
			best = m
		}
	}
	copy(dst, b.last[best])
}

// Forget implements Forecaster.
func (b *Best) Forget(series int) {
	for m, method := range b.methods {
		method.Forget(series)
		b.last[m][series] = 0
	}
}
