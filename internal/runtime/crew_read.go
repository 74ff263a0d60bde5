package runtime

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/progress"
)

const (
	// While input keeps coming, a reader combines it for so long, or until it makes so many bytes.
	combineFor  = 25 * time.Millisecond
	reportBytes = 1 << 20
	// combineShare keeps what one report adds to the state to a part of its limit: one in so many.
	combineShare = 8
	// quietEvery is how often a reader of a live source looks for splits that have fallen quiet.
	quietEvery = 500 * time.Millisecond
)

// scout is an assistant that reads splits. It runs the stateless steps after the scan and the front
// of each keyed one, and reports what they make together with the positions that it covers.
type scout struct {
	*assistant
	scan     *scan
	live     bool
	listed   []*split // Nil where the scan has it.
	added    []*split
	fronts   []operator.Front
	combined *operator.Budget

	orders  chan []byte
	aligned atomic.Bool
	// holding is set until the first tagShare, which starts the scan, and after each tagHold.
	holding, started bool

	drained          bool          // As last reported.
	trouble          string        // The same.
	quietSince       map[int]int64 // Of each split, as last reported.
	reported, looked time.Time
}

func (a *assistant) read(step *plan.Step, op *graph.Scan) (err error) {
	sc := &scout{assistant: a, combined: frontBudget(), orders: make(chan []byte, pipeMessages), holding: true}
	if sc.scan, err = a.configureSource(step, op); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sc.close()) }()
	if err := sc.list(); err != nil {
		return err
	}
	sc.scan.entry = entry{next: sc.wireFronts(), watermark: progress.Start}
	a.running.Go(sc.listen)
	return sc.loop()
}

func (sc *scout) close() error {
	sc.running.fail(nil)
	sc.running.all.Wait()
	sc.scan.splits = append(sc.scan.splits, slices.DeleteFunc(sc.listed, func(sp *split) bool { return sp == nil })...)
	return sc.scan.close()
}

func (sc *scout) list() error {
	s := sc.scan
	if err := s.open(); err != nil {
		return err
	}
	sc.listed, s.splits, s.bud, sc.live = s.splits, nil, nil, s.source.Live()
	for i, sp := range sc.listed {
		if pin := pinOf(sp.Split); pin != nil {
			w := sc.put(tagPin)
			w.Uint(uint64(i))
			w.Bytes(pin)
		}
	}
	w := sc.put(tagListing)
	w.Bool(sc.live)
	w.Bool(s.isPipe())
	w.String(diagText(s.unopened))
	for _, sp := range sc.listed {
		w.String(sp.Name())
		w.Int(sp.Size())
	}
	return sc.send()
}

// diagText returns a mistake with its hint, or "" for nil.
func diagText(err error) string {
	mistake, ok := errors.AsType[*diag.Error](err)
	switch {
	case !ok:
		return ""
	case mistake.Hint == "":
		return err.Error()
	default:
		return err.Error() + "; " + mistake.Hint
	}
}

// wireFronts makes the operators from the scan to its outlets, and returns the first.
func (sc *scout) wireFronts() operator.Operator {
	readers := map[*plan.Step]operator.Fanout{}
	feed := func(step *plan.Step, op operator.Operator) {
		for _, in := range step.Inputs {
			readers[in] = append(readers[in], op)
		}
	}
	next := func(step *plan.Step) operator.Operator {
		if len(readers[step]) == 1 {
			return readers[step][0]
		}
		return readers[step]
	}
	stateless, outlets := reach(sc.scan.step)
	for i, step := range outlets {
		feed(step, sc.newOutlet(i, step))
	}
	for _, step := range slices.Backward(stateless) {
		c := sc.operatorContext(step, &sc.discards, next(step))
		c.Rank = sc.rank
		feed(step, newStateless(c))
	}
	return next(sc.scan.step)
}

