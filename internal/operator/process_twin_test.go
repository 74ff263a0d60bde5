package operator_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/typed"
	"github.com/headwater/headwater/internal/usercode"
)

type diary struct {
	sum, repeats int64
	seen         []int64
}

// scripted is what the real Call and its twin both do.
type scripted interface {
	Key() string
	State() *diary
	Clear()
	Time() time.Time
	Emit(string)
	SetTimer(time.Time)
	DeleteTimer(time.Time)
}

const scriptActions = 10

// scriptRow does a little of everything, as the row's value says.
func scriptRow(c scripted, side, value int64) error {
	at := c.Time().Add(time.Duration(value/scriptActions-2) * time.Microsecond)
	switch action := value % scriptActions; action {
	case 0:
		c.Clear()
	case 1:
		c.DeleteTimer(at)
	case 2, 3:
		c.SetTimer(at)
		c.SetTimer(at.Add(time.Microsecond))
		c.DeleteTimer(at.Add(time.Duration(action-1) * time.Microsecond))
	case 4:
		c.State().repeats = value / scriptActions
		c.SetTimer(at)
	default:
		s := c.State()
		s.sum, s.seen = s.sum*3%1000+value+side, append(s.seen, value)
		c.Emit(fmt.Sprint(c.Key(), side, *s))
		if action >= 8 {
			c.SetTimer(at)
			c.Clear()
			if action == 8 {
				return errors.New("no")
			}
			panic("never")
		}
	}
	return nil
}

func scriptTimer(c scripted) error {
	s := c.State()
	c.Emit(fmt.Sprint("timer ", c.Key(), *s))
	if s.repeats > 0 {
		s.repeats--
		c.SetTimer(c.Time().Add(time.Duration(s.repeats%3) * time.Microsecond))
	}
	if s.sum++; s.sum%5 == 4 {
		return errors.New("no")
	}
	return nil
}

func scriptedCode(t require.TestingT) usercode.NewProcessor {
	type call = *typed.Call[string, diary, string]
	code, _, err := typed.Process(typeOf[string](t), typeOf[int64](t), typeOf[int64](t), typeOf[string](t),
		func(c call, v int64) error { return scriptRow(c, 0, v) }, func(c call, v int64) error { return scriptRow(c, 1, v) },
		func(c call) error { return scriptTimer(c) })
	require.NoError(t, err)
	return code
}

type twinTimer struct {
	at  int64
	key string
}

// processTwin copies all that it has before each call, and searches all of it for what comes next.
type processTwin struct {
	ordered, ending bool
	mark, latest    int64
	held            []keyedRow
	states          map[string]*diary
	timers          map[twinTimer]bool
	made, left      []string

	key string
	now int64
}

func (w *processTwin) Key() string             { return w.key }
func (w *processTwin) State() *diary           { return w.states[w.key] }
func (w *processTwin) Clear()                  { *w.State() = diary{} }
func (w *processTwin) Time() time.Time         { return time.UnixMicro(w.now) }
func (w *processTwin) Emit(text string)        { w.made = append(w.made, fmt.Sprint(w.now, " ", text)) }
func (w *processTwin) DeleteTimer(t time.Time) { delete(w.timers, twinTimer{t.UnixMicro(), w.key}) }

func (w *processTwin) SetTimer(t time.Time) {
	if !w.ending || w.now <= w.latest {
		w.timers[twinTimer{t.UnixMicro(), w.key}] = true
	}
}

func (w *processTwin) try(what string, f func() error) {
	w.states[w.key] = cmp.Or(w.states[w.key], &diary{})
	state, timers, made, failed := *w.State(), maps.Clone(w.timers), len(w.made), true
	defer func() {
		if _ = recover(); failed {
			*w.State(), w.timers, w.made, w.left = state, timers, w.made[:made], append(w.left, "rejected "+what)
		}
	}()
	failed = f() != nil
}

// next removes the first timer through a time, of the key in hand or of any.
func (w *processTwin) next(through int64, anyKey bool) (twinTimer, bool) {
	due := slices.DeleteFunc(slices.Collect(maps.Keys(w.timers)), func(t twinTimer) bool { return t.at > through || !anyKey && t.key != w.key })
	if len(due) == 0 {
		return twinTimer{}, false
	}
	first := slices.MinFunc(due, func(a, b twinTimer) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.key, b.key)) })
	delete(w.timers, first)
	return first, true
}

