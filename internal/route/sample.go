package route

import (
	"math"
	"slices"
	"time"

	"github.com/headwater/headwater/internal/progress"
)

const (
	// sampleKeys is how many keys of a pane a sample holds: those with the least hashes, so that all sites
	// pick the same (Broder, "On the resemblance and containment of documents", 1997).
	sampleKeys = 128
	// samplePanes is how many panes in a row a sample waits for, to have as many. It takes up to
	// maxSamplePanes if they have closed already, as in a replay.
	samplePanes    = 8
	paneBits       = 7
	maxSamplePanes = 1 << paneBits
	// firstPeriod is the verdict's period until there is one.
	firstPeriod = 3
	// trustSamples is for how many samples a point's measure of growth holds. If that has ended the merging,
	// only merging again can tell whether it is still true.
	trustSamples = 64
	// roundGap is the least time between two frames or letters to one site.
	roundGap = 15 * time.Millisecond
)

// sample is what a member tells of its workload.
type sample struct {
	start int64 // The number of its first pane.
	first bool  // Whether it had none before.
	limit uint32
	panes [][]sampled // For each pane, all its keys whose IDs are at most limit, in order.

	bytesPerUpdate float64
	growth, grown  float64 // As in SetGrowth and SetGrown, or 0.
	panesPerRound  float64 // How many close at once.
}

type sampled struct {
	id    uint32
	known bool // Whether the sample before had it too.
}

func keyID(hash uint64, width uint8) uint32 { return uint32(hash >> (64 - width)) }

// counts returns how many keys the sample has, and how many of those are known.
func (s *sample) counts() (keys, known int) {
	for _, pane := range s.panes {
		for _, key := range pane {
			if keys++; key.known {
				known++
			}
		}
	}
	return keys, known
}

// whole reports whether the sample was not cut short.
func (s *sample) whole() bool {
	keys, _ := s.counts()
	return keys >= sampleKeys || len(s.panes) >= samplePanes
}

// least gathers the sampleKeys least IDs that it is given.
type least struct {
	ids   []uint32
	above uint32 // MaxUint32 less the limit, so that the zero value takes all.
}

func (l *least) limit() uint32 { return math.MaxUint32 - l.above }

func (l *least) trim() {
	slices.Sort(l.ids)
	if l.ids = slices.Compact(l.ids); len(l.ids) > sampleKeys {
		l.ids, l.above = l.ids[:sampleKeys], math.MaxUint32-(l.ids[sampleKeys]-1)
	}
}

// sampler takes samples at pane numbers that all members agree on beforehand, as they may be far apart
// in time, and their keys may last only for a pane.
type sampler struct {
	length int64 // Of a pane, in microseconds.
	offset int64 // What a zone adds to the ends of panes.
	period uint8

	growth, grown float64
	grownAge      int // In samples.

	begun  bool
	start  int64
	seen   int64 // The greatest number of a pane that has given a key, or closed.
	closed int64
	panes  [maxSamplePanes]least
	last   *sample

	// Since the last sample:
	updates, bytes, rounds, spanned float64
	roundAt                         time.Time
}

func (s *sampler) number(end progress.Time) int64 {
	if end%s.length < 0 {
		return end/s.length - 1
	}
	return end / s.length
}

// wants is false between the samples of panes so large that hashing their keys takes time.
func (s *sampler) wants() bool {
	return s.last == nil || s.start-s.closed <= 2 || s.last.limit > math.MaxUint32/maxListed*sampleKeys
}

func (s *sampler) observe(panes []progress.Time, hashes []uint64) {
	for from, to := 0, 0; from < len(panes); from = to {
		end := panes[from]
		for to < len(panes) && panes[to] == end {
			to++
		}
		number := s.number(end)
		if !s.begun {
			s.begun, s.start, s.seen, s.closed = true, number, number, number-1
		}
		s.seen, s.offset = max(s.seen, number), end-number*s.length
		if number < s.start || number-s.start >= maxSamplePanes {
			continue
		}
		pane := &s.panes[number-s.start]
		limit := pane.limit()
		for _, hash := range hashes[from:to] {
			if id := keyID(hash, 32); id <= limit {
				if pane.ids = append(pane.ids, id); len(pane.ids) == 4*sampleKeys {
					pane.trim()
					limit = pane.limit()
				}
			}
		}
	}
}

// close returns a new sample, if one is complete. The first is so at once.
func (s *sampler) close(now time.Time, through progress.Time, updates, bytes int) *sample {
	s.updates, s.bytes = s.updates+float64(updates), s.bytes+float64(bytes)
	if !s.begun || through == progress.Start || through == progress.End && s.last != nil {
		return nil
	}
	closed := s.seen
	if through != progress.End {
		closed = s.number(through - s.offset)
	}
	if closed <= s.closed {
		return nil
	}
	s.spanned, s.closed, s.seen = s.spanned+float64(closed)-float64(s.closed), closed, max(s.seen, closed)
	if now.Sub(s.roundAt) >= roundGap {
		s.rounds, s.roundAt = s.rounds+1, now
	}
	run, keys := 0, 0
	for ; run < maxSamplePanes && s.start+int64(run) <= closed && keys < sampleKeys; run++ {
		s.panes[run].trim()
		keys += len(s.panes[run].ids)
	}
	whole := run >= samplePanes || keys >= sampleKeys
	if run == 0 || !whole && s.last != nil {
		return nil
	}
	s.take(run)
	s.schedule()
	return s.last
}

func (s *sampler) take(run int) {
	next := &sample{start: s.start, first: s.last == nil, limit: math.MaxUint32, growth: s.growth, panesPerRound: s.spanned / max(s.rounds, 1)}
	if s.grownAge < trustSamples {
		next.grown, s.grownAge = s.grown, s.grownAge+1
	}
	if s.updates > 0 {
		next.bytesPerUpdate = s.bytes / s.updates
	}
	for i := range run {
		next.limit = min(next.limit, s.panes[i].limit())
	}
	before := map[uint32]bool{}
	if s.last != nil {
		for _, pane := range s.last.panes {
			for _, key := range pane {
				before[key.id] = true
			}
		}
	}
	for _, pane := range s.panes[:run] {
		var keys []sampled
		for _, id := range pane.ids {
			if id <= next.limit {
				keys = append(keys, sampled{id, before[id]})
			}
		}
		next.panes = append(next.panes, keys)
	}
	s.last, s.updates, s.bytes, s.rounds, s.spanned = next, 0, 0, 0, 0
}

// schedule sets the start of the next sample. One that was cut short is soon followed by a better one.
func (s *sampler) schedule() {
	period := s.period
	if s.last.first && !s.last.whole() {
		period = min(period, firstPeriod)
	}
	s.start, s.panes = (s.seen>>period+1)<<period, [maxSamplePanes]least{}
}

func (s *sampler) setPeriod(period uint8) {
	if period != s.period {
		if s.period = period; s.last != nil {
			s.schedule()
		}
	}
}
