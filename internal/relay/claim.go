package relay

import (
	"errors"
	"slices"
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/frame"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
)

// errUnmerged says that a point cannot merge its loans. The receiver will say why, if it cannot either.
var errUnmerged = errors.New("the partials cannot be merged")

// flush merges the loans through a time, and sends them with their claim.
func (p *point) flush(through progress.Time) error {
	for _, src := range p.sources {
		var stale []*share
		src.loose = slices.DeleteFunc(src.loose, func(sh *share) bool {
			if sh.first <= through {
				stale = append(stale, sh)
			}
			return sh.first <= through
		})
		p.discard(stale)
	}
	claim, merger := message{flags: flagClaim | flagOwn}, p.Merger()
	var arrived time.Time
	for _, src := range p.sources {
		for _, d := range src.deposits {
			if d.from >= through {
				break
			}
			if err := p.addDeposit(merger, src, d, through); err != nil {
				return err
			}
			c := d.cover
			c.through = min(c.through, through)
			if n := len(claim.covers); n > 0 && claim.covers[n-1].continuedBy(c) {
				claim.covers[n-1].through = c.through
			} else {
				claim.covers = append(claim.covers, c)
			}
			if arrived = latest(arrived, d.arrived); src.site != p.station.Self || d.torn || d.through > through {
				claim.flags &^= flagOwn
			}
		}
	}
	if len(claim.covers) > maxClaimCovers {
		return errUnmerged
	}
	pieces, err := p.sendMerged(merger, arrived)
	if err != nil {
		return err
	}
	for pane, count := range p.staged {
		if pane <= through {
			pieces += count
			delete(p.staged, pane)
		}
	}
	p.release(through)
	if claim.pieces = pieces; len(claim.covers) == 0 {
		return nil
	}
	if err := p.Out.Message(claim.encode(), arrived); err != nil || claim.flags&flagOwn == 0 {
		return err
	}
	// Nothing can stand in the way of these, so they need no receipt.
	p.drop(func(l *loan) bool {
		return l.point == p.station.Self && slices.ContainsFunc(claim.covers, func(c cover) bool { return c.within(l.span) == l.span })
	})
	return p.advanceSettled()
}

// advanceSettled sends the plain watermark that its own claims imply, for a receiver that has lost frames.
func (st *Stream) advanceSettled() error {
	if settled := st.settled(); settled != progress.End {
		return st.announce(settled)
	}
	if err := st.announce(st.peak); err != nil {
		return err
	}
	return st.announce(progress.End)
}

func (p *point) addDeposit(merger *operator.Merger, src *source, d *deposit, through progress.Time) error {
	var rows []uint32
	for _, sh := range d.shares {
		rows = rows[:0]
		for row, pane := range panesOf(sh.Batch) {
			if pane <= d.from || pane > through {
				continue
			}
			if src.site != p.station.Self {
				p.counts.Taken++
			}
			if sh.sent == nil || !sh.sent[row] {
				rows = append(rows, uint32(row))
			}
		}
		if merger.Add(sh.Batch, rows) != nil {
			return errUnmerged
		}
	}
	return nil
}

// release forgets what it has passed on.
func (p *point) release(through progress.Time) {
	p.touch()
	p.flushed, p.claimed = through, p.station.now
	p.closed(through)
	for _, src := range p.sources {
		src.deposits = slices.DeleteFunc(src.deposits, func(d *deposit) bool {
			if d.from < through {
				d.from, d.torn, src.claimed = through, true, min(through, d.through)
				d.shares = slices.DeleteFunc(d.shares, func(sh *share) bool {
					if sh.last <= through {
						p.size -= sh.Size()
					}
					return sh.last <= through
				})
			}
			return d.empty()
		})
	}
}

// sendMerged sends what a merger holds, to be staged, and returns in how many pieces.
func (p *point) sendMerged(merger *operator.Merger, arrived time.Time) (pieces uint64, err error) {
	out := batch.New(p.Schema)
	send := func() error {
		if out.Size() > frame.MaxBytes/4 {
			return errUnmerged
		}
		piece := newPiece(out)
		out.Reset()
		pieces++
		p.counts.Merged += int64(piece.rows)
		p.meter.merged.add(piece.rows, len(piece.data))
		return p.Out.Message(message{through: piece.last, data: piece.data}.encode(), arrived)
	}
	err = merger.Drain(func(b *batch.Batch) error {
		if appendBatch(out, b); out.Size() < pieceBytes {
			return nil
		}
		return send()
	})
	if err == nil && out.Len > 0 {
		err = send()
	}
	return pieces, err
}

// sendEarly merges the instalments of one pane that it has not sent, for the keys that pick chooses by their
// numbers, and sends them to be staged until the pane's claim.
func (p *point) sendEarly(pane progress.Time, pick func(key uint32) bool) error {
	merger, before := p.Merger(), p.counts.Merged
	var rows []uint32
	for sh := range p.shares {
		if sh.sent == nil || sh.last != pane {
			continue
		}
		rows = rows[:0]
		for row, key := range sh.keys {
			if !sh.sent[row] && pick(key) {
				rows, sh.sent[row] = append(rows, uint32(row)), true
			}
		}
		if merger.Add(sh.Batch, rows) != nil {
			p.voidEarly()
			return nil
		}
	}
	pieces, err := p.sendMerged(merger, p.station.Arrived())
	if errors.Is(err, errUnmerged) {
		p.voidEarly()
		return nil
	}
	if p.staged == nil {
		p.staged = map[progress.Time]uint64{}
	}
	p.staged[pane] += pieces
	p.counts.Early += p.counts.Merged - before
	return err
}