func (sc *scout) newOutlet(index int, step *plan.Step) operator.Operator {
	keyed := keyedOf(step)
	if keyed == nil {
		return rowsOutlet{sc, index, sendsOrigins(step)}
	}
	c := sc.operatorContext(step, &sc.discards, newRouter(keyed, sc.shards, func(shard int, items []byte) error {
		w := sc.put(tagRouted)
		w.Uint(uint64(index))
		w.Uint(uint64(shard))
		w.Bytes(items)
		return nil
	}))
	c.Budget = sc.combined
	front := keyed.NewFront(c)
	sc.fronts = append(sc.fronts, front)
	return front
}

// rowsOutlet takes the rows for a sink, a channel, or an operator whose state the owner holds.
type rowsOutlet struct {
	scout   *scout
	index   int
	origins bool
}

func (o rowsOutlet) Rows(b *batch.Batch) error {
	w := o.scout.put(tagRows)
	w.Uint(uint64(o.index))
	if w.Batch(b); o.origins {
		writeOrigin(w, b)
	}
	return nil
}

// Advance has nothing to do, as the owner works watermarks out from those of the splits.
func (rowsOutlet) Advance(progress.Time) error { return nil }

// listen takes the owner's orders. It deals with a change of pace itself, as any number may come
// while the loop waits to send.
func (sc *scout) listen() {
	for ; sc.ctx.Err() == nil; sc.notify() {
		message, err := sc.talk.Receive(sc.ctx)
		r := codec.NewReader(message)
		switch {
		case err != nil:
			sc.running.fail(err)
		case tag(r.Uint()) == tagPace:
			sc.Pause(r.Bool())
			sc.aligned.Store(r.Bool())
			if sc.crowded.set(r.Len() > 0 && r.Bool()); r.Err() != nil { // An older owner does not say.
				sc.running.fail(badOrder(r.Err()))
			}
		default:
			select {
			case sc.orders <- message:
			case <-sc.ctx.Done():
			}
		}
	}
}

func (sc *scout) loop() error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for sc.ctx.Err() == nil {
		var wait time.Duration
		var err error
		switch {
		case len(sc.orders) > 0:
			err = readParts(<-sc.orders, sc.obey, badOrder)
		case sc.holding:
			wait = time.Hour
		default:
			wait, err = sc.work()
		}
		if err != nil {
			return err
		}
		if wait > 0 {
			timer.Reset(wait)
			select {
			case <-sc.wake:
			case <-timer.C:
			case <-sc.ctx.Done():
			}
		}
	}
	return context.Cause(sc.ctx)
}

// work deals with a block, if there is one, and returns how long the loop may then wait.
func (sc *scout) work() (wait time.Duration, err error) {
	s := sc.scan
	s.align(sc.aligned.Load())
	if s.ready() && !sc.lacksRoom(s) {
		err = s.consume()
	} else if wait = time.Hour; sc.live {
		wait = quietEvery
	}
	now := time.Now()
	if s.idleTimeout > 0 && !sc.paused() && err == nil {
		wait, err = min(wait, idleTick), s.advanceIdle(now)
	}
	switch trouble := sc.troubleNow(); {
	case err != nil:
		return 0, err
	case trouble != sc.trouble:
		sc.trouble = trouble
		sc.put(tagTrouble).String(trouble)
		return 0, sc.report()
	case len(s.changed) > 0 && sc.due(now), s.drained() != sc.drained, sc.fellQuiet(now), len(sc.notices) > 0:
		return 0, sc.report()
	case len(s.changed) > 0:
		return min(wait, combineFor), nil
	}
	return wait, nil
}

func (sc *scout) troubleNow() string {
	if _, trouble := sc.scan.health.State(); trouble != nil {
		return trouble.Error()
	}
	return ""
}

// due reports whether what has been read should wait for no more.
func (sc *scout) due(now time.Time) bool {
	return sc.live && !sc.scan.queued() || now.Sub(sc.reported) >= combineFor ||
		sc.pending() >= reportBytes || sc.combined.Used() >= sc.budget.Limit/combineShare
}

// fellQuiet reports, now and then, whether some Read is waiting that the owner does not know of.
func (sc *scout) fellQuiet(now time.Time) bool {
	if !sc.live || now.Sub(sc.looked) < quietEvery {
		return false
	}
	sc.looked = now
	quiet := false
	for _, sp := range sc.scan.splits {
		if since := sp.waiting.since.Load(); since != 0 && since != sc.quietSince[sp.index] {
			sc.scan.note(sp)
			quiet = true
		}
	}
	return quiet
}