func (w *processTwin) onTimer() {
	w.try(fmt.Sprint(w.key, "@", w.now), func() error { return scriptTimer(w) })
}

func (w *processTwin) firePast(through int64) {
	for _, ok := w.next(through, false); ok; _, ok = w.next(through, false) {
		w.onTimer()
	}
}

func (w *processTwin) fire(through int64) {
	for timer, ok := w.next(through, true); ok; timer, ok = w.next(through, true) {
		w.key, w.now = timer.key, timer.at
		w.onTimer()
		w.firePast(timer.at)
	}
}

func (w *processTwin) name(r keyedRow) string {
	if w.ordered {
		return fmt.Sprint(r.split, ":", r.line)
	}
	return "row"
}

func (w *processTwin) take(r keyedRow, through int64) {
	w.key, w.now, w.latest = r.key, r.time, max(w.latest, r.time)
	w.try(w.name(r), func() error {
		if r.value < 0 {
			return errors.New("NULL")
		}
		return scriptRow(w, r.side, r.value)
	})
	w.firePast(through)
}

func (w *processTwin) give(rows []keyedRow) {
	for _, r := range rows {
		if r.time < w.mark {
			w.left = append(w.left, "late "+w.name(r))
		}
	}
	for _, r := range rows {
		switch {
		case r.time < w.mark:
		case w.ordered:
			w.held = append(w.held, r)
		default:
			w.take(r, w.mark)
		}
	}
}

func (w *processTwin) reach(mark int64) {
	slices.SortStableFunc(w.held, func(a, b keyedRow) int {
		return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.split, b.split), cmp.Compare(a.line, b.line), cmp.Compare(a.side, b.side))
	})
	for ; len(w.held) > 0 && w.held[0].time < mark; w.held = w.held[1:] {
		w.fire(w.held[0].time)
		w.take(w.held[0], w.held[0].time)
	}
	w.ending = mark == progress.End
	w.fire(mark)
	w.mark = mark
}

func TestProcessAgreesWithItsTwin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rig := newProcessRig(t, scriptedCode(t))
		twin := &processTwin{
			ordered: rapid.IntRange(0, 3).Draw(t, "ordered") > 0, mark: progress.Start, latest: progress.Start,
			states: map[string]*diary{}, timers: map[twinTimer]bool{},
		}
		if !twin.ordered {
			inArrivalOrder(&rig.op)
		}
		restart := func(t *rapid.T) {
			rig.save(rapid.IntRange(0, 4).Draw(t, "all") == 4)
			rig.op.Instances = rapid.IntRange(1, 4).Draw(t, "instances")
			rig.restart()
		}
		restart(t)
		var mark int64
		row := rapid.Custom(func(t *rapid.T) keyedRow {
			return keyedRow{
				time: mark + rapid.Int64Range(-1, 8).Draw(t, "time"), key: rapid.SampledFrom([]string{"", "a", "a\x00", "ab", "b"}).Draw(t, "key"),
				side: rapid.Int64Range(0, 1).Draw(t, "side"), value: rapid.Int64Range(0, 80).Draw(t, "value")*37%81 - 1,
				split: rapid.SampledFrom([]string{"x", "xy", "z"}).Draw(t, "split"), line: rapid.Int64Range(1, 3).Draw(t, "line"),
			}
		})
		t.Repeat(map[string]func(*rapid.T){
			"rows": func(t *rapid.T) {
				rows := rapid.SliceOfN(row, 1, 30).Draw(t, "rows")
				rig.give(rows...)
				twin.give(rows)
			},
			"advance": func(t *rapid.T) {
				mark += rapid.Int64Range(0, 5).Draw(t, "by")
				rig.reach(mark)
				twin.reach(mark)
			},
			"save":    func(*rapid.T) { rig.save(false) },
			"restart": restart,
			"": func(t *rapid.T) {
				require.Equal(t, fmt.Sprint(twin.made, twin.left), fmt.Sprint(rig.made, rig.left))
				require.Equal(t, rig.Size(), rig.budget.Used())
			},
		})
		rig.reach(progress.End)
		twin.reach(progress.End)
		require.Zero(t, rig.budget.Used())
		restart(t)
		rig.reach(progress.End)
		require.Equal(t, fmt.Sprint(twin.made, twin.left), fmt.Sprint(rig.made, rig.left))
		require.Equal(t, []any{0, progress.End}, []any{rig.Size(), rig.mark})
	})
}
