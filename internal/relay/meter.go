package relay

import (
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/frame"
	"github.com/headwater/headwater/internal/graph"
)

// meterEvery is how often the size of a stream's partials is measured, on at most meterRows of them.
const (
	meterEvery = 10 * time.Second
	meterRows  = 1024
	// leastGrowthRows is the fewest partials in whose size the headers do not hide what merging does.
	leastGrowthRows = 128
	// leastScatter is the least growth that the headers of a smaller batch do not explain.
	leastScatter = 2
)

// meter knows how much a stream sends.
type meter struct {
	updateBytes float64 // Of one partial in a frame.
	sampled     int     // The rows that it was measured on.
	at          time.Time
	updates     int // Since the last report.
	closed      bool
	// What the point has taken, and made of that, since the last report that had both.
	taken, merged tally
}

// tally counts partials, and the bytes that they are encoded in.
type tally struct{ rows, bytes int }

func (t *tally) add(rows, bytes int) { t.rows, t.bytes = t.rows+rows, t.bytes+bytes }

func (t tally) each() float64 { return float64(t.bytes) / float64(t.rows) }

func (m *meter) add(st *Stream, b *batch.Batch) {
	m.updates += b.Len
	rows, now := min(b.Len, meterRows), st.station.now
	if rows < 2*m.sampled && (2*rows < m.sampled || now.Sub(m.at) < meterEvery) {
		return
	}
	sample := batch.New(st.Schema)
	appendRows(sample, b, batch.Sequence(nil, rows))
	m.updateBytes, m.sampled, m.at = packedSize(sample), rows, now
	if st.router != nil && st.station.Settings.Strategy == graph.Automatic && rows >= leastGrowthRows && m.updateBytes > 0 {
		scattered := scatteredSize(st, sample) / m.updateBytes
		if scattered < leastScatter {
			scattered = 0
		}
		st.router.SetGrowth(max(scattered, mergedSize(st, sample)/m.updateBytes))
	}
}

// report tells the router of the panes that have closed.
func (m *meter) report(st *Stream) {
	if !m.closed {
		return
	}
	s, streams := st.station, 0
	for _, other := range s.streams {
		if other.Pane > 0 && st.Pane%other.Pane == 0 {
			streams++
		}
	}
	st.router.SetUse(s.gauge.Budgeted, streams)
	if m.taken.rows > 0 && m.merged.rows > 0 {
		// Only merging shows how far the sites' sets overlap. Instalments hold parts of sets, and would mislead.
		if s.Settings.Strategy == graph.Automatic && st.table != nil && len(st.table.Senders) > 0 && st.early.spilled < st.peak {
			st.router.SetGrown(m.merged.each() / m.taken.each())
		}
		m.taken, m.merged = tally{}, tally{}
	}
	st.router.Closed(s.now, st.watermark, m.updates, int(float64(m.updates)*m.updateBytes))
	m.updates, m.closed = 0, false
}

// packedSize returns the bytes that each of some partials takes in a frame.
func packedSize(b *batch.Batch) float64 {
	packed, _, _ := frame.Compress(newPiece(b).data) // A real frame will report any failure.
	return float64(len(packed)) / float64(b.Len)
}

// scatteredSize returns packedSize for the part of a sample that one of four points would get, or 0. Keys
// that come in order take next to nothing until they are divided.
func scatteredSize(st *Stream, sample *batch.Batch) float64 {
	var rows []uint32
	for row, hash := range st.hash(sample) {
		if hash%4 == 0 {
			rows = append(rows, uint32(row))
		}
	}
	if len(rows) < meterRows/8 { // Headers would hide it.
		return 0
	}
	part := batch.New(st.Schema)
	appendRows(part, sample, rows)
	return packedSize(part)
}

// mergedSize returns packedSize for a sample once it is merged, or 0 if it cannot tell. Sets grow, and
// partials of one row each, whose columns repeat each other, no longer compress as well. Neighbouring panes
// stand in for the other sites, so it changes the sample's.
func mergedSize(st *Stream, sample *batch.Batch) float64 {
	const together = 3
	panes := panesOf(sample)
	last, seen := panes[0], 0
	for row := 1; row < len(panes); row++ {
		if pane := panes[row]; pane != last {
			if last, seen = pane, seen+1; seen%together == 0 {
				continue
			}
		}
		panes[row] = panes[row-1]
	}
	merger, merged := st.Merger(), batch.New(st.Schema)
	if seen == 0 || merger.Add(sample, batch.Sequence(nil, sample.Len)) != nil || merger.Drain(func(b *batch.Batch) error {
		appendBatch(merged, b)
		return nil
	}) != nil {
		return 0
	}
	return packedSize(merged)
}