func (sc *scout) report() error {
	s, now := sc.scan, time.Now()
	sc.putNotices()
	for _, front := range sc.fronts {
		if err := front.Spill(); err != nil {
			return err
		}
	}
	for _, sp := range s.changed {
		if sp.fresh {
			w := sc.put(tagFound)
			w.Uint(uint64(sp.index))
			w.String(sp.Name())
		}
		w := sc.put(tagSplit)
		w.Uint(uint64(sp.index))
		w.Bool(sp.future)
		if sc.quietSince[sp.index] = sp.waiting.since.Load(); sc.live {
			w.Int(int64(sp.waiting.elapsed(now)))
		} else {
			w.Int(0) // Nothing would say when its wait is over.
		}
		at := sp.saved()
		savedSplit{watermark: at.watermark, done: at.done, position: at.position}.write(w)
		sp.changed, sp.fresh = false, false
	}
	s.changed, sc.drained, sc.reported = s.changed[:0], s.drained(), now
	if sc.shed > 0 {
		sc.put(tagShed).Uint(uint64(sc.shed))
		sc.shed = 0
	}
	w := sc.put(tagRead)
	w.Uint(uint64(sc.Stats.Read.Swap(0)))
	w.Int(s.latest)
	w.Int(s.low())
	w.Bool(sc.holding)
	w.Bool(sc.drained)
	return sc.send()
}

func (sc *scout) obey(part tag, r *codec.Reader) error {
	s := sc.scan
	switch {
	case part == tagSplit && !sc.started:
		return sc.accept(r)
	case part == tagGone:
		s.gone = append(s.gone, readSplit(r))
	case part == tagShare:
		return sc.takeShare(r)
	case part == tagHold && sc.started:
		sc.holding = true
		if err := s.stopShedding(); err != nil {
			return err
		}
		return sc.report()
	case part == tagCommitted && sc.started:
		i, name, position := readIndex(r, len(s.splits)), r.String(), r.Bytes()
		if r.Err() == nil && s.splits[i].Name() == name { // Otherwise it has ended, and another has its place.
			s.splits[i].committed(position)
		}
	case part == tagStop && sc.started:
		s.stopReading()
	default:
		refuse(part, r)
	}
	return nil
}

// accept takes on one of the listed splits, or one that a growing source is to recall.
func (sc *scout) accept(r *codec.Reader) error {
	s := sc.scan
	i, added, was := readIndex(r, len(sc.listed)+1), r.Bool(), readSplit(r)
	grower, grows := s.source.(connector.Grower)
	if r.Err() == nil && (i == len(sc.listed) && !grows || i < len(sc.listed) && sc.listed[i] == nil) {
		r.Failf("split %d is not there to be given", i)
	}
	if r.Err() != nil {
		return badOrder(r.Err())
	}
	if i == len(sc.listed) {
		return s.resume(s.addSplit(grower.Recall(strings.TrimPrefix(was.name, ownPrefix(was.node)))), was)
	}
	sp := sc.listed[i]
	sp.index, sc.listed[i], s.splits = len(s.splits), nil, append(s.splits, sp)
	if _, finds := sp.Split.(*bud); finds {
		s.bud = sp
	}
	if added {
		sc.added = append(sc.added, sp)
	}
	return s.resume(sp, was)
}

func (sc *scout) takeShare(r *codec.Reader) error {
	s := sc.scan
	s.share.readCuts(r)
	s.share.yielded, sc.holding = r.Bool(), false
	for _, front := range sc.fronts {
		if err := front.Advance(r.Int()); err != nil {
			return err
		}
	}
	if !sc.started {
		if _, err := s.withoutRenamed(sc.added); err != nil {
			return err
		}
		s.frontier, sc.quietSince, sc.started = progress.NewFrontier(len(s.splits)), map[int]int64{}, true
		s.start(sc.ctx, &sc.running)
	}
	for _, sp := range s.splits {
		if !sp.forgotten {
			s.note(sp)
		}
	}
	return s.catchUp()
}
